//! Whatever a process is doing, an attach makes no difference to it.

use std::fs::File;
use std::io;

use nix::sys::signal::Signal;

use crate::support::{Job, Lab, Recorded, has_wide_vectors, may_attach, needs, skip_unless, status_of, wait_until};

const YAMA: &str = "Yama forbids attaching";

fn is_hooked(recorded: &Recorded) -> bool {
    recorded.findings("attached-late").iter().any(|message| message.contains("has the hooks from"))
}

#[track_caller]
fn assert_unharmed(job: Job, is_told_by_signal: bool) {
    if is_told_by_signal {
        job.signal(Signal::SIGUSR1);
    }
    let run = job.finish();
    assert_eq!((run.status.code(), &*run.stderr), (Some(7), ""));
}

#[test]
fn a_blocked_call_goes_on_as_if_nothing_had_happened() {
    skip_unless!(may_attach(), YAMA);
    let lab = Lab::new().with("withstands").unprivileged_if_able_to_attach();
    for mode in ["read", "poll", "ppoll", "epoll", "sleep"] {
        let job = lab.start(&format!("exec ./withstands {mode}"));
        let pid = job.line();
        for _ in 0..2 {
            wait_until("it blocks", || status_of(&pid, "State").starts_with('S'));
            assert!(is_hooked(&lab.attach(&pid, || {})), "{mode}");
        }
        wait_until("it blocks", || status_of(&pid, "State").starts_with('S'));
        assert_unharmed(job, mode == "sleep");
    }
}

/// Starts the command with a pipe as its descriptor 9. Returns its job, its pid, and the pipe's other end.
fn start_writer(lab: &Lab, command: &str) -> (Job, String, File) {
    lab.sh("rm -f pipe; mkfifo pipe").ok();
    let job = lab.start(&format!("exec {command} 9>pipe"));
    let (pipe, pid) = (File::open(lab.path("pipe")).unwrap(), job.line());
    (job, pid, pipe)
}

#[test]
fn a_write_that_is_stuck_half_way_is_not_cut_short() {
    skip_unless!(may_attach(), YAMA);
    let lab = Lab::new().with("withstands").unprivileged_if_able_to_attach();
    for (mode, launcher) in [("write", ""), ("writev", ""), ("write", "forkline launch")] {
        let (job, pid, mut pipe) = start_writer(&lab, &format!("{launcher} ./withstands {mode} 2>/dev/null"));
        wait_until("it blocks", || status_of(&pid, "State").starts_with('S'));
        if launcher.is_empty() {
            assert!(lab.attach(&pid, || {}).findings("attached-late")[0].contains("stuck in a write"));
        } else {
            lab.sh("forkline shutdown").ok();
        }
        assert_eq!(io::copy(&mut pipe, &mut io::sink()).unwrap(), 1 << 20, "{mode} {launcher}");
        assert_unharmed(job, false);
    }
}

#[test]
fn a_process_that_is_always_in_a_write_gets_the_hooks() {
    skip_unless!(may_attach(), YAMA);
    let lab = Lab::new().with("withstands").unprivileged_if_able_to_attach();
    let (job, pid, mut pipe) = start_writer(&lab, "./withstands stream");
    std::thread::spawn(move || io::copy(&mut pipe, &mut io::sink()));
    for _ in 0..3 {
        lab.attach(&pid, || {
            wait_until("it has them", || lab.sh("forkline explain run").stdout.contains("has the hooks"))
        });
    }
    assert_unharmed(job, true);
}

/// strace kills forkline at its first ptrace call, then at its second, and so on until the attach is complete.
#[test]
fn forkline_may_be_killed_at_any_step_of_an_attach() {
    needs!(["strace"]);
    skip_unless!(may_attach(), YAMA);
    let lab = Lab::new().with("withstands").unprivileged_if_able_to_attach();
    for step in (1..).step_by(3) {
        let job = lab.start("MAY_LEAK=1 exec ./withstands read");
        let pid = job.line();
        wait_until("it blocks", || status_of(&pid, "State").starts_with('S'));
        let killer = format!("strace -o /dev/null -e trace=ptrace -e inject=ptrace:signal=KILL:when={step}");
        let has_survived = lab.sh(&format!("{killer} forkline attach -fo run -d 1ms {pid}")).status.success();
        wait_until("it blocks again", || status_of(&pid, "State").starts_with(['S', 'Z']));
        if step % 30 == 1 {
            assert!(is_hooked(&lab.attach(&pid, || {})), "after step {step}");
        }
        assert_unharmed(job, false);
        if has_survived {
            return assert!(step > 50, "an attach takes more steps than {step}");
        }
    }
}

#[test]
fn busy_threads_keep_their_heap_and_their_registers() {
    needs!(["libjemalloc2"]);
    skip_unless!(may_attach() && has_wide_vectors(), "it needs AVX, and leave to attach");
    let lab = Lab::new().with("withstands").unprivileged_if_able_to_attach();
    for (preload, mode) in [("", "malloc"), ("", "threads"), ("libjemalloc.so.2", "threads"), ("", "compute")] {
        let job = lab.start(&format!("LD_PRELOAD={preload} exec ./withstands {mode}"));
        let pid = job.line();
        let has_hooks = || lab.sh("forkline explain run").stdout.contains("has the hooks from");
        for _ in 0..2 {
            lab.attach(&pid, || wait_until("it comes to a safe point", has_hooks));
        }
        assert_unharmed(job, true);
    }
}

