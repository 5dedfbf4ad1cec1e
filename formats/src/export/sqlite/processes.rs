//! The rows that describe a process, its execs and its threads.

use rusqlite::{Connection, Result, params};

use super::argvs::Argvs;
use super::ids::{GlobalPid, string_id};
use crate::file::Recording;
use crate::model::{Process, Program, Status, Thread};

pub(super) fn insert_hosts(db: &Connection, recording: &Recording) -> Result<()> {
    let mut insert = db.prepare("INSERT INTO FORKLINE_HOSTS VALUES (?, ?)")?;
    for row in (0_i64..).zip(recording.hosts()) {
        insert.execute(row)?;
    }
    Ok(())
}

pub(super) fn insert<'a>(
    db: &Connection,
    recording: &Recording,
    process: &'a Process,
    global: GlobalPid,
    argvs: &mut Argvs<'a>,
) -> Result<()> {
    let (birth, status) = (&process.birth, process.end.map(|end| end.status));
    let exit_code = if let Some(Status::Exited(code)) = status { Some(code) } else { None };
    let signal = if let Some(Status::Signaled(signal)) = status { Some(signal) } else { None };
    let name = process.program().map_or("?", Program::invoked_name);
    db.prepare_cached("INSERT INTO PROCESSES VALUES (?, ?, ?)")?.execute((global.0, birth.pid, name))?;
    let sql = "INSERT INTO FORKLINE_PROCESS_ROWS VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
    db.prepare_cached(sql)?.execute(params![
        process.id.0,
        recording.tree().parent(process).map(|parent| parent.id.0),
        birth.host,
        birth.pid,
        birth.ppid,
        global.0,
        recording.label_of(process),
        argvs.id(db, process.program().map(|program| &program.argv))?,
        process.program().map(|program| &program.executable),
        process.images.last().map_or(&birth.cwd, |image| &image.cwd),
        process.title,
        recording.rank_of(process),
        birth.time as i64,
        process.end.map(|end| end.time as i64),
        exit_code,
        signal,
        process.events as i64,
        i64::try_from(process.losses.lost()).unwrap_or(i64::MAX),
        process.snapshot.cpu_ns.map(|ns| ns as i64),
        process.snapshot.peak_rss_bytes.map(|bytes| bytes as i64),
    ])?;
    for image in process.execs() {
        let (argv, cpu) = (argvs.id(db, Some(&image.program.argv))?, image.used_before.map(|used| used.cpu_ns as i64));
        let row = (process.id.0, image.time as i64, argv, &image.program.executable, &image.cwd, cpu);
        db.prepare_cached("INSERT INTO FORKLINE_EXEC_ROWS VALUES (?, ?, ?, ?, ?, ?)")?.execute(row)?;
    }
    insert_threads(db, recording, process, global)
}

fn insert_threads(db: &Connection, recording: &Recording, process: &Process, global: GlobalPid) -> Result<()> {
    let mut named = rustc_hash::FxHashSet::default();
    for thread @ &Thread { tid, start, end, .. } in process.threads.iter().rev() {
        let (cpu, queued) = thread.times.map(|times| (times.cpu_ns, times.queued_ns)).unzip();
        let [end, cpu, queued, blocked] = [end, cpu, queued, recording.blocked_ns(process, thread)]
            .map(|ns| ns.map(|ns| i64::try_from(ns).unwrap_or(i64::MAX)));
        let row = (
            process.id.0,
            tid,
            global.thread(tid),
            process.thread_name(thread),
            start as i64,
            end,
            cpu,
            queued,
            blocked,
        );
        db.prepare_cached("INSERT INTO FORKLINE_THREADS VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")?.execute(row)?;
        // Only the latest holder of a tid names it, or a join would double its events.
        if !process.thread_name(thread).is_empty() && named.insert(tid) {
            let row = (string_id(db, process.thread_name(thread))?, thread.given_name.is_some(), global.thread(tid));
            db.prepare_cached("INSERT INTO ThreadNames VALUES (?, ?, ?)")?.execute(row)?;
        }
    }
    Ok(())
}
