//! What made a command fail or deadlock.

use serde_json::Value;

use super::{causes, shown};
use crate::support::{Lab, needs, wait_until};

/// The kind and the process of the first cause, if that is a fault.
fn fault(lab: &Lab, arguments: &str) -> String {
    lab.sh(&format!("forkline profile -fo run {arguments}"));
    let causes = causes(lab, "");
    let first = causes.first().filter(|cause| cause["time_ns"] == 0);
    first
        .map_or("none".to_owned(), |it| format!("{} {}", it["kind"].as_str().unwrap(), it["process"].as_str().unwrap()))
}

#[test]
fn the_failure_that_reached_the_status_is_named_and_a_tolerated_one_is_not() {
    needs!(["make"]);
    let lab = Lab::new();
    std::fs::write(lab.path("Makefile"), "all: a b\na:\n\tls /none\nb:\n\t-false\n\ttrue\n").unwrap();
    for (script, expected) in [
        ("grep -q x /dev/null; ls /none", "failure ls /none"),
        ("set -e; grep -q x /dev/null || true; (ls /none; exit $?); sleep 5", "failure ls /none"),
        ("ls /none; /bin/true", "none"),
        ("ls /none; sleep 0.3; exit 1", "failure job"),
        ("trap /bin/true EXIT; sh -c 'exit 7'", "failure sh -c 'exit 7'"),
        ("set -o pipefail; ls /none | cat", "failure ls /none"),
        ("yes | head -1; sleep 0.01; exit 3", "failure job"),
        ("make b a", "failure ls /none"),
        ("printf '/none /' | xargs -n1 ls", "failure ls /none"),
        ("sh -c 'kill -SEGV $$'; exit $?", "crash sh -c 'kill -SEGV $$'"),
        ("sh -c 'kill -ABRT $$' || { /bin/true; exit 1; }", "crash sh -c 'kill -ABRT $$'"),
    ] {
        std::fs::write(lab.path("job"), format!("{script}\n")).unwrap();
        assert_eq!(fault(&lab, "bash job"), expected, "{script}: {}", shown(&lab));
    }
}

#[test]
fn forklines_own_kill_is_no_crash() {
    assert_eq!(fault(&Lab::new(), "--duration 0.2 --kill sigkill sh -c 'sleep 100; true'"), "none");
}

#[test]
fn a_workers_crash_is_named_with_its_stack_and_a_failure_that_python_went_on_from_is_not() {
    let lab = Lab::new().with("planted.py");
    for method in ["fork", "forkserver"] {
        assert!(
            fault(&lab, &format!("python planted.py crashing_worker {method}")).starts_with("crash "),
            "{}",
            shown(&lab)
        );
        let first = &causes(&lab, "")[0];
        assert!(
            first["stack"].to_string().contains("abort_in_worker") && first["waiters"][0]["pid"].is_u64(),
            "{first}"
        );
    }
    assert_eq!(fault(&lab, "python planted.py tolerates"), "failure planted.py tolerates");
}

#[test]
fn a_thread_that_only_ticks_does_not_hide_a_full_pipe() {
    let lab = Lab::new().with("planted.py");
    let job = lab.start("echo; exec forkline profile -o run python planted.py unread_beside_heartbeat");
    job.line();
    let has_lasted = |cause: &Value| cause["kind"] == "deadlock" && cause["time_ns"].as_u64() > Some(1_500_000_000);
    wait_until("the live file shows it", || {
        lab.sh("forkline why run").status.success() && causes(&lab, "").iter().any(has_lasted)
    });
    job.signal_group(nix::sys::signal::Signal::SIGTERM);
    job.finish();
    let first = &causes(&lab, "")[0];
    assert!(first["inferred"] == true && first["cycle"][1]["process"] == "yes", "{}", shown(&lab));
}

#[test]
fn a_deadlock_lists_its_members_with_their_stacks() {
    let lab = Lab::new();
    let program = "import subprocess\ndef never_reads():\n    subprocess.Popen(['yes'], stdout=subprocess.PIPE).wait()\nnever_reads()\n";
    std::fs::write(lab.path("job.py"), program).unwrap();
    let job = lab.start("echo; exec forkline profile -o run sh -c 'python job.py; true'");
    job.line();
    let is_found = || lab.sh("forkline why run").stdout.contains("deadlock: 2 threads wait for each other");
    wait_until("the live file shows the deadlock", is_found);
    job.signal_group(nix::sys::signal::Signal::SIGTERM);
    assert!(job.finish().stderr.contains("forkline: deadlock: "));
    let first = &causes(&lab, "")[0];
    let members = first["cycle"].as_array().unwrap().iter();
    let members = Vec::from_iter(members.map(|it| format!("{} {}", it["process"], it["waits_on"])));
    assert_eq!(members, [r#""job.py" "a child's exit""#, r#""yes" "room in a pipe""#], "{}", shown(&lab));
    assert!(first["cycle"][0]["stack"].to_string().contains("never_reads (job.py:3)"), "{first}");
}
