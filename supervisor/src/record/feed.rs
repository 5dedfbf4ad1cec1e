//! Carries the tracer's events to the threads that act on them.

use std::fs::File;
use std::sync::mpsc::Sender;

use forkline_tracer::{Event, Observer, Pid, Remote};

use super::arena::{Arena, Blueprint};
use super::clock::Clock;
use super::lifelines::Lifelines;
use super::message::Message;
use super::relay::{Messenger, News, Stop};

pub struct Feed {
    pub clock: Clock,
    pub blueprint: Blueprint,
    pub lifelines: Lifelines,
    pub drain: Sender<Message>,
    pub root: Option<RootWatch>,
}

/// Who needs to hear of the command that forkline has started.
pub struct RootWatch {
    pub pid: Pid,
    pub relay: Messenger,
    pub finish_with_root: Option<Remote>,
}

impl Observer for Feed {
    fn observe(&mut self, pid: Pid, event: Event) {
        let time = self.clock.now();
        let starts_program = matches!(event, Event::Born(_) | Event::Attached(_) | Event::Exec(_));
        match (&event, &mut self.root) {
            (&Event::Stopped { signal, by_itself }, Some(root)) => {
                root.relay.tell(News::Stopped(pid, Stop { signal, by_itself }))
            }
            (Event::Ended(_), Some(root)) if pid == root.pid => {
                root.relay.tell(News::RootEnded);
                if let Some(remote) = root.finish_with_root.take() {
                    let _ = self.drain.send(Message::StopWaiting);
                    remote.finish();
                }
            }
            _ => {}
        }
        let _ = self.drain.send(Message::Event { pid, time, event });
        let ns = if starts_program { self.clock.skew_of(pid) } else { 0 };
        if ns != 0 {
            let _ = self.drain.send(Message::Skew { pid, ns });
        }
    }

    fn furnish_arena(&mut self, pid: Pid, file: File) -> std::io::Result<()> {
        let arena = Arena::furnish(file, &self.blueprint)?;
        self.lifelines.add(&arena);
        let _ = self.drain.send(Message::Arena { pid, arena });
        Ok(())
    }
}
