//! The wait for the end of the file. A signal does not cut it short, unless the output has stalled.

use std::path::Path;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Result, bail};

use super::journal::{Stall, Totals};
use super::relay::Relay;
use crate::failure::say;

const STALLED: Duration = Duration::from_secs(2);
const TURN: Duration = Duration::from_millis(2);

/// Calls `meanwhile` often. Returns `None` if the file could not be written to its end.
pub fn wait(
    totals: &Receiver<Option<Totals>>,
    stall: &Stall,
    relay: &Relay,
    path: &Path,
    mut meanwhile: impl FnMut(),
) -> Result<Option<Totals>> {
    let mut requests_at_notice = None;
    loop {
        match totals.recv_timeout(TURN) {
            Ok(totals) => return Ok(totals),
            Err(RecvTimeoutError::Disconnected) => bail!("the drain failed"),
            Err(RecvTimeoutError::Timeout) => meanwhile(),
        }
        match requests_at_notice {
            _ if stall.so_far() < STALLED => requests_at_notice = None,
            None => {
                requests_at_notice = Some(relay.requests_to_end());
                say(format_args!(
                    "waiting for {} to take more data. Press Ctrl-C to leave it unfinished",
                    path.display()
                ));
            }
            Some(requests) if requests != relay.requests_to_end() => return Ok(None),
            Some(_) => {}
        }
    }
}
