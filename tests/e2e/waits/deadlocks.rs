//! The deadlocks that a recording notes, and the idle jobs that it does not take for any.

use forkline_formats::Recording;
use forkline_formats::model::Deadlock;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Job, Lab, skip_unless, wait_until};

const START_METHODS: [&str; 3] = ["fork", "spawn", "forkserver"];

fn open(lab: &Lab) -> Option<Recording> {
    Recording::open(&lab.path("run.forkline")).ok()
}

fn deadlocks(lab: &Lab) -> Vec<Deadlock> {
    open(lab).iter().flat_map(|it| it.tree().iter()).flat_map(|process| process.deadlocks.clone()).collect()
}

/// The job's temporary folders go with the lab.
fn start(lab: &Lab, arguments: &str) -> Job {
    lab.sh("rm -f run.forkline").ok();
    lab.start(&format!("TMPDIR=$PWD exec forkline profile -o run {arguments}"))
}

/// The live processes of the recording.
fn pids(lab: &Lab) -> Vec<u32> {
    let Some(recording) = open(lab) else { return Vec::new() };
    recording.tree().iter().filter(|process| process.end.is_none()).map(|process| process.pid()).collect()
}

/// Python's resource tracker is left to remove the job's semaphores.
fn kill_all(pids: &[u32]) {
    for &pid in pids {
        let command = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        if !String::from_utf8_lossy(&command).contains("resource_tracker") {
            let _ = kill(Pid::from_raw(pid as i32), Signal::SIGKILL);
        }
    }
}

/// Runs the job until the file that is being written has a deadlock, and then kills it.
fn find(lab: &Lab, arguments: &str) -> (Deadlock, String) {
    let job = start(lab, arguments);
    wait_until(&format!("`{arguments}` has a deadlock"), || !deadlocks(lab).is_empty());
    let [deadlock] = <[_; 1]>::try_from(deadlocks(lab)).unwrap();
    kill_all(&pids(lab));
    let output = job.finish().stdout;
    let last = deadlocks(lab).into_iter().find(|it| it.found == deadlock.found).unwrap();
    assert!(deadlock.ended.is_none() && last.ended.is_some(), "{arguments}: {deadlock:?}, then {last:?}");
    for member in deadlock.members.iter().flat_map(|member| &member.waits_for) {
        assert!(deadlock.members.iter().any(|other| other.tid == *member), "{deadlock:?}");
    }
    (deadlock, output)
}

/// The kinds of thing that the members wait on, in alphabetical order.
fn kinds(deadlock: &Deadlock) -> String {
    let kind = |object: Option<_>| object.map_or("Dead".to_owned(), |kind| format!("{kind:?}"));
    let mut kinds = Vec::from_iter(deadlock.members.iter().map(|it| kind(it.waits_on.as_ref().map(|it| it.kind))));
    kinds.sort();
    kinds.join(" ")
}

#[test]
fn native_deadlocks_have_just_their_members() {
    let lab = Lab::new().with("gets_stuck").unprivileged();
    for (case, expected) in [
        ("abba", "Mutex Mutex"),
        ("abba-pi", "Mutex Mutex"),
        ("relock", "Mutex"),
        ("dead-owner", "Dead Mutex"),
        ("fork-with-lock", "Mutex"),
        ("flock", "FileLock FileLock"),
        ("lockf", "FileLock FileLock"),
        ("both-write", "Socket Socket"),
        ("both-read-tcp", "Socket Socket"),
        ("unclosed-pipe", "Pipe"),
    ] {
        let (deadlock, _) = find(&lab, &format!("sh -c './gets_stuck {case} & wait'"));
        assert_eq!(kinds(&deadlock), expected, "{case}: {deadlock:#?}");
    }
}

#[test]
fn a_static_program_needs_no_hooks_and_no_samples() {
    let lab = Lab::new().with_build("gets_stuck", "gcc -static", "gets_stuck");
    let (deadlock, _) = find(&lab, "-t osrt --sample none --python-sampling false ./gets_stuck abba");
    let [first, second] = &deadlock.members[..] else { panic!("{deadlock:?}") };
    assert_eq!((&first.waits_for[..], &second.waits_for[..]), (&[second.tid][..], &[first.tid][..]));
}

#[test]
fn a_join_before_the_queue_is_read_has_no_bystanders_under_any_start_method() {
    let lab = Lab::new().with("gets_stuck.py");
    for (method, expected) in START_METHODS.into_iter().zip(["Child Pipe", "Child Pipe", "Pipe Pipe"]) {
        let (deadlock, _) = find(&lab, &format!("python gets_stuck.py unread_queue {method}"));
        assert_eq!(kinds(&deadlock), format!("{expected} Semaphore"), "{method}: {deadlock:#?}");
    }
}

