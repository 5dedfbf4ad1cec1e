//! `--delay`, `--duration`, `--kill`, triggers and domain filters.

use std::fs::File;

use nix::sys::signal::Signal;

use crate::support::{Finished, Lab, Recorded, status_of, wait_until};

#[track_caller]
fn profile(lab: &Lab, options: &str, steps: &str) -> (Finished, Recorded) {
    let mut job = lab.start(&format!("exec forkline profile -fo run {options} ./obeys"));
    job.send(&format!("{steps}\n"));
    (job.finish().ok(), lab.open("run"))
}

fn windows(lab: &Lab) -> Vec<serde_json::Value> {
    let json = lab.sh("forkline explain --json run").stdout;
    serde_json::from_str::<serde_json::Value>(&json)
        .map_or(Vec::new(), |all| all["windows"].as_array().unwrap().clone())
}

#[test]
fn a_delay_leaves_out_every_family_and_keeps_names_and_depths() {
    let lab = Lab::new().with("obeys");
    let mut job = lab.start("exec forkline profile -o run --delay 1.5 --hook getppid ./obeys");
    job.obey("name-thread early domain dom register kept push outer emit before 50 mark before nap call fork before");
    assert!(windows(&lab).is_empty(), "the machine was too slow for the delay");
    wait_until("the window opens", || !windows(&lab).is_empty());
    job.send("depth\n");
    assert_eq!(job.line(), "1");
    job.send("use emit after 20 nap call pop\n");
    job.finish().ok();
    let recorded = lab.open("run");
    assert_eq!(recorded.counts(), ["after|20|1", "kept|1|1", "probe|1|1"]);
    assert_eq!(recorded.processes[0]["events"], 23);
    assert_eq!(recorded.one::<u32>("SELECT count(*) FROM OSRT_API WHERE start < 1.5e9"), 0);
    assert_eq!(
        recorded.one::<u32>("SELECT count(*) FROM OSRT_API JOIN StringIds ON id = nameId WHERE value = 'usleep'"),
        1
    );
    assert!(recorded.rows("SELECT value FROM ThreadNames JOIN StringIds ON id = nameId").contains(&"early".to_owned()));
    assert_eq!((recorded.findings("outside-capture").len(), recorded.findings("unbalanced-ranges").len()), (1, 0));
}

#[test]
fn a_job_that_ends_within_the_delay_says_so() {
    let (run, recorded) = profile(&Lab::new().with("obeys"), "--delay 10min", "emit lost 1");
    assert!(run.stderr.contains("capture-never-started") && recorded.counts().is_empty(), "{run:?}");
    assert!(recorded.findings("capture-never-started")[0].contains("--delay of 600 s"));
}

#[test]
fn after_the_duration_the_file_is_whole_and_forkline_is_only_the_parent() {
    let lab = Lab::new().with("obeys").with("emit").unprivileged();
    let mut job = lab.start("exec forkline profile -o run --duration 1.5 sh -c './obeys; exit $?'");
    let pid = job.obey("emit inside 5 push open");
    job.says("detached");
    assert_eq!(status_of(&pid, "TracerPid"), "0");
    assert_eq!(lab.sh("forkline tree run").ok().stderr, "");
    job.obey("emit outside 500000 pop run ./emit later 1");
    job.send("exit 9\n");
    let run = job.finish();
    assert_eq!((run.status.code(), &*run.stderr), (Some(9), ""));
    assert_eq!(lab.open("run").counts(), ["inside|5|1", "open|1|1"]);
}

#[test]
fn signals_still_reach_a_job_that_has_been_let_go() {
    let lab = Lab::new().with("obeys");
    let mut job = lab.start("exec forkline profile -o run -d 1ms ./obeys");
    job.says("detached");
    job.signal(Signal::SIGTERM);
    assert_eq!(job.wait().code(), Some(143));
}

#[test]
fn kill_ends_the_whole_tree_once_the_file_is_whole() {
    let lab = Lab::new().with("obeys");
    for (signal, code) in [("sigterm", 143), ("SIGKILL", 137)] {
        let tree = "sh -c 'setsid sleep 600 & ./obeys; sleep 600'";
        let mut job = lab.start(&format!("exec forkline profile -fo run -c nvtx -p step --kill {signal} {tree}"));
        job.send("push step emit inside 3 pop\n");
        assert_eq!(job.wait().code(), Some(code));
        // This also waits for the daemon, which holds the pipes.
        job.finish();
        let recorded = lab.open("run");
        assert_eq!(recorded.counts(), ["inside|3|1", "step|1|1"]);
        assert!(recorded.findings("killed").is_empty());
    }
}

