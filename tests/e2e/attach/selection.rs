//! `--match` and `--uses`. They look at every process in sight, so each test has a PID namespace of its own.

use crate::support::{Finished, Lab, may_attach, skip_unless};

const UNSHARE: &str = "unshare --user --map-root-user --pid --fork --kill-child --mount-proc";
const NO_NAMESPACE: &str = "it needs a PID namespace, and leave to attach";
/// `run NAME FD` starts ./obeys under another name, `tell FD STEPS` drives it, and `hear TEXT` waits for forkline.
const PRELUDE: &str = r#"
    set -e; mkfifo replies words; exec 8<>replies 9<>words
    run() { ln -s obeys $1; mkfifo $1.in; ./$1 <$1.in >&8 & eval "exec $2>$1.in"; tell $2; }
    tell() { echo "$2 ." >&$1; read pid <&8; }
    hear() { while read line <&9; do case $line in *"$1"*) return; esac; done; }
"#;

fn can_isolate() -> bool {
    may_attach() && Lab::new().sh(&format!("{UNSHARE} true")).status.success()
}

fn isolated(lab: &Lab, script: &str) -> Finished {
    std::fs::write(lab.path("script"), format!("{PRELUDE}{script}")).unwrap();
    lab.sh(&format!("exec {UNSHARE} sh -c '. ./script' worker-like-shell"))
}

#[test]
fn matching_processes_are_taken_now_and_later_into_one_recording() {
    skip_unless!(can_isolate(), NO_NAMESPACE);
    let lab = Lab::new().with("obeys");
    let script = "run worker-a 3; run other 4; run worker-b 5
        forkline attach --dry-run --match worker-
        forkline attach -o run --match '^./worker-' 2>&9 & forkline=$!
        hear 'attached to 2 processes'
        run worker-c 6
        until [ $(forkline explain --json run 2>/dev/null | grep -c 'has the hooks from') = 3 ]; do :; done
        tell 3 'emit a 1'; tell 4 'emit other 1'; tell 5 'emit b 2'; tell 6 'emit c 3'
        kill $forkline; wait $forkline";
    let listed = isolated(&lab, script).ok().stdout;
    assert_eq!(
        Vec::from_iter(listed.lines().map(|line| line.split_whitespace().nth(1).unwrap())),
        ["./worker-a", "./worker-b"]
    );
    assert_eq!(lab.open("run").counts(), ["a|1|1", "b|2|1", "c|3|1"]);
}

#[test]
fn uses_cuda_takes_only_those_with_the_driver_and_waits_for_the_first() {
    skip_unless!(can_isolate(), NO_NAMESPACE);
    let lab = Lab::new().with("obeys").with_build("stand_in_driver", "gcc -shared -fPIC", "libcuda.so.1");
    let script = "run plain 3
        forkline attach -o run --uses cuda 2>&9 & forkline=$!
        hear 'waiting for one'
        ln -s obeys gpu; mkfifo in; LD_PRELOAD=./libcuda.so.1 ./gpu <in >&8 & exec 4>in
        hear 'attached to 1 process'
        tell 3 'emit plain 1'; tell 4 'emit gpu 2'
        kill $forkline; wait $forkline";
    isolated(&lab, script).ok();
    assert_eq!(lab.open("run").counts(), ["gpu|2|1"]);
}

#[test]
fn with_no_match_nothing_is_written() {
    skip_unless!(can_isolate(), NO_NAMESPACE);
    let lab = Lab::new().with("obeys");
    let run = isolated(&lab, "forkline attach -o run -d 0.05 --match worker-");
    assert!(
        run.status.code() == Some(125) && run.stderr.contains("--dry-run") && !lab.path("run.forkline").exists(),
        "{run:?}"
    );
}
