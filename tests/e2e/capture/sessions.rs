//! `launch`, `start`, `stop`, `sessions` and `shutdown`.

use nix::sys::signal::Signal;

use crate::support::{Job, Lab, is_root, skip_unless, status_of};

fn launch(lab: &Lab, options: &str) -> Job {
    let mut job = lab.start(&format!("exec forkline launch {options} ./obeys"));
    job.obey("");
    job
}

fn sessions(lab: &Lab) -> Vec<serde_json::Value> {
    let json: serde_json::Value = serde_json::from_str(&lab.sh("forkline sessions list --json").ok().stdout).unwrap();
    json["sessions"].as_array().unwrap().clone()
}

#[test]
fn start_and_stop_repeat_and_each_recording_is_whole_and_exact() {
    let lab = Lab::new().with("obeys").unprivileged();
    let mut job = launch(&lab, "");
    job.obey("name-thread early domain dom register kept");
    for round in 1..=3 {
        job.obey("emit between 99 fork gone");
        lab.sh("forkline start -fo run").ok();
        job.obey(&format!("pop emit round {round}0000 use fork child push open"));
        let stop = lab.sh("forkline stop").ok();
        assert!(stop.stderr.contains("recorded 2 processes"), "{stop:?}");
        assert_eq!(lab.sh("forkline tree run").ok().stderr, "");
        let recorded = lab.open("run");
        assert_eq!(recorded.counts(), ["child|1|1", "kept|1|1", "open|1|1", &format!("round|{round}0000|1")]);
        assert_eq!(recorded.rows("SELECT name FROM ranges WHERE unfinished"), ["open"]);
        assert_eq!(
            (&recorded.processes[0]["argv"][0], &recorded.processes[1]["parent_id"]),
            (&"./obeys".into(), &0.into())
        );
        assert!(
            recorded.rows("SELECT value FROM ThreadNames JOIN StringIds ON id = nameId").contains(&"early".to_owned())
        );
    }
    job.send("exit 5\n");
    assert_eq!(job.finish().status.code(), Some(5));
    assert!(sessions(&lab).is_empty());
}

#[test]
fn start_may_come_first_and_says_that_nothing_is_launched() {
    let lab = Lab::new().with("emit");
    let start = lab.sh("forkline start -o run").ok();
    assert!(start.stderr.contains("forkline launch CMD") && start.stderr.contains("forkline attach PID"), "{start:?}");
    lab.sh("mkdir elsewhere; cd elsewhere; forkline launch ../emit first 3 && forkline launch ../emit second 4").ok();
    lab.sh("forkline stop").ok();
    let recorded = lab.open("run");
    assert_eq!(recorded.counts(), ["first|3|1", "second|4|1"]);
    let in_order =
        "SELECT max(end) < (SELECT min(start) FROM ranges WHERE name = 'second') FROM ranges WHERE name = 'first'";
    assert!(recorded.one::<bool>(in_order));
}

#[test]
fn a_stop_with_nothing_launched_says_so_and_loses_nothing() {
    let lab = Lab::new();
    lab.sh("echo precious >old.forkline").ok();
    for script in [
        "forkline stop",
        "forkline start -o new 2>/dev/null; forkline stop",
        "forkline start -fo old 2>/dev/null; forkline stop",
    ] {
        let stop = lab.sh(script);
        assert!(
            stop.status.code() == Some(125) && stop.stderr.contains("launch CMD") && stop.stderr.contains("attach PID"),
            "{stop:?}"
        );
    }
    assert_eq!(
        lab.sh("cat old.forkline; (ls -A; ls -A $FORKLINE_SESSIONS) | xargs").stdout,
        "precious\nforkline old.forkline\n"
    );
}

#[test]
fn launches_with_one_name_share_a_recording_and_others_stay_out() {
    let lab = Lab::new().with("obeys");
    let (mut early, mut other) = (launch(&lab, "--session 'my job'"), launch(&lab, ""));
    lab.sh("forkline start --session 'my job' -o run").ok();
    let mut late = launch(&lab, "--session 'my job'");
    let listed = sessions(&lab);
    let shape =
        |entry: &serde_json::Value| (entry["recording"].is_string(), entry["launches"].as_array().unwrap().len());
    assert_eq!(
        (listed.iter().map(shape).collect::<Vec<_>>(), &listed[1]["name"]),
        (vec![(false, 1), (true, 2)], &"my job".into())
    );
    assert!(lab.sh("forkline sessions list").ok().stdout.contains("my job: recording in"));
    early.send("emit early 300000 fork child\n");
    late.obey("emit late 300000 fork child");
    early.obey("emit turn 1");
    late.obey("emit turn 1");
    other.obey("emit other 1");
    let refusal = lab.sh("forkline start --session 'my job' -o again");
    assert!(refusal.stderr.contains("forkline stop --session 'my job'"), "{refusal:?}");
    lab.sh("forkline stop --session 'my job'").ok();
    let recorded = lab.open("run");
    assert_eq!(recorded.counts(), ["child|2|2", "early|300000|1", "late|300000|1", "turn|2|2"]);
    assert_eq!(
        recorded.rows("SELECT pid FROM ranges WHERE name = 'turn' ORDER BY start"),
        [early.obey(""), late.obey("")]
    );
    for child in recorded.processes.iter().filter(|process| !process["parent_id"].is_null()) {
        assert!(recorded.processes.iter().any(|it| it["id"] == child["parent_id"] && it["pid"] == child["ppid"]));
    }
}

