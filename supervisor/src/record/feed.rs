//! Carries the tracer's events to the threads that act on them.

use std::fs::File;
use std::sync::mpsc::Sender;

use forkline_formats::Time;
use forkline_shm_ring::arena::Settings;
use forkline_tracer::{Event, Observer, Pid, Remote};

use super::arena::Arena;
use super::clock::Clock;
use super::relay::{Messenger, News, Stop};

/// What the drain is told.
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
    /// Once the tracer is done, do not wait for untraced processes.
    StopWaiting,
    TracerDone,
}

pub struct Feed {
    pub clock: Clock,
    pub settings: Settings,
    pub root: Pid,
    pub drain: Sender<Message>,
    pub relay: Messenger,
    pub finish_with_root: Option<Remote>,
}

impl Observer for Feed {
    fn observe(&mut self, pid: Pid, event: Event) {
        let time = self.clock.now();
        let starts_program = matches!(event, Event::Born(_) | Event::Exec(_));
        match event {
            Event::Stopped { signal, by_itself } => self.relay.tell(News::Stopped(pid, Stop { signal, by_itself })),
            Event::Ended(_) if pid == self.root => {
                self.relay.tell(News::RootEnded);
                if let Some(remote) = self.finish_with_root.take() {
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
        let arena = Arena::furnish(file, self.settings)?;
        let _ = self.drain.send(Message::Arena { pid, arena });
        Ok(())
    }
}
