//! What is said of a file that is empty, still being written, or cut short.

use nix::sys::signal::Signal;

use crate::support::{Lab, wait_until};

#[test]
fn every_reader_says_that_an_empty_file_is_empty() {
    let lab = Lab::new();
    lab.sh(": > run.forkline").ok();
    let exports = ["perfetto", "sqlite", "json", "html", "folded"].map(|format| format!("export -t {format}"));
    let others = ["tree", "explain", "explain --json", "stats", "view", "merge -o all"];
    for command in others.into_iter().chain(exports.iter().map(String::as_str)) {
        let run = lab.sh(&format!("forkline {command} run"));
        assert_eq!((run.status.code(), &*run.stdout), (Some(125), ""), "{command}");
        assert!(run.stderr.contains("it is empty") && run.stderr.contains("record again"), "{command}: {run:?}");
    }
}

#[test]
fn an_output_that_took_nothing_is_not_called_good() {
    let run = Lab::new().sh("forkline profile -o /dev/full true").ok();
    assert!(run.stderr.contains("nothing of it is in the file") && !run.stderr.contains("good"), "{run:?}");
}

#[test]
fn explain_tells_a_live_file_from_one_that_was_cut_short() {
    for record in ["exec forkline profile -o run cat", "forkline start -o run; exec forkline launch cat"] {
        let lab = Lab::new();
        let mut job = lab.start(record);
        let explain = |name: &str| {
            let run = lab.sh(&format!("forkline explain {name}"));
            run.stdout + &run.stderr
        };
        wait_until("the process is in the file", || explain("run").contains("cat (pid"));
        let live = explain("run");
        assert!(live.contains("- still-running: it is running") && live.contains("still being written"), "{live}");
        assert!(!live.contains("--wait") && !live.contains("cut short"), "{live}");

        lab.sh("forkline merge -o merged run").ok();
        job.signal(Signal::SIGKILL);
        job.wait();
        for cut in ["run", "merged"].map(explain) {
            assert!(cut.contains("! still-running: it was running where the file stops short"), "{cut}");
            assert!(cut.contains("cut short") && !cut.contains("--wait") && !cut.contains("being written"), "{cut}");
        }
    }
}
