//! What other threads tell the drain.

use std::sync::mpsc::Sender;

use forkline_formats::Time;
use forkline_tracer::{Event, Pid};
use nix::sys::signal::Signal;

use super::arena::Arena;
use super::journal::Destination;

pub enum Message {
    Event {
        pid: Pid,
        time: Time,
        event: Event,
    },
    /// How far the process's stamps are ahead, if they are. It follows each birth and exec.
    Skew {
        pid: Pid,
        ns: i64,
    },
    Arena {
        pid: Pid,
        arena: Arena,
    },
    Order(Order),
    /// Once the tracer is done, do not wait for untraced processes.
    StopWaiting,
    TracerDone,
}

/// How many processes are live, or what went wrong.
pub type Answer = Result<usize, String>;

pub enum Order {
    Start(Box<Destination>, Sender<Answer>),
    Stop(Sender<Answer>),
    /// Ends the recording for good, and then sends the tree the signal.
    End(Option<Signal>, Option<Sender<Answer>>),
    /// It is answered once every hook that is on its way is at work.
    Settle(Sender<Answer>),
    Count(Sender<Answer>),
}

/// How other threads reach the drain.
#[derive(Clone)]
pub struct Controls(pub(super) Sender<Message>);

impl Controls {
    /// Once the drain has finished, the order is dropped, and with it any channel for its answer.
    pub fn order(&self, order: Order) {
        let _ = self.0.send(Message::Order(order));
    }
}
