//! Signals and job control. The shell sees only forkline, so forkline stands in for the root: it passes signals on,
//! it stops when the root stops, and it decides which signal ends the recording.

mod ending;
mod job_control;
mod listener;
mod terminal;
mod witness;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;

use anyhow::Result;
use forkline_tracer::{Pid, ReleaseReason, Remote, Subject};
use nix::unistd::{getpgid, getppid};

use self::ending::Ending;
pub use self::ending::asks_to_end;
use self::job_control::JobControl;
pub use self::job_control::Stop;
use self::listener::{Bell, Listener, Received};
pub use self::listener::{block_signals, interruptibly, next_signal};
use self::terminal::Terminal;
use super::message::Message;
use crate::failure::say;

/// `forkline release` queues it with a pid as its value.
pub fn release_signal() -> i32 {
    libc::SIGRTMAX() - 3
}

pub enum News {
    /// Until then, signals wait.
    RootStarted,
    Stopped(Pid, Stop),
    RootEnded,
    Done,
}

#[derive(Clone)]
pub struct Messenger {
    news: Sender<News>,
    bell: Bell,
}

impl Messenger {
    pub fn tell(&self, news: News) {
        let _ = self.news.send(news);
        self.bell.ring();
    }
}

pub struct Relay {
    messenger: Messenger,
    requests_to_end: Arc<AtomicUsize>,
    thread: Option<JoinHandle<()>>,
}

impl Relay {
    /// Call it after [`block_signals`], and before the root runs: until then a signal to the group looks like any other.
    pub fn start(root: Pid, remote: Remote, drain: Sender<Message>) -> Result<Self> {
        let ((news, inbox), (ready, is_ready)) = (mpsc::channel(), mpsc::channel());
        let requests_to_end = Arc::<AtomicUsize>::default();
        let stand_in = StandIn {
            root: Some(root),
            remote,
            drain,
            terminal: Terminal::open(),
            job_control: JobControl::default(),
            ending: Ending::new(),
            requests_to_end: requests_to_end.clone(),
        };
        let thread = super::spawn("relay", move || {
            // The tracer waits for every child of its own thread, so the witness must be a child of this one.
            let (listener, bell) = Listener::new();
            let _ = ready.send(bell);
            if let Ok(News::RootStarted) = inbox.recv() {
                stand_in.run(listener, &inbox);
            }
        })?;
        Ok(Self { messenger: Messenger { news, bell: is_ready.recv()? }, requests_to_end, thread: Some(thread) })
    }

    pub fn messenger(&self) -> Messenger {
        self.messenger.clone()
    }

    /// How many signals such as INT and TERM have come so far.
    pub fn requests_to_end(&self) -> usize {
        self.requests_to_end.load(Relaxed)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.messenger.tell(News::Done);
        self.thread.take().map(JoinHandle::join);
    }
}

struct StandIn {
    /// `None` once it has ended.
    root: Option<Pid>,
    remote: Remote,
    drain: Sender<Message>,
    terminal: Terminal,
    job_control: JobControl,
    ending: Ending,
    requests_to_end: Arc<AtomicUsize>,
}

impl StandIn {
    fn run(mut self, mut listener: Listener, inbox: &Receiver<News>) {
        loop {
            let news: Vec<_> = inbox.try_iter().collect();
            // Signals go before the news that they may have caused, such as the root's end.
            while let Some(received) = listener.next() {
                self.on_signal(received);
            }
            for news in news {
                match (news, self.root) {
                    (News::Stopped(pid, stop), Some(root)) => self.job_control.on_stop(root, pid, stop, &self.terminal),
                    (News::RootEnded, Some(root)) => {
                        self.terminal.take_from(root);
                        self.ending.on_root_ended();
                        self.root = None;
                    }
                    (News::Done, _) => return,
                    _ => {}
                }
            }
            let next_look = self.root.and_then(|root| self.ending.look_for_prompt(root, &self.terminal));
            if !self.job_control.stop_if_due(self.root, &self.terminal) {
                listener.wait(self.job_control.time_to_stop().or(next_look));
            }
        }
    }

    fn on_signal(&mut self, received: Received) {
        if let Some(pid) = received.value.filter(|_| received.signal == release_signal()) {
            self.remote.release(Subject::Thread(Pid::from_raw(pid as i32)), ReleaseReason::Requested);
            return;
        }
        // The root means it for its parent, as an X server does when it is ready. A parent in another namespace reads 0.
        if self.root == Some(Pid::from_raw(received.sender)) && !received.reached_group {
            if getppid().as_raw() > 0 {
                pass_on(received, getppid());
            }
            return;
        }
        self.job_control.on_signal(received.signal, self.root, &self.terminal);
        let reached_root = self.root.filter(|&root| pass_on(received, root));
        if asks_to_end(received.signal) {
            self.requests_to_end.fetch_add(1, Relaxed);
            if self.ending.is_brought_by(received, reached_root, &self.terminal) {
                say("finishing the recording; whatever is still running is left to run");
                let _ = self.drain.send(Message::StopWaiting);
                self.remote.finish();
            }
        }
    }
}

/// Returns whether the process has had the signal, from us or with the group.
fn pass_on(Received { signal, value, reached_group, .. }: Received, to: Pid) -> bool {
    // SAFETY: neither call follows a pointer.
    unsafe {
        match value {
            Some(value) => libc::sigqueue(to.as_raw(), signal, libc::sigval { sival_ptr: value as _ }) == 0,
            None if !reached_group => libc::kill(to.as_raw(), signal) == 0,
            // Untraced, a root that has made a group of its own would have been the leader of ours all along.
            None => getpgid(Some(to)) != Ok(to) || libc::kill(-to.as_raw(), signal) == 0,
        }
    }
}
