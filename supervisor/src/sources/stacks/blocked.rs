//! What the blocked threads of one program wait on.

use std::ops::Range;

use forkline_formats::model::{Blocked, ObjectKind, WaitObject};
use forkline_tracer::Pid;
use forkline_tracer::proc::Dir;

use super::messages::{Note, Outbox};
use crate::sources::waits::LinkTable;
use crate::sources::waits::thread::{Effort, Look, SystemCall, ThreadIds, WaitReader, WaitTools};

const MAX_GILS: usize = 8;

/// What the waits of all programs are read with.
pub struct BlockedTools {
    tools: WaitTools,
    links: LinkTable,
}

impl BlockedTools {
    pub fn new(links: LinkTable) -> Self {
        Self { tools: WaitTools::for_sampling(), links }
    }
}

pub struct BlockedProgram {
    pid: Pid,
    /// It is read only for a process in another PID namespace.
    inner_pid: Option<u32>,
    reader: WaitReader,
    noted_gils: Vec<Range<u64>>,
}

impl BlockedProgram {
    pub fn new(pid: Pid) -> Self {
        Self { pid, inner_pid: None, reader: WaitReader::default(), noted_gils: Vec::new() }
    }

    /// Also says whether a careful look might find more.
    pub fn read(
        &mut self,
        call: &SystemCall,
        tid: Pid,
        inner_tid: u32,
        effort: Effort,
        BlockedTools { tools, links }: &mut BlockedTools,
    ) -> Option<(Blocked, bool)> {
        if inner_tid != tid.as_raw() as u32 && self.inner_pid.is_none() {
            self.inner_pid = Some(Dir::of(self.pid).status().ok()?.inner_pid()?.as_raw() as u32);
        }
        let ids =
            ThreadIds { pid: self.pid, tid, inner_pid: self.inner_pid.unwrap_or(self.pid.as_raw() as u32), inner_tid };
        let mut look = Look::new(ids, effort, tools, links.links());
        let wait = self.reader.read(call, &mut look)?;
        Some((wait.into_blocked(|holder| ids.is_in_our_namespace().then_some(holder)), look.is_provisional))
    }

    pub fn note_gils(&mut self, gils: impl Iterator<Item = Range<u64>>, out: &mut Outbox) {
        for gil in gils {
            if self.noted_gils.len() < MAX_GILS && !self.noted_gils.contains(&gil) {
                self.noted_gils.push(gil.clone());
                out.note(Note::Gil(gil));
            }
        }
    }
}

/// Python waits for its GIL with a timeout, but then only waits again.
pub fn on_gil() -> Blocked {
    Blocked { objects: vec![WaitObject::new(ObjectKind::Gil, 0)], ..Blocked::default() }
}