#[test]
fn every_spelling_of_the_trigger_opens_one_window_exactly() {
    let lab = Lab::new().with("obeys");
    for (name, open, close) in [
        ("go", "push go", "pop"),
        ("go@default", "push-wide go", "pop"),
        ("go", "start go", "end"),
        ("go", "domain-push go", "domain-pop"),
        ("go@dom", "emit go 1 domain other domain-push go domain-pop domain dom domain-push go", "domain-pop"),
    ] {
        let steps =
            format!("emit gone 9 emit g 9 {open} emit inside 1000 {close} emit after 9 {open} emit again 9 {close}");
        let (_, recorded) = profile(&lab, &format!("--capture-range nvtx --nvtx-capture {name}"), &steps);
        assert_eq!(recorded.counts(), ["go|1|1", "inside|1000|1"], "{open}");
        assert_eq!((windows(&lab).len(), recorded.findings("capture-never-started").len()), (1, 0));
    }
}

#[test]
fn a_trigger_in_one_process_opens_the_window_for_all_at_once() {
    let lab = Lab::new().with("obeys").with("emit");
    let steps =
        "run ./emit before 5\npush go fork forked run env -i ./emit spawned 5\nemit parent 2 pop run ./emit after 5\n";
    assert_eq!(profile(&lab, "-p go", steps).1.counts(), ["forked|1|1", "go|1|1", "parent|2|1", "spawned|5|1"]);
    let steps = "emit before 5 run ./emit go 1\nemit after 5";
    assert_eq!(profile(&lab, "-p go", steps).1.counts(), ["go|1|1"]);
}

#[test]
fn a_window_that_closes_while_the_drain_is_held_up_has_its_last_processes() {
    let lab = Lab::new().with("obeys").with("emit");
    lab.sh("mkfifo pipe.forkline").ok();
    let mut job = lab.start("exec forkline profile -fo pipe --buffer-size 64K -p go ./obeys");
    let mut pipe = File::open(lab.path("pipe.forkline")).unwrap();
    // The flood is more than the ring, the queue and the FIFO can hold, so the drain stands still in mid-round.
    job.obey("push go emit flood 10000000 fork forked run exec ./emit spawned 5\npop");
    let mut copy = File::create(lab.path("run.forkline")).unwrap();
    let copier = std::thread::spawn(move || std::io::copy(&mut pipe, &mut copy).unwrap());
    job.says("detached");
    job.finish().ok();
    copier.join().unwrap();
    let recorded = lab.open("run");
    assert!(recorded.lost() > 0, "the drain was never held up");
    assert_eq!(recorded.counts()[1..], ["forked|1|1", "go|1|1", "spawned|5|1"]);
    assert_eq!(recorded.processes.len(), 3);
}

#[test]
fn a_trigger_works_in_a_process_that_has_an_arena_of_its_own() {
    crate::support::skip_unless!(crate::support::is_root(), "it changes user");
    let lab = Lab::new().with("obeys").with("emit");
    let steps = "emit before 1 run setpriv --reuid 65534 ./emit go 1\n";
    let (_, recorded) = profile(&lab, "-p go", steps);
    assert_eq!((recorded.counts(), windows(&lab).len()), (vec!["go|1|1".to_owned()], 1));
}

#[test]
fn repeat_takes_every_range_or_the_first_few() {
    let lab = Lab::new().with("obeys");
    let steps = "push go emit inside 3 pop emit between 7 ".repeat(300);
    for (end, count) in [("repeat", 300), ("repeat:4", 4), ("stop", 1)] {
        let (_, recorded) = profile(&lab, &format!("-c nvtx -p go --capture-range-end {end}"), &steps);
        assert_eq!(recorded.counts(), [format!("go|{count}|1"), format!("inside|{}|1", 3 * count)]);
        assert!(windows(&lab).len() >= count.min(50) && windows(&lab).len() <= count);
    }
    let (_, recorded) = profile(&lab, "-p go --capture-range-end none", "emit before 1 emit go 1 emit after 2");
    assert_eq!(recorded.counts(), ["after|2|1", "go|1|1"]);
}

