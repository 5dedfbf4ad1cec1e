//! Ends forkline so that its tracees are detached before anything else hears of its end.
//!
//! A process's end may make the kernel signal others: SIGHUP and SIGCONT go to a process group that it orphans, and to
//! the foreground of a terminal whose session it leads. The last thread to begin its exit sends those, and the tracer's
//! thread may not have detached by then. A signal that a tracee ignores would wake it, with nobody to restart its call.

use std::process::ExitCode;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use forkline_tracer::proc::Dir;

use crate::logging::OrLog;

const DETACH_TIMEOUT: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_micros(100);

static HAS_TRACEES: AtomicBool = AtomicBool::new(false);

/// The tracer has finished, and has left processes for the end of the main thread to detach.
pub fn note_tracees_left() {
    HAS_TRACEES.store(true, Relaxed);
}

/// Call it last on the main thread. If that has tracees it ends here alone, and another thread then ends the process.
pub fn detach_first(code: ExitCode) -> ExitCode {
    if !HAS_TRACEES.load(Relaxed) {
        return code;
    }
    let number = (0..=u8::MAX).find(|&number| ExitCode::from(number) == code).map_or(1, i32::from);
    let last_thread = std::thread::Builder::new().spawn(move || {
        wait_for_main_thread();
        std::process::exit(number)
    });
    if last_thread.or_log("start a thread to exit from").is_some() {
        // SAFETY: the thread holds no lock, and nothing borrows from its stack, which stays mapped anyway.
        unsafe { libc::syscall(libc::SYS_exit, number) };
    }
    code
}

/// The kernel detaches a thread's tracees before it makes the thread a zombie.
fn wait_for_main_thread() {
    let (main_thread, began) = (Dir::of(nix::unistd::getpid()), Instant::now());
    while main_thread.status().is_ok_and(|status| !status.has_exited()) && began.elapsed() < DETACH_TIMEOUT {
        std::thread::sleep(POLL_INTERVAL);
    }
}
