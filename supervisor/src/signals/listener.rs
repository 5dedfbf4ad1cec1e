//! Takes the signals that are sent to forkline, and finds out whether the rest of the process group had them too.
//! They stay blocked in every thread, so there are no handlers. A signalfd would wake for each of the tracer's
//! SIGCHLDs.

use std::time::Duration;

use libc::{SI_KERNEL, SI_QUEUE, SI_TKILL, SI_USER, SIGALRM, SIGCONT, SIGHUP, SIGTSTP, SIGTTIN, SIGTTOU, SIGXCPU};
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::sys::time::TimeSpec;
use nix::unistd::{Pid, getpid, getsid, gettid};

use super::group_probe::GroupProbe;
use crate::logging::OrLog;

#[derive(Clone, Copy)]
pub struct Received {
    pub signal: i32,
    /// 0 for the kernel, which sends the terminal's signals.
    pub sender: i32,
    /// Tells the kernel from a process outside our PID namespace, whose pid also reads 0.
    pub is_from_kernel: bool,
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
    relayed().thread_unblock().or_log("unblock signals");
    let result = wait();
    block_signals().or_log("block signals");
    result
}

/// For a forkline with no root, and so no [`Listener`]. Returns the signal, and what `sigqueue` sent with it.
pub fn next_signal(limit: Option<Duration>) -> Option<(i32, Option<u64>)> {
    let info = take_signal(relayed(), limit)?;
    // SAFETY: the kernel has filled in all of `info`, and the value is only read as a number.
    Some((info.si_signo, (info.si_code == SI_QUEUE).then(|| unsafe { info.si_value().sival_ptr } as u64)))
}

/// Ends a [`Listener::wait`] from another thread.
#[derive(Clone, Copy)]
pub struct Waker(Pid);

impl Waker {
    pub fn wake(self) {
        // SAFETY: it takes no pointers. An ordinary signal cannot fail for want of room in the queue.
        unsafe { libc::syscall(libc::SYS_tgkill, getpid(), self.0, WAKE_SIGNAL) };
    }
}

const WAKE_SIGNAL: i32 = libc::SIGURG;

pub struct Listener {
    /// The signal that ended the last wait.
    taken: Option<libc::siginfo_t>,
    probe: Option<GroupProbe>,
    /// A second signal of the same number that was pending at once. It counts only if it too was sent to the group.
    repeat: Option<Received>,
    was_woken: bool,
}

impl Listener {
    /// It belongs to the calling thread, and so does its probe.
    pub fn new() -> (Self, Waker) {
        let probe = GroupProbe::start().or_log("start the signal probe");
        (Self { taken: None, probe, repeat: None, was_woken: false }, Waker(gettid()))
    }

    /// Until a signal comes, the waker is used, or the time is up. Call it only when [`Self::next`] has no more.
    pub fn wait(&mut self, limit: Option<Duration>) {
        // A wake-up that `next` came across was for an event that has yet to be read.
        if !std::mem::take(&mut self.was_woken) {
            self.taken = take_signal(relayed(), limit);
            if let Some(probe) = &mut self.probe {
                probe.forget_old_reports();
            }
        }
    }

    pub fn next(&mut self) -> Option<Received> {
        if let Some(repeat) = self.repeat.take()
            && self.probe_got(&repeat)
        {
            return Some(repeat);
        }
        let info = self.taken.take().or_else(|| take_signal(relayed(), Some(Duration::ZERO)))?;
        // SAFETY: the kernel has filled in all of `info`, and any bits are valid for these fields of its union.
        let (signal, sender, value) = unsafe { (info.si_signo, info.si_pid(), info.si_value().sival_ptr as u64) };
        let value = (info.si_code == SI_QUEUE).then_some(value);
        let is_from_kernel = !matches!(info.si_code, SI_USER | SI_QUEUE | SI_TKILL);
        let mut received = Received { signal, sender, is_from_kernel, value, reached_group: false };
        match (info.si_code, signal) {
            // glibc reports a signal to one thread as if it were to the process.
            (SI_USER | SI_TKILL, WAKE_SIGNAL) if sender == getpid().as_raw() => {
                self.was_woken = true;
                return self.next();
            }
            // That is about our own CPU time.
            (SI_KERNEL, SIGXCPU) => return self.next(),
            // A timer goes to its owner alone, and a hangup to the session's leader.
            (SI_KERNEL, SIGALRM) => {}
            (SI_KERNEL, SIGHUP | SIGCONT) if getsid(None) == Ok(getpid()) => {}
            (SI_KERNEL, _) => received.reached_group = true,
            (SI_USER, _) if self.probe_got(&received) => {
                received.reached_group = true;
                // `timeout` signals its child and then its group, and an untraced child mostly sees the two as one.
                self.repeat = take_pending(signal).then_some(received);
            }
            // A stop signal wipes out a SIGCONT that the probe has yet to take. Passing ours on would undo the stop.
            (SI_USER, SIGCONT) => received.reached_group = is_stop_pending(),
            _ => {}
        }
        Some(received)
    }

    fn probe_got(&mut self, received: &Received) -> bool {
        self.probe.as_mut().is_some_and(|probe| probe.also_got(received.signal, received.sender))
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
    Signal::try_from(signal).is_ok_and(|signal| take_signal(signal.into(), Some(Duration::ZERO)).is_some())
}

fn take_signal(signals: SigSet, limit: Option<Duration>) -> Option<libc::siginfo_t> {
    let limit = limit.map(TimeSpec::from_duration);
    let limit = limit.as_ref().map_or(std::ptr::null(), |limit| limit.as_ref());
    // SAFETY: zeros are a valid `siginfo_t`, the set is valid, and the limit valid or null.
    unsafe {
        let mut info = std::mem::zeroed();
        (libc::sigtimedwait(signals.as_ref(), &mut info, limit) > 0).then_some(info)
    }
}