#[test]
fn a_message_that_waits_for_dlerror_is_still_there() {
    skip_unless!(may_attach(), YAMA);
    let lab = Lab::new().with("withstands").unprivileged_if_able_to_attach();
    skip_unless!(lab.sh("getconf GNU_LIBC_VERSION").stdout.as_str() >= "glibc 2.34", "it needs glibc 2.34");
    let job = lab.start("exec ./withstands dlerror");
    let (pid, _) = (job.line(), job.line());
    assert!(is_hooked(&lab.attach(&pid, || {})));
    assert_unharmed(job, false);
}

#[test]
fn a_thread_whose_handler_has_interrupted_libc_is_not_borrowed() {
    skip_unless!(may_attach(), YAMA);
    let lab = Lab::new().with("withstands").unprivileged_if_able_to_attach();
    let job = lab.start("exec ./withstands in-handler");
    let (pid, _) = (job.line(), job.line());
    assert!(lab.attach(&pid, || {}).findings("attached-late")[0].contains("never came to a point"));
    assert_unharmed(job, false);
}

/// glibc 2.28's loader has such a gap, and the payload is mapped into it.
#[test]
fn a_gap_between_a_librarys_segments_is_no_part_of_it() {
    skip_unless!(may_attach(), YAMA);
    let library = "gcc -shared -fPIC -DLIBRARY -Wl,-z,max-page-size=0x4000000,-z,noseparate-code";
    let lab = Lab::new().with_build("has_gap", library, "libgap.so").with_build(
        "has_gap",
        "gcc -Wl,--no-as-needed ./libgap.so",
        "has_gap",
    );
    let mut job = lab.start("exec ./has_gap");
    let pid = job.line();
    let recorded = lab.attach(&pid, || {
        job.send("\n");
        assert_eq!(job.line(), "the payload is in the gap");
    });
    assert_eq!(recorded.counts(), ["after|1|1"]);
    job.finish().ok();
}

#[test]
fn a_stopped_process_stays_stopped_and_gets_the_hooks_when_continued() {
    skip_unless!(may_attach(), YAMA);
    let lab = Lab::new().with("obeys").unprivileged_if_able_to_attach();
    let mut job = lab.start("exec ./obeys");
    let pid = job.obey("");
    job.signal(Signal::SIGSTOP);
    let is_stopped = || status_of(&pid, "State").starts_with('T');
    wait_until("it stops", is_stopped);
    assert!(lab.attach(&pid, || {}).findings("attached-late")[0].contains("stopped"));
    wait_until("it is stopped as if never traced", is_stopped);
    let recorded = lab.attach(&pid, || {
        job.signal(Signal::SIGCONT);
        wait_until("it has the hooks", || lab.sh("forkline explain run").stdout.contains("has the hooks from"));
        job.obey("emit continued 2");
    });
    assert_eq!(recorded.counts(), ["continued|2|1"]);
    job.finish().ok();
}

#[test]
fn a_borrowed_thread_finds_its_own_way_back_if_forkline_dies() {
    skip_unless!(may_attach() && has_wide_vectors(), "it needs AVX, and leave to attach");
    let lab = Lab::new().with("withstands").unprivileged_if_able_to_attach();
    let job = lab.start("exec ./withstands locked");
    let (pid, holder) = (job.line(), job.line());
    let is_in = |tid: &str, call| {
        std::fs::read_to_string(format!("/proc/{tid}/syscall")).unwrap().starts_with(&format!("{call} "))
    };
    wait_until("the loader's lock is held", || is_in(&holder, libc::SYS_futex));
    // A timed wait that has been interrupted goes on under another number, and is still no place to borrow a thread.
    job.signal(Signal::SIGSTOP);
    wait_until("it stops", || status_of(&holder, "State").starts_with('T'));
    job.signal(Signal::SIGCONT);
    wait_until("it waits again", || is_in(&holder, libc::SYS_restart_syscall));
    let forkline = lab.start(&format!("exec forkline attach -o run {pid}"));
    wait_until("its main thread is borrowed, and waits in dlopen", || is_in(&pid, libc::SYS_futex));
    forkline.signal(Signal::SIGKILL);
    forkline.finish();
    assert_unharmed(job, true);
}

#[test]
fn a_tree_that_never_rests_is_taken_and_left_again_and_again() {
    skip_unless!(may_attach(), YAMA);
    let lab = Lab::new().with("never_rests").unprivileged_if_able_to_attach();
    let job = lab.start("exec ./never_rests");
    let pid = job.line();
    for _ in 0..10 {
        let run = lab.sh(&format!("forkline attach -fo run -d 10ms {pid}")).ok();
        assert!(!run.stderr.contains("unreadable-binary"), "{run:?}");
    }
    assert!(lab.open("run").processes.len() > 1);
    lab.sh(": >over").ok();
    assert_eq!(job.finish().ok().stderr, "");
}
