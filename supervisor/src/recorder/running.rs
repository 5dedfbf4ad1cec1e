//! The main thread's wait for the end of the file.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::thread::Thread;
use std::time::Duration;

use anyhow::{Result, bail};

use super::message::{Controls, Message};
use super::writer::WriteTimer;
use crate::failure::say;

/// A write that has taken this long has stalled.
const STALL_THRESHOLD: Duration = Duration::from_secs(2);
const WAIT_STEP: Duration = Duration::from_millis(2);

pub struct RunningRecorder {
    pub(super) drain: Thread,
    pub(super) controls: Controls,
    pub(super) is_done: Receiver<()>,
    pub(super) write_timer: WriteTimer,
    pub(super) path: Option<PathBuf>,
}

impl RunningRecorder {
    /// Waits for the end of the file, once the tracer is done. A signal cuts that short only if the output has stalled.
    /// `requests_to_end` counts signals such as INT, and `meanwhile` is called often.
    pub fn wait(self, requests_to_end: impl Fn() -> usize, mut meanwhile: impl FnMut()) -> Result<()> {
        self.controls.send(Message::TracerDone);
        self.drain.unpark();
        let mut requests_at_notice = None;
        loop {
            match self.is_done.recv_timeout(WAIT_STEP) {
                Ok(()) => return Ok(()),
                Err(RecvTimeoutError::Disconnected) => bail!("the drain failed"),
                Err(RecvTimeoutError::Timeout) => meanwhile(),
            }
            match requests_at_notice {
                _ if self.write_timer.elapsed() < STALL_THRESHOLD => requests_at_notice = None,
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
