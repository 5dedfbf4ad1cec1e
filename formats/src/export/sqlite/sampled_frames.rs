//! The rows for sampled Python frames.

use rusqlite::{Connection, Result};

use super::ids::{GlobalPid, string_id};
use crate::{Event, Label, Value};

pub(super) fn insert(db: &Connection, global: GlobalPid, event: &Event, label: &Label) -> Result<()> {
    let running = if let Some(Value::U64(ns)) = event.value { ns.min(event.duration()) } else { 0 };
    let (start, end, thread) = (event.start as i64, event.end as i64, global.thread(event.tid));
    let row = (start, end, thread, string_id(db, &label.name)?, event.depth, running as i64, event.unfinished);
    db.prepare_cached("INSERT INTO FORKLINE_PYTHON_FRAMES VALUES (?, ?, ?, ?, ?, ?, ?)")?.execute(row).map(drop)
}