#[test]
fn a_worker_that_was_killed_with_a_lock_is_named() {
    let lab = Lab::new().with("gets_stuck.py");
    for method in START_METHODS {
        let (deadlock, worker) = find(&lab, &format!("python gets_stuck.py killed_holder {method}"));
        assert_eq!(kinds(&deadlock), "Dead SharedSemaphore", "{method}: {deadlock:#?}");
        assert_eq!(deadlock.members[1].pid.to_string(), worker.trim());
    }
}

#[test]
fn a_pool_that_has_lost_a_task_is_deadlocked() {
    let lab = Lab::new().with("gets_stuck.py");
    for method in START_METHODS {
        let (deadlock, _) = find(&lab, &format!("python gets_stuck.py killed_in_map {method}"));
        let root = open(&lab).unwrap().tree().iter().next().unwrap().pid();
        assert!(deadlock.members.iter().any(|member| member.tid == root), "{method}: {deadlock:#?}");
    }
}

#[test]
fn pipes_that_python_does_not_read_are_deadlocks() {
    let lab = Lab::new().with("gets_stuck.py");
    assert_eq!(kinds(&find(&lab, "python gets_stuck.py unread_output fork").0), "Child Pipe");
    assert!(kinds(&find(&lab, "python gets_stuck.py wrong_pipe_first fork").0).contains("Pipe Pipe"));
}

#[test]
fn python_locks_in_a_cycle_are_found_beside_a_running_thread() {
    let lab = Lab::new().with("gets_stuck.py");
    let is_older = lab.sh("python -c 'import sys; sys.exit(sys.version_info >= (3, 13))'").status.success();
    skip_unless!(is_older, "from Python 3.13 a lock has no known holder");
    assert_eq!(kinds(&find(&lab, "python gets_stuck.py abba fork").0), "Semaphore Semaphore");
}

/// Any other process that is in a stop is about to run on.
fn is_asleep(pid: u32) -> bool {
    let stops_itself = std::fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.ends_with(b"stopped\0"));
    let states = if stops_itself { "STt" } else { "S" };
    let mut threads = procfs::process::Process::new(pid as i32).and_then(|it| it.tasks()).into_iter().flatten();
    threads.all(|thread| thread.and_then(|it| it.stat()).is_ok_and(|stat| states.contains(stat.state)))
}

/// Runs the commands in the background, and ends the recording once they have said that they are ready `count` times
/// and are all asleep. Their descriptor 3 is a pipe from outside.
fn last_look(lab: &Lab, commands: &[String], count: usize) -> Vec<Deadlock> {
    lab.sh("mkfifo go").ok();
    let script = format!("exec 3<&0 2>errors; {} & echo ready; read line <go", commands.join(" & "));
    let mut job = start(lab, &format!("--wait primary sh -c '{script}'"));
    for _ in 0..=count {
        assert_eq!(job.line(), "ready");
    }
    let has_started =
        || open(lab).is_some_and(|it| it.tree().iter().filter(|it| it.images.len() > 1).count() >= commands.len());
    wait_until("all are asleep", || has_started() && pids(lab).into_iter().all(is_asleep));
    let pids = pids(lab);
    lab.sh("echo >go").ok();
    job.wait();
    let errors = std::fs::read_to_string(lab.path("errors")).unwrap();
    kill_all(&pids[1..]);
    job.finish();
    assert!(!errors.contains("did not block") && !errors.contains("Traceback"), "{errors}");
    deadlocks(lab)
}

#[test]
fn of_many_idle_programs_only_the_deadlocked_one_is_noted_by_the_end() {
    let lab = Lab::new().with("gets_stuck");
    let idle =
        ["sleeping-owner", "alarm", "until-term", "stopped", "socket-timeout", "fifo", "server", "inherited-pipe"];
    let commands = Vec::from_iter(idle.iter().chain(&["unclosed-pipe"]).map(|case| format!("./gets_stuck {case}")));
    let [deadlock] = <[_; 1]>::try_from(last_look(&lab, &commands, 0)).unwrap();
    assert_eq!((kinds(&deadlock).as_str(), deadlock.ended), ("Pipe", None));
}

#[test]
fn idle_pools_and_counting_semaphores_are_no_deadlocks() {
    let lab = Lab::new().with("gets_stuck.py");
    let cases = [
        "idle_pool fork",
        "idle_pool spawn",
        "idle_pool forkserver",
        "pool_that_reads fork",
        "counting_semaphore fork",
        "full_queue fork",
        "service_with_pool fork",
    ];
    assert_eq!(last_look(&lab, &cases.map(|case| format!("python gets_stuck.py {case}")), cases.len()), []);
}
