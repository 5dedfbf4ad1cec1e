//! `forkline dump`. A target may still be on its way into a wait, so tests dump it until it is there.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{IS_X86, Job, Lab, may_attach, skip_unless, status_of, wait_until};

const NEEDS_ACCESS: &str = "it needs leave to read a process that is no descendant";
/// A requester that, as under Yama, cannot read the job itself. The call is `process_vm_readv`.
const BLIND: &str = if IS_X86 { "./deny_syscall 310 forkline" } else { "./deny_syscall 270 forkline" };

fn lab() -> Lab {
    Lab::new().with("stands_still.py")
}

/// Returns the job and the pids that it has printed.
fn start(lab: &Lab, launcher: &str, scene: &str) -> (Job, Vec<u32>) {
    let job = lab.start(&format!("exec {launcher} python stands_still.py {scene}"));
    let pids = job.line().split(' ').map(|pid| pid.parse().unwrap()).collect();
    (job, pids)
}

#[track_caller]
fn dump_until(lab: &Lab, command: &str, holds: impl Fn(&Value) -> bool) -> Value {
    let mut dump = Value::Null;
    wait_until(&format!("`{command}` shows the scene"), || {
        dump = serde_json::from_str(&lab.sh(&format!("exec {command} --json")).ok().stdout).unwrap();
        holds(&dump)
    });
    dump
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// The threads that have these frames in this order, innermost first.
fn threads_in<'a>(dump: &'a Value, starts: &[&str]) -> Vec<&'a Value> {
    let has_frames = |thread: &&Value| {
        let mut frames = list(&thread["stack"]).iter().map(|frame| frame.as_str().unwrap());
        starts.iter().all(|start| frames.any(|frame| frame.starts_with(start)))
    };
    list(&dump["processes"]).iter().flat_map(|process| list(&process["threads"])).filter(has_frames).collect()
}

fn is_crowd(dump: &Value) -> bool {
    threads_in(dump, &["sys_futex", "rest (stands_still.py:17)"]).len() == 6
        && threads_in(dump, &["sys_read", "crowd ("]).len() == 4
}

#[test]
fn a_tree_is_shown_once_with_alike_threads_folded_and_is_not_woken() {
    skip_unless!(may_attach(), NEEDS_ACCESS);
    let lab = lab();
    let (job, pids) = start(&lab, "env RANK=3", "crowd --password hunter22");
    let dump = dump_until(&lab, &format!("forkline dump {}", pids[0]), is_crowd);
    assert_eq!(dump["processes"][0]["process"], "[rank 3] stands_still.py crowd --password '***'");
    assert_eq!((&dump["processes"][1]["parent"], &dump["deadlocks"]), (&json!(pids[0]), &json!([])));
    let resting = threads_in(&dump, &["rest ("])[0];
    assert_eq!((&resting["name"], &resting["state"]), (&json!("first\x1b[2J"), &json!("sleeping")));

    let switches = || lab.sh(&format!("grep ctxt /proc/{}/task/*/status", resting["pid"])).ok().stdout;
    let before = switches();
    let text = lab.sh(&format!("forkline dump {} {}", resting["tid"], pids[0])).ok().stdout;
    assert_eq!(switches(), before);
    assert!(text.starts_with(&format!("pid {}: ", pids[0])) && !text.contains(['\x1b']), "{text}");
    for once in ["6 threads in pids ", r"(first\x1b[2J, second)", "3 threads in pids ", "* rest (stands_still.py:17)"] {
        assert_eq!(text.matches(once).count(), 1, "{once} in {text}");
    }
    let by_thread = dump_until(&lab, &format!("forkline dump {}", resting["tid"]), |_| true);
    assert_eq!(Vec::from_iter(list(&by_thread["processes"]).iter().map(|it| &it["pid"])), [&resting["pid"]]);
    job.finish().ok();
}

