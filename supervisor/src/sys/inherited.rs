//! The target starts with what forkline was given, and forkline keeps none of it from the target.

use std::fs::File;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};

use crate::logging::OrLog;

/// Bits 0 to 2 are the standard descriptors that were closed.
static AT_START: AtomicU8 = AtomicU8::new(0);
const SIGPIPE_IGNORED: u8 = 1 << 3;

/// Before `main`, Rust's runtime ignores SIGPIPE and opens /dev/null over closed standard descriptors.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = save_inherited_state;

extern "C" fn save_inherited_state() {
    // SAFETY: the call only reads a flag.
    let closed = (0..3).filter(|&fd| unsafe { libc::fcntl(fd, libc::F_GETFD) } < 0).map(|fd| 1 << fd).sum::<u8>();
    AT_START.store(closed | if is_ignored(libc::SIGPIPE) { SIGPIPE_IGNORED } else { 0 }, Relaxed);
}

pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// In the child, just before its exec: undoes what the runtime did, and puts back the signal mask.
pub fn restore(mask: &SigSet) {
    let at_start = AT_START.load(Relaxed);
    // SAFETY: the default action needs no handler, and nothing in this process uses the descriptors again.
    unsafe {
        if at_start & SIGPIPE_IGNORED == 0 {
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
        }
        for fd in (0..3).filter(|fd| at_start & 1 << fd != 0) {
            libc::close(fd);
        }
    }
    // The mask came from the kernel, so it cannot be refused.
    let _ = mask.thread_set_mask();
}

/// In the supervisor, once the child has its copy of everything: sheds the signal actions, limits and descriptors.
pub fn discard() -> Result<()> {
    // SAFETY: neither installs a handler.
    unsafe {
        signal(Signal::SIGCHLD, SigHandler::SigDfl)?;
        signal(Signal::SIGXFSZ, SigHandler::SigIgn)?;
    }
    for resource in [Resource::RLIMIT_NOFILE, Resource::RLIMIT_FSIZE, Resource::RLIMIT_AS, Resource::RLIMIT_MEMLOCK] {
        let (_, hard) = getrlimit(resource)?;
        setrlimit(resource, hard, hard).or_log(format_args!("raise {resource:?}"));
    }
    close_descriptors();
    Ok(())
}

/// Whoever is at the other end of a pipe must see it close when the target closes it. Only stderr is ours too.
fn close_descriptors() {
    if let Some(null) = File::options().read(true).write(true).open("/dev/null").or_log("open /dev/null") {
        nix::unistd::dup2_stdin(&null).or_log("close stdin");
        nix::unistd::dup2_stdout(&null).or_log("close stdout");
    }
    let entries = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<i32> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for fd in open.into_iter().filter(|&fd| fd > 2) {
        // SAFETY: everything that this process opens is close-on-exec, so a descriptor that is not has no owner here.
        unsafe {
            if libc::fcntl(fd, libc::F_GETFD) == 0 {
                libc::close(fd);
            }
        }
    }
}