#[test]
fn shutdown_finishes_the_recording_and_leaves_the_job_running() {
    let lab = Lab::new().with("obeys");
    let mut job = launch(&lab, "");
    lab.sh("forkline start -o run").ok();
    let pid = job.obey("emit inside 2");
    lab.sh("forkline shutdown").ok();
    assert_eq!(
        (status_of(&pid, "TracerPid"), lab.open("run").counts()),
        ("0".to_owned(), vec!["inside|2|1".to_owned()])
    );
    job.says("detached");
    assert!(sessions(&lab).is_empty() && lab.sh("forkline shutdown").stderr.contains("no session"));
    let attached = crate::support::may_attach().then(|| lab.attach(&pid, || drop(job.obey("emit attached 3"))));
    assert!(attached.is_none_or(|recorded| recorded.counts() == ["attached|3|1"]));
    job.send("exit 4\n");
    assert_eq!(job.finish().status.code(), Some(4));

    let mut job = launch(&lab, "");
    lab.sh("forkline shutdown --kill sigterm").ok();
    assert_eq!(job.wait().code(), Some(143));
}

#[test]
fn the_socket_of_a_killed_launch_is_cleaned_up_and_its_events_are_kept() {
    let lab = Lab::new().with("obeys");
    let mut job = launch(&lab, "");
    lab.sh("forkline start -o run").ok();
    job.obey("emit inside 2");
    crate::support::wait_until("they are written", || lab.sh("forkline stats run").stdout.contains("inside"));
    job.signal(Signal::SIGKILL);
    job.finish();
    lab.sh("forkline stop").ok();
    assert_eq!(
        (lab.open("run").counts(), lab.sh("ls -A $FORKLINE_SESSIONS").stdout),
        (vec!["inside|2|1".to_owned()], String::new())
    );
}

#[test]
fn a_launch_that_does_not_answer_is_named_after_a_limited_wait() {
    let lab = Lab::new().with("obeys");
    let job = launch(&lab, "");
    job.signal(Signal::SIGSTOP);
    let listed = lab.sh("forkline sessions").ok().stdout;
    assert!(listed.contains(&format!("pid {}: it did not answer", job.pid())), "{listed}");
    job.signal(Signal::SIGCONT);
    assert_eq!(sessions(&lab)[0]["launches"][0]["processes"], 1);
}

#[test]
fn a_folder_that_others_can_enter_is_refused() {
    let run = Lab::new().sh("mkdir -m 755 $FORKLINE_SESSIONS; forkline launch touch ran; ls");
    assert!(run.stderr.contains("chmod 700") && !run.stdout.contains("ran"), "{run:?}");
}

#[test]
fn a_launch_obeys_only_its_own_user() {
    skip_unless!(is_root(), "it needs a second user");
    let lab = Lab::new().with("obeys").unprivileged();
    let mut job = launch(&lab, "");
    let socket = std::fs::read_dir(lab.sessions().join("default")).unwrap().next().unwrap().unwrap().path();
    let mut stream = std::os::unix::net::UnixStream::connect(socket).unwrap();
    let _ = std::io::Write::write_all(&mut stream, b"{\"shutdown\":{\"signal\":9}}\n");
    assert_eq!(std::io::Read::read(&mut stream, &mut [0]).unwrap_or(0), 0);
    assert_ne!(status_of(&job.obey(""), "TracerPid"), "0");
}

#[test]
fn stop_does_not_take_another_file_for_its_own() {
    let lab = Lab::new().with("obeys");
    let mut job = launch(&lab, "");
    lab.sh("forkline start -o run").ok();
    job.obey("emit inside 3");
    let stop = lab.sh("mv run.forkline moved.forkline; forkline profile -o run true 2>/dev/null; forkline stop").ok();
    assert!(stop.stderr.contains("run-recovered.forkline instead"), "{stop:?}");
    assert_eq!(lab.open("run-recovered").counts(), ["inside|3|1"]);
    assert_eq!(lab.open("run").processes[0]["argv"][0], "true");
    job.finish().ok();
}
