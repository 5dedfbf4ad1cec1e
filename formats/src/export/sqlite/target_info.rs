//! The tables in which scripts for Nsight Systems look up the session, the hosts and the GPUs.

use std::collections::BTreeMap;

use itertools::Itertools;
use rusqlite::types::Value as Sql;
use rusqlite::{Connection, Result, params_from_iter};

use super::cuda::device_ids;
use crate::analysis::Selection;
use crate::file::Recording;
use crate::model::cuda::Device;

/// A recording does not know how a graph was built. With none, the table is rightly empty, and otherwise absent.
const CREATE_GRAPH_NODES: &str = "CREATE TABLE CUDA_GRAPH_NODE_EVENTS (start INTEGER, end INTEGER, eventClass INTEGER,
    globalTid INTEGER, nameId INTEGER, graphNodeId INTEGER, originalGraphNodeId INTEGER)";
const HAS_GRAPH: &str = "SELECT EXISTS (SELECT 1 FROM CUPTI_ACTIVITY_KIND_KERNEL WHERE graphNodeId NOT NULL
    UNION ALL SELECT 1 FROM CUPTI_ACTIVITY_KIND_MEMCPY WHERE graphNodeId NOT NULL
    UNION ALL SELECT 1 FROM CUPTI_ACTIVITY_KIND_MEMSET WHERE graphNodeId NOT NULL)";

/// Call it once the events are in.
pub(super) fn insert(db: &Connection, recording: &Recording, selection: &Selection) -> Result<()> {
    db.execute_batch(include_str!("target_info.sql"))?;
    let (start, stop) = (*selection.window().start() as i64, recording.end().min(*selection.window().end()) as i64);
    db.execute("INSERT INTO ANALYSIS_DETAILS VALUES (0, ?2 - ?1, ?1, ?2)", (start, stop))?;
    db.execute(
        "INSERT INTO TARGET_INFO_SESSION_START_TIME
         VALUES (?1, strftime('%Y-%m-%dT%H:%M:%S', ?1 / 1000000000, 'unixepoch'), NULL, nullif(?2, 0))",
        [recording.session().start_realtime_ns, recording.session().start_monotonic_ns].map(|ns| ns as i64),
    )?;
    for (id, host) in (0_i64..).zip(recording.hosts()) {
        db.execute("INSERT INTO TARGET_INFO_SYSTEM_ENV VALUES (?, 'Hostname', ?)", (id, host))?;
        let process = recording.tree().iter().find(|process| recording.host_of(process) == host);
        if let Some(cpus) = process.and_then(|process| recording.session_of(process).host_cpus) {
            db.execute("INSERT INTO TARGET_INFO_SYSTEM_ENV VALUES (?, 'CpuCores', ?)", (id, cpus))?;
        }
    }
    if !db.query_row(HAS_GRAPH, [], |row| row.get(0))? {
        db.execute_batch(CREATE_GRAPH_NODES)?;
    }
    insert_gpus(db, recording, selection)
}

/// Scripts join on the id alone, so there must be one row for each.
fn insert_gpus(db: &Connection, recording: &Recording, selection: &Selection) -> Result<()> {
    let mut by_id = BTreeMap::<i64, Vec<Vec<Sql>>>::new();
    for devices in selection.processes(recording).filter_map(|process| Some(&process.cuda.as_ref()?.devices)) {
        for (id, device) in device_ids(devices).into_iter().zip(devices) {
            by_id.entry(id).or_default().push(columns(device));
        }
    }
    for (id, rows) in by_id {
        let agreed =
            |column: usize| rows.iter().map(|row| &row[column]).all_equal_value().cloned().unwrap_or(Sql::Null);
        let row = [Sql::Integer(id)].into_iter().chain((0..rows[0].len()).map(agreed));
        db.execute("INSERT INTO TARGET_INFO_GPU VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", params_from_iter(row))?;
    }
    Ok(())
}

fn columns(device: &Device) -> Vec<Sql> {
    let texts = [&device.name, device.uuid.trim_start_matches("GPU-")];
    let texts = texts.map(|text| Some(text.to_owned()).filter(|text| !text.is_empty()).into());
    let numbers = device.hardware.map_or([const { Sql::Null }; 7], |it| {
        let [l2_cache, clock_khz, count, major, minor] =
            [it.l2_cache, it.clock_khz, it.multiprocessors, it.capability[0], it.capability[1]].map(u64::from);
        [it.memory, it.bandwidth_kb.saturating_mul(1000), l2_cache, clock_khz * 1000, count, major, minor]
            .map(|number| i64::try_from(number).ok().into())
    });
    texts.into_iter().chain(numbers).collect()
}
