//! The rows for sampled stack frames.

use rusqlite::{Connection, Result};

use super::ids::string_id;
use crate::model::{Event, Label, Value};

pub(super) fn insert(db: &Connection, table: &str, thread: i64, label: &Label, event: &Event) -> Result<()> {
    let running = if let Some(Value::U64(ns)) = event.value { ns.min(event.duration()) } else { 0 };
    let (start, end) = (event.start as i64, event.end as i64);
    let row = (start, end, thread, string_id(db, &label.name)?, event.depth, running as i64, event.unfinished);
    db.prepare_cached(&format!("INSERT INTO {table} VALUES (?, ?, ?, ?, ?, ?, ?)"))?.execute(row)?;
    Ok(())
}
