//! The wait for the end of the file. A signal does not cut it short, unless the output has stalled.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::thread::Thread;
use std::time::Duration;

use anyhow::{Result, bail};

use super::journal::Stall;
use super::message::{Controls, Message};
use crate::failure::say;

const STALLED: Duration = Duration::from_secs(2);
const TURN: Duration = Duration::from_millis(2);

pub(super) struct Saving {
    pub drain: Thread,
    pub controls: Controls,
    pub is_done: Receiver<()>,
    pub stall: Stall,
    pub path: Option<PathBuf>,
}

impl Saving {
    /// For when the tracer is done. `requests_to_end` counts signals such as INT, and `meanwhile` is called often.
    pub fn wait(self, requests_to_end: impl Fn() -> usize, mut meanwhile: impl FnMut()) -> Result<()> {
        let _ = self.controls.0.send(Message::TracerDone);
        self.drain.unpark();
        let mut requests_at_notice = None;
        loop {
            match self.is_done.recv_timeout(TURN) {
                Ok(()) => return Ok(()),
                Err(RecvTimeoutError::Disconnected) => bail!("the drain failed"),
                Err(RecvTimeoutError::Timeout) => meanwhile(),
            }
            match requests_at_notice {
                _ if self.stall.so_far() < STALLED => requests_at_notice = None,
                None => {
                    requests_at_notice = Some(requests_to_end());
                    let path = self.path.as_deref().unwrap_or(Path::new("the recording")).display();
                    say(format_args!("waiting for {path} to take more data. Press Ctrl-C to leave it unfinished"));
                }
                Some(requests) if requests != requests_to_end() => return Ok(()),
                Some(_) => {}
            }
        }
    }
}