#[test]
fn a_running_thread_has_native_frames_or_the_reason_why_not() {
    skip_unless!(may_attach(), NEEDS_ACCESS);
    let lab = lab().with("denies_perf");
    let (job, pids) = start(&lab, "", "busy");
    for denial in ["./denies_perf", "./denies_perf --kill"] {
        let is_running = |dump: &Value| threads_in(dump, &["squeeze ("]).iter().any(|it| it["state"] == "running");
        let dump = dump_until(&lab, &format!("{denial} forkline dump {}", pids[0]), is_running);
        let problem = threads_in(&dump, &["squeeze ("])[0]["problem"].as_str().unwrap();
        assert!(problem.starts_with("no native frames") && problem.contains("perf"), "{problem}");
    }
    let dump = dump_until(&lab, &format!("forkline dump {}", pids[0]), |dump| {
        !threads_in(dump, &["deflate", "squeeze ("]).is_empty() || dump.to_string().contains("perf event")
    });
    skip_unless!(!dump.to_string().contains("perf event"), "it needs perf events");
    job.finish().ok();
}

#[test]
fn a_deadlock_comes_first_and_each_wait_has_who_could_end_it() {
    skip_unless!(may_attach(), NEEDS_ACCESS);
    let lab = lab();
    let (_job, pids) = start(&lab, "", "full_pipe");
    let is_stuck =
        |dump: &Value| dump["deadlocks"] != json!([]) && threads_in(dump, &["sys_", "full_pipe ("]).len() == 2;
    let dump = dump_until(&lab, &format!("forkline dump {}", pids[0]), is_stuck);
    let mut cycle = Vec::from_iter(list(&dump["deadlocks"][0]["cycle"]).iter().map(|it| it["waits_on"].to_string()));
    cycle.sort();
    assert_eq!(cycle, [r#""a child's exit""#, r#""room in a pipe""#]);
    assert_eq!(dump["processes"][0]["threads"][0]["could_end"], json!([{"pid": pids[1], "tid": null}]));
    let text = lab.sh(&format!("forkline dump {}", pids[0])).ok().stdout;
    assert!(text.starts_with("Deadlock:\n") && text.contains("at full_pipe (stands_still.py:"), "{text}");
    assert!(text.contains(&format!("waiting on room in a pipe; pid {} could end that", pids[0])), "{text}");
    let child_alone = dump_until(&lab, &format!("forkline dump {}", pids[1]), |_| true);
    let is_outside = &child_alone["processes"][0]["threads"][0]["outside"];
    assert_eq!((&child_alone["deadlocks"], is_outside), (&json!([]), &json!(true)));
}

#[test]
fn a_traced_job_has_the_dead_holder_of_a_semaphore() {
    let lab = lab().with("deny_syscall");
    let (job, pids) = start(&lab, "forkline profile -fo run", "dead_holder");
    let check = |requester: &str| {
        let is_there =
            |dump: &Value| dump["deadlocks"] != json!([]) && dump["processes"][0]["threads"][0]["holder"].is_u64();
        let dump = dump_until(&lab, &format!("{requester} dump {}", pids[0]), is_there);
        let dead = list(&dump["deadlocks"][0]["cycle"]).iter().find(|member| member["waits_on"].is_null()).unwrap();
        assert_eq!((&dead["tid"], &dump["processes"][0]["threads"][0]["holder"]), (&json!(pids[1]), &json!(pids[1])));
    };
    check(BLIND);
    skip_unless!(may_attach(), NEEDS_ACCESS);
    job.signal(Signal::SIGSTOP);
    check("forkline");
}

#[test]
fn it_goes_on_past_what_it_cannot_read_and_leaves_out_itself() {
    let lab = lab().unprivileged();
    let script = "/usr/bin/python3 stands_still.py closed <&3 & read _; forkline dump $$; echo $?; kill $!";
    let mut job = lab.start(&format!("mkfifo idle; exec 3<>idle; {script}; rm idle; exec 3>&-"));
    let closed = job.line();
    wait_until("a child has exited", || {
        lab.sh(&format!("ps -o stat= --ppid $(ps -o ppid= -p {closed})")).stdout.contains('Z')
    });
    job.send("\n");
    let text = std::iter::from_fn(|| job.next_line()).take_while(|line| line != "0").collect::<Vec<_>>().join("\n");
    assert!(text.contains("no stacks: it is not dumpable") && text.contains("it has exited"), "{text}");
    assert!(!text.contains(": forkline dump"), "{text}");
    assert!(text.contains("closed (stands_still.py:") || text.contains("Yama"), "{text}");
}

#[test]
fn a_pid_that_names_no_process_is_an_error() {
    let lab = Lab::new();
    let missing = lab.sh("forkline dump 2147483647 $$; exit $?");
    assert_eq!(missing.status.code(), Some(125));
    assert!(missing.stderr.contains("there is no process 2147483647") && missing.stdout.starts_with("pid "));
    assert_eq!(lab.sh("exec forkline dump $$").status.code(), Some(125));
    for bad in ["", "0", "python"] {
        assert_eq!(lab.sh(&format!("forkline dump {bad}")).status.code(), Some(2), "{bad}");
    }
}

#[test]
fn a_supervisor_reads_its_job_for_a_requester_that_cannot() {
    let lab = lab().with("deny_syscall");
    let (bare, pids) = start(&lab, "", "crowd");
    assert!(lab.sh(&format!("{BLIND} dump {}", pids[0])).ok().stdout.contains("no stacks: "));
    bare.finish().ok();
    for launcher in ["forkline profile -fo run", "forkline launch"] {
        let (job, pids) = start(&lab, launcher, "crowd");
        let descriptors = || lab.sh(&format!("ls /proc/{}/fd", pids[0])).ok().stdout;
        let before = descriptors();
        for pid in [pids[0].to_string(), job.pid().to_string()] {
            let dump = dump_until(&lab, &format!("{BLIND} dump {pid}"), is_crowd);
            assert_eq!((list(&dump["processes"]).len(), &dump["processes"][0]["pid"]), (4, &json!(pids[0])));
        }
        assert_eq!(descriptors(), before);
        // The signal would have killed it.
        job.finish().ok();
    }
}

#[test]
fn a_supervisor_that_has_attached_reads_its_job_too() {
    skip_unless!(may_attach(), NEEDS_ACCESS);
    let lab = lab().with("deny_syscall");
    let (job, pids) = start(&lab, "", "crowd");
    dump_until(&lab, &format!("forkline dump {}", pids[0]), is_crowd);
    lab.attach(&pids[0].to_string(), || drop(dump_until(&lab, &format!("{BLIND} dump {}", pids[0]), is_crowd)));
    job.finish().ok();
}

#[test]
fn a_supervisor_outlasts_bad_requests_and_reads_only_its_job() {
    let lab = lab().with("asks_for_dump.py");
    let (job, pids) = start(&lab, "forkline profile -fo run", "busy");
    let ask =
        |manner: &str| lab.sh(&format!("python asks_for_dump.py {0} {manner} {0} $$ {1}", job.pid(), pids[0])).ok();
    let answers = ["absent", "leaving", "silent", "garbled", "polite"].map(|manner| ask(manner).stdout);
    assert_eq!(answers, ["", "", "hung up\n", "hung up\n", &format!("[{}]\n", pids[0])]);
    job.finish().ok();
}

#[test]
fn the_job_of_a_stopped_supervisor_is_read_directly() {
    skip_unless!(may_attach(), NEEDS_ACCESS);
    let lab = lab();
    let (job, pids) = start(&lab, "forkline profile -fo run", "crowd");
    dump_until(&lab, &format!("forkline dump {}", pids[0]), is_crowd);
    job.signal(Signal::SIGSTOP);
    wait_until("forkline has stopped", || status_of(&job.pid().to_string(), "State").starts_with('T'));
    let direct = lab.sh(&format!("forkline dump {}", pids[0])).ok();
    assert!(direct.stderr.contains("without its help") && direct.stdout.contains("6 threads in"), "{direct:#?}");
    job.signal(Signal::SIGCONT);
    job.finish().ok();
}

#[test]
fn a_thread_that_has_outlived_its_leader_has_its_stack() {
    skip_unless!(may_attach(), NEEDS_ACCESS);
    let lab = Lab::new().with("leader_exits_first");
    let job = lab.start("exec ./leader_exits_first");
    let command = format!("forkline dump {}", job.line());
    let dump = dump_until(&lab, &command, |dump| threads_in(dump, &["sys_read"]).len() == 1);
    assert_eq!(threads_in(&dump, &["sys_read", "survive"]).len(), 1, "{dump}");
    job.finish();
}
