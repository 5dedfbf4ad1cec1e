//! What `attach` records, and what it says of the rest.

use nix::sys::signal::Signal;

use crate::support::{Lab, Recorded, is_root, may_attach, needs, skip_unless, status_of, wait_until};

const YAMA: &str = "Yama forbids attaching";

fn blocking_calls(recorded: &Recorded, name: &str) -> u32 {
    recorded.one(&format!("SELECT count(*) FROM OSRT_API JOIN StringIds ON id = nameId WHERE value = '{name}'"))
}

#[test]
fn nvtx_is_armed_again_even_in_a_stripped_program_and_each_attach_has_its_own_options() {
    skip_unless!(may_attach(), YAMA);
    let lab = Lab::new().with_build("obeys", "gcc -s -Wl,-z,now", "obeys").unprivileged_if_able_to_attach();
    let mut job = lab.start("exec ./obeys");
    let pid = job.obey("register early push outer emit before 5");
    let steps = "emit during 1000 use nap call";
    let first = lab.attach(&format!("--hook getppid {pid}"), || drop(job.obey(&format!("{steps} pop"))));
    assert_eq!(first.counts(), ["[registered before attach]|1|1", "during|1000|1"]);
    assert_eq!((blocking_calls(&first, "usleep"), &first.processes[0]["events"]), (1, &1002.into()));
    assert!(first.findings("attached-late").iter().any(|message| message.contains("NVTX in obeys")));
    assert!(first.findings("unbalanced-ranges").is_empty());
    assert_eq!(status_of(&pid, "TracerPid"), "0");

    job.obey("emit between 500000 nap");
    let second = lab.attach(&format!("-t nvtx {pid}"), || drop(job.obey(steps)));
    assert_eq!((blocking_calls(&second, "usleep"), &second.processes[0]["events"]), (0, &1001.into()));
    let third = lab.attach(&format!("-t osrt --hook getppid,usleep {pid}"), || drop(job.obey(steps)));
    assert_eq!((blocking_calls(&third, "usleep"), &third.processes[0]["events"]), (1, &2.into()));
    job.finish().ok();
}

#[test]
fn present_and_future_descendants_are_recorded_and_can_be_attached_to_again() {
    skip_unless!(may_attach(), YAMA);
    let lab = Lab::new().with("obeys").with("emit").unprivileged_if_able_to_attach();
    let mut job = lab.start("exec sh -c 'sh -c \"./obeys; ./obeys; :\"; :'");
    job.obey("");
    let recorded = lab.attach(&job.pid().to_string(), || {
        job.obey("emit first-use 3 fork forked run env -i ./emit spawned 4");
        job.send("exit 0\n");
        wait_until("the next has begun", || lab.sh("forkline tree run").stdout.matches("obeys\n").count() == 3);
        job.obey("emit sibling 2");
    });
    assert_eq!(recorded.counts(), ["first-use|3|1", "forked|1|1", "sibling|2|1", "spawned|4|1"]);
    assert_eq!(recorded.processes.iter().filter(|process| process["parent_id"].is_null()).count(), 1);
    assert_eq!(lab.attach(&job.pid().to_string(), || drop(job.obey("emit again 6 nap"))).counts(), ["again|6|1"]);
    job.finish().ok();
}

#[test]
fn it_ends_after_its_duration_or_with_its_processes() {
    skip_unless!(may_attach(), YAMA);
    let lab = Lab::new().with("obeys");
    let mut job = lab.start("exec ./obeys");
    let pid = job.obey("");
    let run = lab.sh(&format!("forkline attach -o timed -d 0.05 {pid}")).ok();
    assert!(run.stderr.contains("recorded 1 process"), "{run:?}");
    let forkline = lab.start(&format!("exec forkline attach -o run {pid}"));
    forkline.says("attached to 1 process");
    job.send("emit last 2 exit 3\n");
    forkline.finish().ok();
    assert_eq!((job.finish().status.code(), lab.open("run").counts()), (Some(3), vec!["last|2|1".to_owned()]));
    assert!(lab.sh("forkline tree run").stdout.contains("exit 3"));
}

#[test]
fn python_is_sampled_and_its_nvtx_package_is_explained() {
    skip_unless!(may_attach(), YAMA);
    let lab = Lab::new();
    let script = "import nvtx, os, sys\ndef serve():\n for line in sys.stdin:\n  with nvtx.annotate('step', domain=line.strip()): \
                  print(os.getpid(), flush=True)\nserve()";
    let mut job = lab.start(&format!("exec python -c \"{script}\""));
    job.send("used\n");
    let recorded = lab.attach(&format!("--python-sampling {}", job.line()), || {
        for domain in ["fresh\n", "used\n"] {
            job.send(domain);
            job.line();
        }
        wait_until("it is sampled", || lab.sh("forkline export -t folded -o - run").stdout.contains("serve"));
    });
    assert_eq!(recorded.counts(), ["step|1|1"]);
    assert!(recorded.findings("attached-late").iter().any(|message| message.contains("Python's nvtx")));
}

