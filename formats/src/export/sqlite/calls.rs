//! The rows for timed calls: blocking ones, hooked ones and OpenGL's.

use rusqlite::{Connection, Result};

use super::ids::{GlobalPid, string_id};
use crate::{Batch, Kind, Value};

const TABLES: [(Kind, &str); 3] =
    [(Kind::BlockingCall, "OSRT_API"), (Kind::HookedCall, "FORKLINE_CALLS"), (Kind::GlCall, "OPENGL_API")];

/// An `eventClass` is this plus the event's kind, which keeps clear of the two for CUDA.
const FIRST_CLASS: u32 = 1000;

pub(super) fn insert_classes(db: &Connection) -> Result<()> {
    let mut insert = db.prepare("INSERT INTO ENUM_NSYS_EVENT_CLASS VALUES (?, ?, ?)")?;
    let row = |(kind, table): (Kind, &str)| (FIRST_CLASS + kind as u32, table.to_owned(), kind.row().map(|row| row.0));
    TABLES.into_iter().try_for_each(|it| insert.execute(row(it)).map(drop))
}

pub(super) fn insert(db: &Connection, global: GlobalPid, batch: &Batch) -> Result<()> {
    let mut names = vec![None; batch.labels.len()];
    for (kind, table) in TABLES.into_iter().filter(|(kind, _)| batch.labels.iter().any(|label| label.kind == *kind)) {
        let class = FIRST_CLASS + kind as u32;
        let mut insert = db.prepare_cached(&format!("INSERT INTO {table} VALUES (?, ?, ?, ?, ?, ?, ?)"))?;
        for event in batch.events.iter().filter(|event| batch.label(event).kind == kind) {
            let name = match &mut names[event.label as usize] {
                Some(id) => *id,
                unknown => *unknown.insert(string_id(db, &batch.label(event).name)?),
            };
            let result = if let Some(Value::I64(result)) = event.value { Some(result) } else { None };
            let (start, end) = (event.start as i64, event.end as i64);
            insert.execute((start, end, class, global.thread(event.tid), name, result, event.unfinished))?;
        }
    }
    Ok(())
}
