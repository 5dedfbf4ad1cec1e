//! Reads what the payload has recorded about itself in its mailbox.

use std::mem::offset_of;

use forkline_payload::abi::{Mailbox, SlotState};

use crate::proc::Dir;
use crate::proc::failure::OrLog;
use crate::ptrace::tracee::Tracee;

const MAX_VARIABLES: usize = 2048;
/// Enough for the name and value of any variable that a recording keeps.
const VARIABLE_BYTES: usize = 512;

/// The payload's account of one process. It comes from the target's memory, so it may be anything.
#[derive(Debug)]
pub struct PayloadReport {
    /// Whether the payload has loaded.
    pub loaded: bool,
    /// Whether the program has called NVTX.
    pub called_nvtx: bool,
    /// How many events had no ring to go to.
    pub lost: u64,
    /// Whether blocking calls went untimed for lack of a ring.
    pub skipped_calls: bool,
    /// Whether it has failed execs that the tracer has yet to take.
    pub has_failed_execs: bool,
    /// The start of each variable as it is now. Read only if the program called NVTX or started CUDA.
    pub environment: Option<Vec<u8>>,
}

impl PayloadReport {
    pub(crate) fn read(tracee: &Tracee, mailbox: u64) -> Option<Self> {
        let mailbox = tracee.read_mailbox(mailbox).or_log(tracee.tid(), "read its mailbox")?;
        let has_events = mailbox.called_nvtx != 0 || mailbox.cuda_doorbell != 0;
        Some(Self {
            loaded: mailbox.environ != 0,
            called_nvtx: mailbox.called_nvtx != 0,
            lost: mailbox.lost,
            skipped_calls: mailbox.skipped_calls != 0,
            has_failed_execs: mailbox.omitted_execs != 0
                || mailbox.exec_slot_owners.iter().any(|&owner| SlotState::is_ready(owner)),
            environment: if has_events { read_environment(tracee, mailbox.environ) } else { None },
        })
    }
}

/// Whether the mailbox can be read, and the payload has yet to announce itself there. The process need not be stopped.
pub fn is_payload_loading(process: &Dir, mailbox: u64) -> bool {
    process.read_memory(mailbox + offset_of!(Mailbox, environ) as u64) == Some([0; 8])
}

fn read_environment(tracee: &Tracee, environ: u64) -> Option<Vec<u8>> {
    let [array] = tracee.read_words(environ).or_log(tracee.tid(), "read its `environ`")?;
    let array = tracee.read(array, 8 * MAX_VARIABLES).or_log(tracee.tid(), "read its environment")?;
    let entries = array.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).take_while(|&entry| entry != 0);
    Some(entries.filter_map(|entry| tracee.read_string(entry, VARIABLE_BYTES).ok()).collect::<Vec<_>>().join(&0))
}
