//! A fatal signal names its sender.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::{Lab, Recorded, may_unshare, skip_unless};

/// The processes whose fatal signals have a source.
fn victims(recorded: &Recorded) -> Vec<&Value> {
    recorded.processes.iter().filter(|process| process.get("signal_source").is_some()).collect()
}

/// Checks that `count` processes were killed, each by the last process whose program has this name.
#[track_caller]
fn assert_killed_by(recorded: &Recorded, count: usize, program: &str) {
    let is_sender = |process: &&Value| {
        process.get("signal_source").is_none() && process["argv"][0].as_str().is_some_and(|it| it.ends_with(program))
    };
    let sender = recorded.processes.iter().rfind(is_sender).unwrap_or_else(|| panic!("{:#?}", recorded.processes));
    let senders = Vec::from_iter(victims(recorded).into_iter().map(|it| &it["signal_source"]["sender"]["pid"]));
    assert_eq!(senders, vec![&sender["pid"]; count], "{:#?}", recorded.processes);
    for message in recorded.findings("killed") {
        assert!(
            message.contains(&format!("sent by pid {}", sender["pid"])) && !message.contains("memory"),
            "{message}"
        );
    }
}

#[test]
fn shells_and_tools_are_named_even_if_they_end_first() {
    let lab = Lab::new();
    for signal in ["KILL", "TERM"] {
        for (command, sender) in [
            (format!("sh -c 'sleep 60 & kill -{signal} $!; wait'"), "sh"),
            (format!("bash -c 'sleep 60 & kill -{signal} $!; wait'"), "bash"),
            (format!("sh -c 'sleep 60 & env kill -{signal} $!; wait'"), "kill"),
            (format!("timeout --foreground -s {signal} 0.1 sleep 60"), "timeout"),
        ] {
            assert_killed_by(&lab.profile(&command).1, 1, sender);
        }
    }
}

#[test]
fn each_way_to_send_sigkill_is_seen() {
    let lab = Lab::new().with("kills");
    for (way, count) in [("kill", 1), ("killpg", 3), ("group", 3), ("syscall", 1), ("tgkill", 1), ("pidfd", 1)] {
        let (run, recorded) = lab.profile(&format!("./kills {way} {count}"));
        run.ok();
        assert_killed_by(&recorded, count, "kills");
    }
}

#[test]
fn python_is_named() {
    let script = "import os, subprocess as s; a, b = (s.Popen([\"sleep\", \"60\"]) for _ in \"ab\"); \
                  a.kill(); os.kill(b.pid, 9); a.wait(); b.wait()";
    assert_killed_by(&Lab::new().profile(&format!("python -c '{script}'")).1, 2, "python");
}

#[test]
fn every_victim_of_a_mass_kill_has_its_sender() {
    assert_killed_by(&Lab::new().with("kills").profile("./kills killpg 500").1, 500, "kills");
}

#[test]
fn sibling_namespaces_with_the_same_pids_are_kept_apart() {
    skip_unless!(may_unshare("-pf"), "no user namespaces");
    let one = |way| format!("unshare -Urpf ./kills {way} 2 &");
    let all = ["kill", "kill", "killpg", "pidfd", "term", "term"].map(one).join(" ");
    let (_, recorded) = Lab::new().with("kills").profile(&format!("sh -c '{all} wait'"));
    assert_eq!(victims(&recorded).len(), 12);
    for victim in victims(&recorded) {
        assert_eq!(victim["signal_source"]["sender"]["pid"], victim["ppid"], "{victim:#}");
    }
}

#[test]
fn a_process_and_the_kernel_are_told_apart() {
    let lab = Lab::new().with("kills");
    for (way, source, words) in [
        ("abort", json!({"sender": {"kind": "itself"}}), "SIGABRT, which it sent to itself"),
        ("raise", json!({"sender": {"kind": "itself"}}), "SIGKILL, which it sent to itself"),
        ("fault", json!({"sender": {"kind": "fault", "address": 16}}), "SIGSEGV, for a fault at address 0x10."),
        ("reraise", json!({"sender": {"kind": "fault", "address": 16}, "is_reraised": true}), "raised again"),
        ("pipe", json!({"sender": {"kind": "kernel"}}), "SIGPIPE, sent by the kernel"),
        ("timer", json!({"sender": {"kind": "kernel"}}), "when a timer ran out"),
    ] {
        let (_, recorded) = lab.profile(&format!("-t none ./kills {way} 0"));
        assert_eq!(recorded.processes[0]["signal_source"], source, "{way}");
        assert!(recorded.finding("killed").contains(words), "{}", recorded.finding("killed"));
    }
    assert_eq!(victims(&lab.profile("./kills survive 0").1), [&Value::Null; 0]);
}

#[test]
fn a_signal_that_forkline_passes_on_names_who_sent_it_to_forkline() {
    let lab = Lab::new();
    let job = lab.start("exec forkline profile -fo run sh -c 'echo ready; exec sleep 60'");
    job.line();
    job.signal(Signal::SIGUSR1);
    let run = job.finish();
    assert!(run.stderr.contains(&format!("SIGUSR1, sent by pid {} (", std::process::id())), "{run:?}");
    assert_eq!(lab.open("run").processes[0]["signal_source"]["sender"]["kind"], "outsider");
}

#[test]
fn a_sigkill_from_outside_is_not_laid_on_a_process_that_killed_another() {
    let lab = Lab::new().with("kills");
    let job = lab.start("exec forkline profile -fo run sh -c './kills kill 1; echo $$; exec sleep 60'");
    kill(Pid::from_raw(job.line().trim().parse().unwrap()), Signal::SIGKILL).unwrap();
    job.finish();
    // The out-of-memory killer may have been at work elsewhere on the machine, and some kernels do not count.
    let recorded = lab.open("run");
    let kind = recorded.processes[0]["signal_source"]["sender"]["kind"].as_str();
    assert!(matches!(kind, None | Some("not-oom-killer" | "likely-oom-killer")), "{kind:?}");
    assert_eq!(recorded.findings("killed")[0].contains("out-of-memory"), kind != Some("not-oom-killer"));
}