#[test]
fn programs_that_cannot_take_the_hooks_are_listed_with_the_reason() {
    needs!(["busybox-static", "musl-tools"]);
    skip_unless!(may_attach(), YAMA);
    let lab = Lab::new().with_build("obeys", "musl-gcc", "on-musl");
    let job = lab.start("exec 3<&0; busybox cat <&3 & ./on-musl <&3 & echo; wait");
    job.line();
    wait_until("both run", || {
        lab.sh(&format!("forkline attach --dry-run {}", job.pid())).stdout.matches("wait").count() == 1
    });
    let recorded = lab.attach(&job.pid().to_string(), || {});
    assert_eq!(recorded.findings("static-binary").len(), 1);
    assert!(recorded.findings("attached-late").iter().any(|message| message.contains("musl")));
    job.finish().ok();
}

#[test]
fn a_process_whose_leader_has_exited_is_followed_to_its_end() {
    skip_unless!(may_attach(), YAMA);
    let lab = Lab::new().with("leader_exits_first");
    let mut job = lab.start("exec ./leader_exits_first");
    let pid = job.line();
    wait_until("the leader has exited", || status_of(&pid, "State").starts_with('Z'));
    let forkline = lab.start(&format!("exec forkline attach -o run {pid}"));
    forkline.says("attached to");
    job.send("\n");
    assert_eq!(job.finish().status.code(), Some(7));
    forkline.finish().ok();
    assert!(
        lab.open("run").counts()[0].starts_with("survivor") && lab.sh("forkline tree run").stdout.contains("exit 7")
    );
}

#[test]
fn root_takes_another_users_process_in_other_namespaces() {
    skip_unless!(is_root() && Lab::new().sh("unshare -pfm true").status.success(), "it needs root and namespaces");
    let lab = Lab::new().with("obeys");
    let mut job = lab.start("exec unshare -pf --mount-proc setpriv --reuid 65534 ./obeys");
    assert_eq!(job.obey(""), "1");
    let recorded = lab.attach(&job.pid().to_string(), || drop(job.obey("emit inside 3 fork child")));
    assert_eq!(recorded.counts(), ["child|1|1", "inside|3|1"]);
}

#[test]
fn a_refusal_names_its_cause_and_leaves_no_file() {
    needs!(["strace"]);
    let lab = Lab::new().with("obeys");
    let mut launched = lab.start("exec forkline launch ./obeys");
    let mut straced = lab.start("exec strace -o /dev/null ./obeys");
    let mut cases = vec![
        (launched.obey(""), "forkline start"),
        (straced.obey(""), "strace"),
        ("2147483647".to_owned(), "no such process"),
    ];
    let mut roots = lab.start("exec ./obeys");
    cases.extend(is_root().then(|| (roots.obey(""), "sudo")));
    let lab = lab.unprivileged();
    for (pid, advice) in cases {
        let run = lab.sh(&format!("forkline attach -o run {pid}"));
        assert!(run.status.code() == Some(125) && run.stderr.contains(advice), "{run:?}");
        assert!(!lab.path("run.forkline").exists());
    }
}

#[test]
fn a_process_that_another_forkline_still_records_keeps_its_hooks() {
    skip_unless!(may_attach(), YAMA);
    let lab = Lab::new().with("obeys");
    let mut job = lab.start("exec forkline profile -o first ./obeys");
    let pid = job.obey("emit step 1");
    lab.sh(&format!("forkline release {pid}")).ok();
    let recorded = lab.attach(&pid, || drop(job.obey("emit step 1")));
    assert!(recorded.findings("attached-late")[0].contains("another forkline"));
    job.finish().ok();
    assert_eq!(lab.open("first").counts(), ["step|2|1"]);
}

#[test]
fn a_process_outlives_a_killed_forkline_and_can_be_attached_to_again() {
    skip_unless!(may_attach(), YAMA);
    let lab = Lab::new().with("obeys");
    let mut job = lab.start("exec ./obeys");
    let pid = job.obey("");
    let forkline = lab.start(&format!("exec forkline attach -o killed --buffer-size 16K {pid}"));
    forkline.says("attached to");
    job.obey("emit first 1");
    forkline.signal(Signal::SIGKILL);
    forkline.finish();
    job.obey("emit between 100000");
    let recorded = lab.attach(&pid, || drop(job.obey("emit second 5")));
    assert_eq!((recorded.counts(), recorded.lost()), (vec!["second|5|1".to_owned()], 0));
}

#[test]
fn variables_that_an_earlier_forkline_left_are_not_taken_for_a_rivals() {
    let lab = Lab::new().with("obeys");
    let left_over = lab.sh("forkline profile -o first printenv NVTX_INJECTION64_PATH").ok().stdout;
    lab.sh(&format!("NVTX_INJECTION64_PATH={} forkline profile -o run true", left_over.trim())).ok();
    assert!(lab.open("run").findings("injection-replaced").is_empty());
}
