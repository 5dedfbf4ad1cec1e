//! The small numbers in the CUPTI tables, and the tables that name them.

use rusqlite::{Connection, Result};

use crate::model::Kind;
use crate::model::cuda::{COPY_KINDS, MEMORY_KINDS, SYNC_KINDS};

/// Each list is in CUPTI's order, as the labels are.
const COPY_NAMES: [&str; COPY_KINDS.len()] =
    ["UNKNOWN", "HTOD", "DTOH", "HTOA", "ATOH", "ATOA", "ATOD", "DTOA", "DTOD", "HTOH", "PTOP"];
const MEMORY_NAMES: [&str; MEMORY_KINDS.len()] =
    ["UNKNOWN", "PAGEABLE", "PINNED", "DEVICE", "ARRAY", "MANAGED", "DEVICE_STATIC", "MANAGED_STATIC"];
const SYNC_NAMES: [&str; SYNC_KINDS.len()] =
    ["UNKNOWN", "EVENT_SYNCHRONIZE", "STREAM_WAIT_EVENT", "STREAM_SYNCHRONIZE", "CONTEXT_SYNCHRONIZE"];

pub(super) fn insert(db: &Connection) -> Result<()> {
    let fill = |table: &str, prefix: &str, names: &[&str], labels: &[&str], id: fn(u8) -> u8| {
        let mut insert = db.prepare(&format!("INSERT INTO {table} VALUES (?, ?, ?)"))?;
        for ((number, name), label) in (0..).zip(names).zip(labels) {
            insert.execute((id(number), format!("{prefix}_{name}"), label))?;
        }
        Ok(())
    };
    let calls = ["CUDA runtime", "CUDA driver"];
    fill("ENUM_NSYS_EVENT_CLASS", "TRACE_PROCESS_EVENT_CUDA", &["RUNTIME", "DRIVER"], &calls, |class| class)?;
    fill("ENUM_CUDA_MEMCPY_OPER", "CUDA_MEMCPY_KIND", &COPY_NAMES, &COPY_KINDS, copy_kind)?;
    fill("ENUM_CUDA_MEM_KIND", "CUDA_MEMOPR_MEMORY_KIND", &MEMORY_NAMES, &MEMORY_KINDS, memory_kind)?;
    fill("ENUM_CUPTI_SYNC_TYPE", "CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE", &SYNC_NAMES, &SYNC_KINDS, sync_type)
}

pub(super) fn event_class(call: Kind) -> u8 {
    u8::from(call == Kind::CudaDriver)
}

pub(super) fn copy_kind(number: u8) -> u8 {
    known(&COPY_KINDS, number)
}

/// Scripts expect pageable memory to be 0 and unknown to be last, where CUPTI has unknown first.
pub(super) fn memory_kind(number: u8) -> u8 {
    known(&MEMORY_KINDS, number).checked_sub(1).unwrap_or(MEMORY_KINDS.len() as u8 - 1)
}

pub(super) fn sync_type(number: u8) -> u8 {
    known(&SYNC_KINDS, number)
}

/// A number from a later CUPTI becomes unknown, so that a join keeps its row.
fn known(kinds: &[&str], number: u8) -> u8 {
    if usize::from(number) < kinds.len() { number } else { 0 }
}
