//! What other threads may ask of a capture.

use std::sync::mpsc::{self, Receiver, Sender};

use nix::sys::signal::Signal;

use crate::recorder::writer::Destination;

pub enum Request {
    Start(Box<Destination>, Reply),
    Stop(Reply),
    End(Ending),
    /// It is answered once every hook that is on its way is at work.
    AwaitHooks(Reply),
    Count(Reply),
}

/// Ends the recording for good, and then sends the tree the signal.
#[derive(Default)]
pub struct Ending {
    pub signal: Option<Signal>,
    pub reply: Option<Reply>,
}

/// How many processes are live, or what went wrong.
pub type Answer = Result<usize, String>;

pub struct Reply(Sender<Answer>);

impl Reply {
    pub fn channel() -> (Self, Receiver<Answer>) {
        let (sender, receiver) = mpsc::channel();
        (Self(sender), receiver)
    }

    pub fn send(self, answer: Answer) {
        // Whoever asked may have stopped waiting.
        let _ = self.0.send(answer);
    }
}
