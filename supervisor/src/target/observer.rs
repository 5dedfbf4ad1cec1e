//! Forwards the tracer's events to the threads that act on them.

use std::fs::File;
use std::time::Duration;

use forkline_tracer::{Event, Observer, Pid};

use super::failed_exec;
use super::robust_list::RobustList;
use crate::recorder::arenas::{Arena, ArenaConfig};
use crate::recorder::message::{Controls, Message};
use crate::signals::{RelayEvent, RelayHandle, Stop};
use crate::sys::clock::Clock;

pub struct Forwarder {
    pub clock: Clock,
    pub arenas: ArenaConfig,
    pub robust_list: RobustList,
    pub controls: Controls,
    pub root: Option<RootWatch>,
}

/// The command that forkline has started, and who needs to hear of it.
pub struct RootWatch {
    pub pid: Pid,
    pub relay: RelayHandle,
    /// Whether its end is the end of the recording, as under `--wait primary`.
    pub ends_recording: bool,
}

impl Observer for Forwarder {
    fn observe(&mut self, pid: Pid, event: Event) {
        let time = self.clock.now();
        if let Event::ExecFailed(failure) = &event {
            let time =
                failure.ticks.and_then(|ticks| self.clock.time_of_cpu_ticks(ticks)).map_or(time, |at| at.min(time));
            let diagnosis = failed_exec::diagnose(failure, Duration::from_nanos(self.clock.now() - time));
            return self.controls.send(Message::ExecFailed { pid, time, diagnosis: Box::new(diagnosis) });
        }
        let starts_program = matches!(event, Event::Born(_) | Event::Attached(_) | Event::Exec(_));
        let holds_thread = matches!(event, Event::Dying(_));
        match (&event, &mut self.root) {
            (&Event::Stopped { signal, by_itself }, Some(root)) => {
                root.relay.send(RelayEvent::Stopped(pid, Stop { signal, by_itself }))
            }
            (Event::Ended(_), Some(root)) if pid == root.pid => {
                root.relay.send(RelayEvent::RootEnded);
                if std::mem::take(&mut root.ends_recording) {
                    self.controls.finish();
                }
            }
            _ => {}
        }
        self.controls.send(Message::Event { pid, time, event });
        if holds_thread {
            self.controls.wake_drain();
        }
        let ns = if starts_program { self.clock.skew_of(pid) } else { 0 };
        if ns != 0 {
            self.controls.send(Message::Skew { pid, ns });
        }
    }

    fn init_arena(&mut self, pid: Pid, file: File) -> std::io::Result<()> {
        let arena = Arena::in_file(file, &self.arenas)?;
        self.robust_list.add(&arena);
        self.controls.send(Message::Arena { pid, arena });
        Ok(())
    }
}
