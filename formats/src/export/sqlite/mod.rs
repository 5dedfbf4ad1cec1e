//! A SQLite database with the tables that scripts for Nsight Systems expect, and forkline's own beside them.

mod argvs;
mod calls;
mod cuda;
mod cuda_enums;
mod failed_execs;
mod ids;
mod nvtx;
mod opengl;
mod processes;
mod sampled_frames;
mod samples;
mod target_info;
mod timeline;

use std::path::Path;

use rusqlite::{Connection, OpenFlags};

use self::argvs::Argvs;
use self::cuda::CudaRows;
use self::ids::GlobalPid;
use self::timeline::Timeline;
use super::error::Error;
use crate::analysis::{Selection, sample_events};
use crate::file::Recording;
use crate::model::{Kind, StackTable};

/// More than the number of statements, so that none is compiled twice.
const CACHED_STATEMENTS: usize = 64;

/// Writes the selection as a database at `path`, which is an existing, empty file. After an error the file holds
/// nothing of use.
pub fn write(
    recording: &Recording,
    selection: &Selection,
    path: &Path,
    progress: &mut dyn FnMut(u64),
) -> Result<(), Error> {
    // SQLite would take a relative path that starts with `file:` for a URI.
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let db = Connection::open_with_flags(std::path::absolute(path)?, flags)?;
    db.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    // Nobody sees the file until it is whole, so it needs no journal.
    db.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN")?;
    db.execute_batch(include_str!("nsys.sql"))?;
    calls::create_tables(&db)?;
    db.execute_batch(include_str!("forkline.sql"))?;
    db.execute_batch(include_str!("cuda.sql"))?;
    db.execute_batch(include_str!("opengl.sql"))?;
    db.execute_batch(include_str!("failed_execs.sql"))?;
    nvtx::insert_event_types(&db)?;
    cuda_enums::insert(&db)?;
    calls::insert_classes(&db)?;
    processes::insert_hosts(&db, recording)?;
    let global_pids = GlobalPid::of_all(recording.tree());
    let (mut stacks, mut argvs) = (StackTable::default(), Argvs::default());
    for process in selection.processes(recording) {
        let global = global_pids[&process.id];
        processes::insert(&db, recording, process, global, &mut argvs)?;
        failed_execs::insert(&db, process)?;
        let mut timeline = Timeline::begin(&db, process, global)?;
        let cuda = CudaRows::begin(&db, process, global)?;
        recording.read_window(process, selection.window(), |batch| {
            timeline.insert(batch)?;
            cuda.insert(batch)?;
            progress(batch.counted_events());
            Ok::<_, Error>(())
        })?;
        sample_events::read(recording, process, selection.window(), &[Kind::PythonFrame], |batch| {
            timeline.insert(batch).map_err(Error::from)
        })?;
        timeline.finish()?;
        samples::insert_samples(&db, recording, selection, process, global, &mut stacks)?;
    }
    samples::insert_stacks(&db, &stacks)?;
    target_info::insert(&db, recording, selection)?;
    db.execute_batch("COMMIT")?;
    db.close().map_err(|(_, error)| error.into())
}
