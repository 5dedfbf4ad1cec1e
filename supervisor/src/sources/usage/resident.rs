//! The kernel's counts of a process's resident pages, which cost the same to read at any size.

use forkline_tracer::proc::Dir;
use procfs::FromRead;
use procfs::process::StatM;

/// In bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Resident {
    pub total: u64,
    /// The part that is neither a file's nor shared memory.
    pub anonymous: u64,
}

impl Resident {
    /// `None` once the process has given up its memory.
    pub fn of(dir: &Dir) -> Option<Self> {
        let StatM { resident, shared, .. } = StatM::from_read(&dir.read("statm").ok()?[..]).ok()?;
        let [total, anonymous] = [resident, resident.saturating_sub(shared)].map(|pages| pages * procfs::page_size());
        (total > 0).then_some(Self { total, anonymous })
    }
}
