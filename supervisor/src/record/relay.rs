//! Signals and job control. The shell sees only forkline, so forkline stands in for the root: it passes signals on,
//! and it stops when the root stops.

use std::fs::File;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::Result;
use forkline_tracer::proc::Dir;
use forkline_tracer::{Pid, ReleaseReason, Remote, Subject};
use libc::{SIGALRM, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, SIGUSR1, SIGUSR2, SIGWINCH};
use nix::sys::termios::{LocalFlags, tcgetattr};
use nix::unistd::{getpgid, getpgrp, getpid, getsid};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::feed::Message;
use super::inherited;
use super::witness::Witness;
use crate::failure::say;

const ENDING: [i32; 4] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT];
const STOPPING: [i32; 3] = [SIGTSTP, SIGTTIN, SIGTTOU];
const OTHERS: [i32; 5] = [SIGUSR1, SIGUSR2, SIGALRM, SIGCONT, SIGWINCH];
/// A stop signal and a stop of the root that are this close belong together.
const SAME_STOP: Duration = Duration::from_secs(2);
/// For the tracer to pass the stop signal on to the rest of the tree, before it stops with us.
const STOP_GRACE: Duration = Duration::from_millis(30);
const PROMPT_CHECK: Duration = Duration::from_millis(100);

/// `forkline release` queues it with a pid as its value.
pub fn release_signal() -> i32 {
    libc::SIGRTMAX() - 3
}

pub fn handled_signals() -> impl Iterator<Item = i32> {
    ENDING.into_iter().chain(STOPPING).chain(OTHERS).chain([release_signal()])
}

/// For the calling thread. nix's signal sets cannot hold real-time signals.
pub fn set_blocked(signals: impl IntoIterator<Item = i32>, blocked: bool) {
    // SAFETY: zeros are the empty set, and the calls touch only that.
    unsafe {
        let mut set = std::mem::zeroed();
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(&mut set, signal));
        libc::pthread_sigmask(if blocked { libc::SIG_BLOCK } else { libc::SIG_UNBLOCK }, &set, std::ptr::null_mut());
    }
}

pub enum News {
    Signal(Received),
    RootStopped(RootStop),
    RootEnded,
    Done,
}

#[derive(Clone, Copy)]
pub struct RootStop {
    pub signal: i32,
    pub by_itself: bool,
}

#[derive(Clone, Copy)]
pub struct Received {
    signal: i32,
    /// `None` for the kernel, which speaks for the terminal.
    sender: Option<i32>,
    value: i32,
}

pub struct Relay {
    news: Sender<News>,
    thread: JoinHandle<()>,
}

impl Relay {
    pub fn start(root: Pid, remote: Remote, drain: Sender<Message>) -> Result<Self> {
        let outlives_hangup = inherited::is_ignored(SIGHUP);
        let mut signals = SignalsInfo::<WithRawSiginfo>::new(handled_signals())?;
        let (news, inbox) = mpsc::channel();
        let from_signals = news.clone();
        super::spawn("signals", move || {
            set_blocked(handled_signals(), false);
            for info in signals.forever() {
                // SAFETY: these are plain numbers, whatever sent the signal.
                let (pid, value) = unsafe { (info.si_pid(), info.si_value().sival_ptr as i32) };
                let sender = (info.si_code != libc::SI_KERNEL).then_some(pid);
                let _ = from_signals.send(News::Signal(Received { signal: info.si_signo, sender, value }));
            }
        })?;
        let thread = super::spawn("relay", move || {
            let (witness, terminal) = (Witness::start(), File::open("/dev/tty").ok());
            let (root, interrupts, stop_asked, root_stop) = (Some(root), Interrupts::None, None, None);
            StandIn { root, remote, drain, witness, terminal, interrupts, stop_asked, root_stop, outlives_hangup }
                .run(&inbox);
        })?;
        Ok(Self { news, thread })
    }

    pub fn news(&self) -> Sender<News> {
        self.news.clone()
    }

    pub fn stop(self) {
        let _ = self.news.send(News::Done);
        let _ = self.thread.join();
    }
}

#[derive(PartialEq, Eq)]
enum Interrupts {
    None,
    One,
    /// The root has a prompt, where Ctrl-C is just another key.
    NotCounted,
}

struct StandIn {
    /// `None` once it has ended.
    root: Option<Pid>,
    remote: Remote,
    drain: Sender<Message>,
    witness: Option<Witness>,
    terminal: Option<File>,
    interrupts: Interrupts,
    stop_asked: Option<Instant>,
    root_stop: Option<RootStop>,
    outlives_hangup: bool,
}