#[test]
fn a_range_that_begins_in_a_window_is_followed_to_its_own_end() {
    let steps = "start go push long end nap pop push unseen start go emit inside 1 pop end";
    let (_, recorded) = profile(&Lab::new().with("obeys"), "-p go --capture-range-end repeat", steps);
    assert_eq!(recorded.counts(), ["go|2|1", "inside|1|1", "long|1|1"]);
    let long =
        "SELECT end - start >= 2e6, unfinished, end < (SELECT max(start) FROM ranges) FROM ranges WHERE name = 'long'";
    assert_eq!(recorded.rows(long), ["1|0|1"]);
}

#[test]
fn a_trigger_that_never_fires_lists_the_names_seen_nearest_first() {
    let (run, recorded) = profile(
        &Lab::new().with("obeys"),
        "-p trian",
        "emit load 9 fork child domain dom domain-push train domain-pop",
    );
    assert!(run.stderr.contains("capture-never-started") && run.stderr.contains("train@dom"), "{run:?}");
    let message = recorded.findings("capture-never-started")[0];
    assert!(
        message.contains("seen: 'train@dom', '") && message.contains("'load'") && message.contains("'child'"),
        "{message}"
    );
}

#[test]
fn pythons_registered_strings_are_triggers() {
    let script = "import nvtx\nfor name in ['warm', 'go', 'cool']:\n with nvtx.annotate(name, domain='app'): nvtx.mark(name + ' mark')";
    let (_, recorded) = Lab::new().profile(&format!("-c nvtx -p go@app python -c \"{script}\""));
    assert_eq!(
        recorded.rows("SELECT text FROM NVTX_EVENTS WHERE eventType IN (34, 59) ORDER BY start"),
        ["go", "go mark"]
    );
}

#[test]
fn domains_are_chosen_or_left_out() {
    let lab = Lab::new().with("obeys");
    let steps = "emit plain 1 domain a domain-push in-a domain-pop domain b,c domain-push in-b domain-pop";
    for (options, names) in [
        ("--nvtx-domain-include a", "in-a"),
        (r"--nvtx-domain-include 'default,b\,c'", "in-b,plain"),
        ("--nvtx-domain-exclude default --nvtx-domain-exclude a", "in-b"),
        ("--nvtx-domain-exclude a,unknown", "in-b,plain"),
    ] {
        let (_, recorded) = profile(&lab, options, steps);
        assert_eq!(
            (recorded.rows("SELECT name FROM ranges ORDER BY name").join(","), recorded.lost()),
            (names.to_owned(), 0)
        );
    }
}

#[test]
fn python_is_sampled_only_in_a_window() {
    let script = "import nvtx, os\ndef before(): os.system('sleep 0.2')\ndef inside(): input()\n\
                  before()\nwith nvtx.annotate('go'): inside()";
    let lab = Lab::new();
    let mut job = lab.start(&format!("exec forkline profile -o run --python-sampling -p go python -c \"{script}\""));
    let stacks = || lab.sh("forkline export -t folded -o - run").stdout;
    wait_until("it is sampled", || stacks().contains("inside"));
    job.send("\n");
    job.finish().ok();
    assert!(!stacks().contains("before"));
}

#[test]
fn options_that_contradict_each_other_say_what_would_work() {
    let lab = Lab::new();
    for (options, advice) in [
        ("-c nvtx", "--nvtx-capture NAME"),
        ("-c cudaProfilerApi -p go", "leave one out"),
        ("-p go --capture-range-end repeat:0", "repeat:3"),
        ("--delay soon", "500ms"),
        ("--keep 0", "more than 0"),
        ("--nvtx-domain-include a --nvtx-domain-exclude b", "cannot be used with"),
    ] {
        let run = lab.sh(&format!("forkline profile {options} true"));
        assert!(run.status.code() == Some(2) && run.stderr.contains(advice), "{options}: {run:?}");
    }
}

#[test]
fn a_filter_that_lets_nothing_through_is_named() {
    let (_, recorded) = profile(&Lab::new().with("obeys"), "--nvtx-domain-include typo", "emit plain 1");
    assert!(recorded.findings("outside-capture")[0].contains("`--nvtx-domain-include typo` lets through"));
}
