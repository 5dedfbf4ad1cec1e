//! The rows for OpenGL frames and debug groups.

use rusqlite::{Connection, Result};

use super::ids::string_id;
use crate::model::{Event, Kind, Label, SqlTable, Value};

pub(super) fn insert(db: &Connection, thread: i64, label: &Label, event: &Event) -> Result<()> {
    let (start, end, context) = (event.start as i64, event.end as i64, label.gl_context());
    let on_gpu = matches!(label.kind, Kind::GlGpuFrame | Kind::GlGpuGroup);
    let number = if let Some(Value::U64(number)) = event.value { Some(number as i64) } else { None };
    if label.kind.info().table == SqlTable::GlFrames {
        let row = (start, end, thread, context, on_gpu, number);
        db.prepare_cached("INSERT INTO FORKLINE_GL_FRAMES VALUES (?, ?, ?, ?, ?, ?)")?.execute(row)?;
    } else {
        let name = string_id(db, &label.name)?;
        let row = (start, end, thread, context, on_gpu, number, name, event.depth, event.unfinished);
        db.prepare_cached("INSERT INTO FORKLINE_GL_GROUPS VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")?.execute(row)?;
    }
    Ok(())
}
