//! The rows for programs that could not be started.

use rusqlite::{Connection, Result, params};

use crate::model::Process;

pub(super) fn insert(db: &Connection, process: &Process) -> Result<()> {
    for failure in &process.failed_execs {
        let [time, count, omitted] =
            [failure.time, failure.count(), failure.omitted].map(|number| i64::try_from(number).unwrap_or(i64::MAX));
        let cause = serde_json::to_value(failure.cause).unwrap_or_default();
        db.prepare_cached("INSERT INTO FORKLINE_FAILED_EXECS VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?.execute(
            params![
                process.id.0,
                time,
                failure.path,
                failure.errno,
                cause.as_str(),
                failure.reason(),
                failure.file,
                failure.detail,
                count,
                omitted,
            ],
        )?;
    }
    Ok(())
}