impl StandIn {
    fn run(mut self, inbox: &Receiver<News>) {
        loop {
            match inbox.recv_timeout(if self.interrupts == Interrupts::One { PROMPT_CHECK } else { Duration::MAX }) {
                Ok(News::Signal(received)) => self.on_signal(received),
                Ok(News::RootStopped(stop)) => {
                    self.root_stop = Some(stop);
                    self.stop_if_due();
                }
                Ok(News::RootEnded) => {
                    self.root = None;
                    if self.interrupts == Interrupts::NotCounted {
                        self.interrupts = Interrupts::None;
                    }
                }
                Err(RecvTimeoutError::Timeout) => self.look_for_prompt(),
                Ok(News::Done) | Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn on_signal(&mut self, received: Received) {
        let signal = received.signal;
        if signal == release_signal() {
            self.remote.release(Subject::Thread(Pid::from_raw(received.value)), ReleaseReason::Requested);
            return;
        }
        if signal == SIGCONT {
            (self.stop_asked, self.root_stop) = (None, None);
        }
        let reached_group = self.reached_our_group(received);
        match self.root {
            Some(root) => pass_on(signal, root, reached_group),
            None if STOPPING.contains(&signal) => return stop_like(signal),
            None if signal == SIGHUP && self.outlives_hangup => return,
            // It would have reached nobody. If some of the tree did get it, their shutdown is worth recording.
            None if ENDING.contains(&signal) && !(reached_group && self.group_has_others()) => return self.give_up(),
            None => {}
        }
        if STOPPING.contains(&signal) {
            self.stop_asked = Some(Instant::now());
            self.stop_if_due();
        }
        if signal == SIGINT {
            self.on_interrupt();
        }
    }

    fn reached_our_group(&mut self, received: Received) -> bool {
        match received.sender {
            // A hangup goes to the session's leader alone, and a timer to its owner.
            None => !(received.signal == SIGALRM || (received.signal == SIGHUP && getsid(None) == Ok(getpid()))),
            Some(sender) => self.witness.as_mut().is_some_and(|witness| witness.also_got(received.signal, sender)),
        }
    }

    fn on_interrupt(&mut self) {
        self.look_for_prompt();
        match self.interrupts {
            Interrupts::None => self.interrupts = Interrupts::One,
            Interrupts::One => self.give_up(),
            Interrupts::NotCounted => {}
        }
    }

    fn give_up(&self) {
        say("finishing the recording; whatever is still running is left to run");
        let _ = self.drain.send(Message::StopWaiting);
        self.remote.finish();
    }

    /// A line editor takes the terminal out of canonical mode, and a plainer prompt blocks in a read of it.
    fn look_for_prompt(&mut self) {
        let (Some(root), Some(terminal)) = (self.root, &self.terminal) else { return };
        let is_editing = tcgetattr(terminal).is_ok_and(|modes| !modes.local_flags.contains(LocalFlags::ICANON));
        let dir = Dir::of(root);
        let is_reading = dir
            .read("syscall")
            .is_ok_and(|call| call.starts_with(format!("{} 0x0 ", libc::SYS_read).as_bytes()))
            && ["/dev/pts/", "/dev/tty"].iter().any(|prefix| dir.link("fd/0").to_string_lossy().starts_with(prefix));
        if (is_editing || is_reading) && nix::unistd::tcgetpgrp(terminal) == Ok(getpgrp()) {
            self.interrupts = Interrupts::NotCounted;
        }
    }

    /// Our own stop signal and the news of the root's stop come in either order. If somebody stopped the root alone,
    /// they will continue it alone, and then we must be awake.
    fn stop_if_due(&mut self) {
        let (Some(root), Some(stop)) = (self.root, self.root_stop) else { return };
        let was_asked = self.stop_asked.is_some_and(|at| at.elapsed() < SAME_STOP);
        if !(was_asked || (stop.by_itself && self.terminal.is_some())) {
            return;
        }
        std::thread::sleep(STOP_GRACE);
        self.root_stop = None;
        if Dir::of(root).status().is_ok_and(|status| matches!(status.state(), Some('t' | 'T'))) {
            self.stop_asked = None;
            stop_like(stop.signal);
        }
    }

    /// Whether any process that we trace is in our process group.
    fn group_has_others(&self) -> bool {
        let (group, tracer) = (getpgrp(), getpid());
        let is_ours = |pid: Pid| Dir::of(pid).status().is_ok_and(|it| it.relative("TracerPid") == Some(tracer));
        let mut everyone =
            procfs::process::all_processes().into_iter().flatten().flatten().map(|it| Pid::from_raw(it.pid));
        everyone.any(|pid| getpgid(Some(pid)) == Ok(group) && is_ours(pid))
    }
}

/// Untraced, a root that has made a group of its own would have been the leader of ours all along.
fn pass_on(signal: i32, root: Pid, reached_our_group: bool) {
    let target = match getpgid(Some(root)) {
        _ if !reached_our_group => root.as_raw(),
        Ok(group) if group == root => -root.as_raw(),
        _ => return,
    };
    // SAFETY: it takes no pointers.
    unsafe { libc::kill(target, signal) };
}

/// Stops this process by `signal`, so that the shell reports the right reason, and returns when it is continued.
fn stop_like(signal: i32) {
    // SAFETY: zeros are the default action, and the handler that is put back is the one that was there.
    unsafe {
        let (default, mut handler) = (std::mem::zeroed(), std::mem::zeroed());
        let had_handler = libc::sigaction(signal, &default, &mut handler) == 0;
        libc::raise(signal);
        set_blocked([signal], false);
        set_blocked([signal], true);
        if had_handler {
            libc::sigaction(signal, &handler, std::ptr::null_mut());
        }
    }
}
