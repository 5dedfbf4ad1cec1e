//! Sends each of a process's events, apart from CUDA's, to the table that its kind names.

use rusqlite::{Connection, Result};

use super::ids::{GlobalPid, string_id};
use super::nvtx::{NvtxRows, number};
use super::{calls, opengl, sampled_frames};
use crate::model::{Batch, Kind, Label, Process, SqlTable};

pub(super) struct Timeline<'a> {
    db: &'a Connection,
    global: GlobalPid,
    nvtx: NvtxRows<'a>,
}

impl<'a> Timeline<'a> {
    pub fn begin(db: &'a Connection, process: &'a Process, global: GlobalPid) -> Result<Self> {
        Ok(Self { db, global, nvtx: NvtxRows::begin(db, process, global)? })
    }

    pub fn insert(&mut self, batch: &Batch) -> Result<()> {
        let (db, global) = (self.db, self.global);
        calls::insert(db, global, batch)?;
        let has_other_domain =
            |label: &Label| label.kind.is_gl_span() || label.kind.info().table == SqlTable::GpuCounters;
        let nvtx_domains = batch.labels.iter().map(|label| if has_other_domain(label) { "" } else { &label.domain });
        let text_id = |label: &Label| label.is_registered.then(|| string_id(db, &label.name)).transpose();
        let text_ids: Vec<_> = batch.labels.iter().map(text_id).collect::<Result<_>>()?;
        let domains: Vec<_> = nvtx_domains.map(|name| self.nvtx.domain_id(name)).collect::<Result<_>>()?;
        for event in &batch.events {
            let (label, domain) = (batch.label(event), domains[event.label as usize]);
            let (start, thread) = (event.start as i64, global.thread(event.tid));
            match label.kind.info().table {
                SqlTable::Nvtx => self.nvtx.insert(event, label, domain, text_ids[event.label as usize])?,
                SqlTable::Counters => {
                    let row = (start, thread, domain, &label.name, event.value.map(number), event.fields.as_deref());
                    db.prepare_cached("INSERT INTO FORKLINE_COUNTERS VALUES (?, ?, ?, ?, ?, ?)")?.execute(row)?;
                }
                SqlTable::Usage => {
                    let only = |kind| event.value.filter(|_| label.kind == kind).map(number);
                    let row = (start, global.0, only(Kind::CpuUsage), only(Kind::Rss), only(Kind::Pss));
                    db.prepare_cached("INSERT INTO FORKLINE_USAGE VALUES (?, ?, ?, ?, ?)")?.execute(row)?;
                }
                SqlTable::GpuCounters => {
                    let process = (label.kind == Kind::GpuMemory).then_some(global.0);
                    let row = (start, process, &label.domain, &label.name, event.value.map(number));
                    db.prepare_cached("INSERT INTO FORKLINE_GPU_COUNTERS VALUES (?, ?, ?, ?, ?)")?.execute(row)?;
                }
                SqlTable::Stalls => {
                    let row = (start, event.end as i64, thread);
                    db.prepare_cached("INSERT INTO FORKLINE_STALLS VALUES (?, ?, ?)")?.execute(row)?;
                }
                SqlTable::GlFrames | SqlTable::GlGroups => opengl::insert(db, thread, label, event)?,
                SqlTable::SampledFrames(table) => sampled_frames::insert(db, table, thread, label, event)?,
                // These are inserted a batch at a time: calls above, and CUDA's events by `CudaRows`.
                SqlTable::Calls { .. } | SqlTable::Cupti => {}
                SqlTable::None => {}
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        self.nvtx.finish()
    }
}
