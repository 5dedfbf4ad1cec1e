//! Takes the signals that are sent to forkline, and finds out whether the rest of the process group had them too.
//! They stay blocked in every thread, so there are no handlers.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use libc::{SI_KERNEL, SI_QUEUE, SI_USER, SIGALRM, SIGCONT, SIGHUP, SIGTSTP, SIGTTIN, SIGTTOU, SIGXCPU};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{getpid, getsid};

use super::witness::Witness;

#[derive(Clone, Copy)]
pub struct Received {
    pub signal: i32,
    /// 0 for the kernel, which speaks for the terminal.
    pub sender: i32,
    /// What `sigqueue` sent with it.
    pub value: Option<u64>,
    pub reached_group: bool,
}

/// SIGCHLD is the tracer's. Blocking does not hold back a fault of our own.
fn relayed() -> SigSet {
    let mut signals = SigSet::all();
    signals.remove(Signal::SIGCHLD);
    signals
}

/// Call it before starting any thread. Signals then wait for a [`Listener`]. Returns the mask that there was.
pub fn block_signals() -> nix::Result<SigSet> {
    relayed().thread_swap_mask(SigmaskHow::SIG_BLOCK)
}

/// For a wait with no end in sight before there is a [`Listener`], while forkline has nothing to lose by dying.
pub fn interruptibly<T>(wait: impl FnOnce() -> T) -> T {
    let _ = relayed().thread_unblock();
    let result = wait();
    let _ = block_signals();
    result
}

pub struct Listener {
    signals: SignalFd,
    witness: Option<Witness>,
    /// It came hard on the heels of its like, and counts only if it was sent to the group in its own right.
    repeat: Option<Received>,
}

impl Listener {
    pub fn new() -> nix::Result<Self> {
        let signals = SignalFd::with_flags(&relayed(), SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
        Ok(Self { signals, witness: None, repeat: None })
    }

    pub fn call_witness(&mut self) {
        self.witness = Witness::start();
    }

    /// Until a signal comes, `other` can be read, or the time is up. Call it only when [`Self::next`] has no more.
    pub fn wait(&mut self, other: BorrowedFd, limit: Option<Duration>) {
        let limit = limit.and_then(|limit| PollTimeout::try_from(limit + Duration::from_millis(1)).ok());
        let _ = poll(&mut [self.signals.as_fd(), other].map(|fd| PollFd::new(fd, PollFlags::POLLIN)), limit);
        self.witness.iter_mut().for_each(Witness::forget_old_reports);
    }

    pub fn next(&mut self) -> Option<Received> {
        if let Some(repeat) = self.repeat.take().filter(|repeat| self.witness_got(repeat)) {
            return Some(repeat);
        }
        let info = self.signals.read_signal().ok()??;
        let (signal, value) = (info.ssi_signo as i32, (info.ssi_code == SI_QUEUE).then_some(info.ssi_ptr));
        let mut received = Received { signal, sender: info.ssi_pid as i32, value, reached_group: false };
        match (info.ssi_code, signal) {
            // That is about our own CPU time.
            (SI_KERNEL, SIGXCPU) => return self.next(),
            // A timer goes to its owner alone, and a hangup to the session's leader.
            (SI_KERNEL, SIGALRM) => {}
            (SI_KERNEL, SIGHUP | SIGCONT) if getsid(None) == Ok(getpid()) => {}
            (SI_KERNEL, _) => received.reached_group = true,
            (SI_USER, _) if self.witness_got(&received) => {
                received.reached_group = true;
                // `timeout` signals its child and then its group, and an untraced child mostly sees the two as one.
                self.repeat = take_pending(signal).then_some(received);
            }
            // A stop signal wipes out a SIGCONT that the witness has yet to take. Passing ours on would undo the stop.
            (SI_USER, SIGCONT) => received.reached_group = is_stop_pending(),
            _ => {}
        }
        Some(received)
    }

    fn witness_got(&mut self, received: &Received) -> bool {
        self.witness.as_mut().is_some_and(|witness| witness.also_got(received.signal, received.sender))
    }
}

fn is_stop_pending() -> bool {
    // SAFETY: zeros are the empty set, and the calls touch only that.
    unsafe {
        let mut pending = std::mem::zeroed();
        libc::sigpending(&mut pending);
        [SIGTSTP, SIGTTIN, SIGTTOU].into_iter().any(|signal| libc::sigismember(&pending, signal) == 1)
    }
}

/// Real-time signals never merge, so they are left.
fn take_pending(signal: i32) -> bool {
    let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the set and the limit are valid, and no details are asked for.
    let take = |set: SigSet| unsafe { libc::sigtimedwait(set.as_ref(), std::ptr::null_mut(), &at_once) } > 0;
    Signal::try_from(signal).map(SigSet::from).is_ok_and(take)
}
