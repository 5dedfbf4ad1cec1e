//! What other threads tell the drain.

use std::sync::mpsc::Sender;
use std::sync::{Arc, OnceLock};
use std::thread::Thread;

use forkline_formats::Time;
use forkline_tracer::{Event, Pid, TracerHandle};

use super::arenas::Arena;
use super::capture::Request;
use super::processes::failed_execs::Diagnosis;
use crate::sources::waits::LinkTable;

pub enum Message {
    Event {
        pid: Pid,
        time: Time,
        event: Event,
    },
    /// Takes the place of the tracer's event, since the files had to be looked at before the process went on.
    ExecFailed {
        pid: Pid,
        time: Time,
        diagnosis: Box<Diagnosis>,
    },
    /// How far the process's clock is ahead of ours. It follows a birth or an exec, unless it is 0.
    Skew {
        pid: Pid,
        ns: i64,
    },
    /// The private arena that the process has been handed.
    Arena {
        pid: Pid,
        arena: Arena,
    },
    Request(Request),
    /// Once the tracer is done, do not wait for untraced processes.
    StopWaiting,
    TracerDone,
}

/// How other threads reach the drain and the tracer.
#[derive(Clone)]
pub struct Controls {
    pub(super) drain: Sender<Message>,
    /// The drain's thread, once that has started.
    pub(super) thread: Arc<OnceLock<Thread>>,
    pub tracer: TracerHandle,
    /// Who holds the tree's semaphores.
    pub links: LinkTable,
}

impl Controls {
    pub fn send(&self, message: Message) {
        // Once the drain has finished, the message is dropped, and with it any channel for a reply.
        let _ = self.drain.send(message);
    }

    /// Has the drain take its messages now, rather than at its next round.
    pub fn wake_drain(&self) {
        if let Some(thread) = self.thread.get() {
            thread.unpark();
        }
    }

    /// Ends the recording, and leaves what is left of the tree running.
    pub fn finish(&self) {
        self.send(Message::StopWaiting);
        self.tracer.finish();
    }
}
