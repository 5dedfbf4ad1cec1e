//! The tables of timed calls. Each kind of call has its own, with the same columns.

use rusqlite::{Connection, Result};

use super::ids::{GlobalPid, string_id};
use crate::model::{Batch, Kind, SqlTable, Value};

/// An `eventClass` is this plus the event's kind, which keeps clear of the two classes for CUDA.
const FIRST_CLASS: u32 = 1000;

const COLUMNS: &str = "    start       INTEGER NOT NULL,
    end         INTEGER NOT NULL,
    eventClass  INTEGER NOT NULL,
    globalTid   INTEGER,
    nameId      INTEGER NOT NULL,
    returnValue INTEGER,
    unfinished  INTEGER NOT NULL  -- 1 if it was never seen to return";

struct CallTable {
    kind: Kind,
    name: &'static str,
    comment: Option<&'static str>,
}

fn tables() -> impl Iterator<Item = CallTable> {
    Kind::ALL.iter().filter_map(|&kind| match kind.info().table {
        SqlTable::Calls { name, comment } => Some(CallTable { kind, name, comment }),
        _ => None,
    })
}

/// Nsight Systems' tables come before forkline's own, as in the rest of the schema.
pub(super) fn create_tables(db: &Connection) -> Result<()> {
    let mut tables = Vec::from_iter(tables());
    tables.sort_by_key(|table| table.name.starts_with("FORKLINE_"));
    for CallTable { name, comment, .. } in tables {
        let comment = comment.map(|comment| format!(" -- {comment}")).unwrap_or_default();
        db.execute_batch(&format!("CREATE TABLE {name} ({comment}\n{COLUMNS}\n)"))?;
    }
    Ok(())
}

pub(super) fn insert_classes(db: &Connection) -> Result<()> {
    let mut insert = db.prepare("INSERT INTO ENUM_NSYS_EVENT_CLASS VALUES (?, ?, ?)")?;
    for CallTable { kind, name, .. } in tables() {
        insert.execute((FIRST_CLASS + kind as u32, name, kind.info().row.name()))?;
    }
    Ok(())
}

/// Inserts all the calls in `batch`, one table after another.
pub(super) fn insert(db: &Connection, global: GlobalPid, batch: &Batch) -> Result<()> {
    let mut names = vec![None; batch.labels.len()];
    for CallTable { kind, name: table, .. } in tables() {
        if !batch.labels.iter().any(|label| label.kind == kind) {
            continue;
        }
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
