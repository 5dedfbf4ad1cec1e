//! The rows for samples, and for the stacks and frames that all processes share.

use rusqlite::Connection;

use super::ids::GlobalPid;
use crate::analysis::Selection;
use crate::export::Error;
use crate::file::Recording;
use crate::model::{Language, Measure, Process, StackId, StackTable};

pub(super) fn insert_samples(
    db: &Connection,
    recording: &Recording,
    selection: &Selection,
    process: &Process,
    global: GlobalPid,
    table: &mut StackTable,
) -> Result<(), Error> {
    let mut insert_wall = db.prepare_cached("INSERT INTO FORKLINE_WALL_SAMPLES VALUES (?, ?, ?, ?, ?)")?;
    let mut insert_cpu = db.prepare_cached("INSERT INTO FORKLINE_CPU_SAMPLES VALUES (?, ?, ?, ?)")?;
    recording.read_samples(process, table, |_, span| {
        let (start, end, thread) = (span.start as i64, span.end as i64, global.thread(span.tid));
        match span.measure {
            Measure::Wall(state) if selection.overlaps(span.start, span.end) => {
                insert_wall.execute((start, end, thread, state.name(), stack_id(span.stack)))?;
            }
            Measure::Cpu(ns) if selection.window().contains(&span.end) => {
                insert_cpu.execute((end, thread, ns as i64, stack_id(span.stack)))?;
            }
            _ => {}
        }
        Ok(())
    })
}

pub(super) fn insert_stacks(db: &Connection, table: &StackTable) -> rusqlite::Result<()> {
    let mut insert = db.prepare("INSERT INTO FORKLINE_FRAMES VALUES (?, ?, ?, ?, ?, ?, ?)")?;
    for (id, frame) in (1_u32..).zip(table.frames()) {
        let language = if frame.language == Language::Python { "python" } else { "native" };
        let [module, file] = [&frame.module, &frame.file].map(|name| Some(name).filter(|name| !name.is_empty()));
        let [first_line, line] = [frame.first_line, frame.line].map(|line| Some(line).filter(|&line| line != 0));
        insert.execute((id, language, &frame.function, module, file, first_line, line))?;
    }
    let mut insert = db.prepare("INSERT INTO FORKLINE_STACKS VALUES (?, ?, ?, ?)")?;
    for (id, (callers, frame)) in (1_u32..).zip(table.stacks()) {
        insert.execute((id, stack_id(callers), frame.0 + 1, table.depth(callers) as u32))?;
    }
    Ok(())
}

fn stack_id(stack: StackId) -> Option<u32> {
    (stack != StackId::EMPTY).then_some(stack.0)
}
