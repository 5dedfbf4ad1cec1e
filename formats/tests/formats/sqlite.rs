//! The SQLite export, as users' queries see it.

use forkline_formats::{Recording, Selection, export};
use rusqlite::Connection;
use rusqlite::types::Value;
use tempfile::NamedTempFile;

use crate::sample;

pub struct Export {
    db: Connection,
    pub progress: u64,
    _file: NamedTempFile,
}

impl Export {
    fn of(selection: &Selection) -> Self {
        Self::new(&sample::recorder().open(), selection)
    }

    pub fn new(recording: &Recording, selection: &Selection) -> Self {
        let (file, mut progress) = (NamedTempFile::new().unwrap(), 0);
        export::sqlite::write(recording, selection, file.path(), &mut |done| progress += done).unwrap();
        Self { db: Connection::open(file.path()).unwrap(), progress, _file: file }
    }

    fn whole() -> Self {
        Self::of(&Selection::default())
    }

    /// As the `sqlite3` shell prints them.
    pub fn rows(&self, sql: &str) -> Vec<String> {
        let mut statement = self.db.prepare(sql).unwrap();
        let columns = 0..statement.column_count();
        let cell = |value| match value {
            Value::Integer(number) => number.to_string(),
            Value::Real(number) => number.to_string(),
            Value::Text(text) => text,
            Value::Null | Value::Blob(_) => String::new(),
        };
        let rows =
            statement.query_map([], |row| Ok(Vec::from_iter(columns.clone().map(|at| cell(row.get_unwrap(at))))));
        rows.unwrap().map(|cells| cells.unwrap().join("|")).collect()
    }
}

#[test]
fn ranges_find_their_domain_within_their_process() {
    let rows = Export::whole().rows(
        "SELECT e.eventType, coalesce(d.text, '') || ':' || coalesce(e.text, s.value), e.start, e.end,
                e.globalTid >> 24 & 0xffffff, e.globalTid & 0xffffff, e.rowid IN FORKLINE_UNFINISHED
         FROM NVTX_EVENTS e LEFT JOIN StringIds s ON s.id = e.textId
         LEFT JOIN NVTX_EVENTS d ON d.eventType = 75 AND d.domainId = e.domainId
                                AND d.globalTid >> 24 = e.globalTid >> 24
         WHERE e.eventType IN (59, 60) ORDER BY e.start",
    );
    let expected = [
        "59|:step|100|700|100|100|0",
        "59|:reduce|110|130|100|100|0",
        "59|io:read|120|140|100|100|0",
        "60|:request a|180|200|100|100|0",
        "60|:request b|190|240|100|100|0",
        "60|:request c|210|1000|100|100|1",
        "59|io:work|310|400|200|200|1",
        "59|io:doomed|320|400|200|200|1",
    ];
    assert_eq!(rows, expected);
}

#[test]
fn attributes_have_their_columns() {
    let export = Export::whole();
    let styled = "SELECT category, printf('%x', color), int64Value, uint64Value FROM NVTX_EVENTS WHERE text = 'read'";
    assert_eq!(export.rows(styled), ["2|ff0080ff|-7|"]);
    assert_eq!(export.rows("SELECT jsonText ->> '$.shape[1]' FROM NVTX_EVENTS WHERE text = 'reduce'"), ["8"]);
    let started = "SELECT rangeId, endGlobalTid & 0xffffff FROM NVTX_EVENTS WHERE eventType = 60 ORDER BY 1";
    assert_eq!(export.rows(started), ["1|100", "2|101", "3|"]);
    assert_eq!(export.rows("SELECT DISTINCT end FROM NVTX_EVENTS WHERE eventType NOT IN (59, 60)"), [""]);
}

#[test]
fn categories_threads_and_domains_are_named() {
    let export = Export::whole();
    let rows = export.rows(
        "SELECT name, start, text, category, globalTid & 0xffffff FROM NVTX_EVENTS JOIN ENUM_NSYS_EVENT_TYPE
         ON id = eventType WHERE id NOT IN (34, 59, 60) AND globalTid >> 24 = 100 ORDER BY id, start",
    );
    let expected = [
        "NvtxCategory|0|disk|2|100",
        "NvtxThread|20|loader||101",
        "NvtxDomainCreate|0|forkline||100",
        "NvtxDomainCreate|90|io||100",
        "NvtxDomainDestroy|710|||100",
    ];
    assert_eq!(rows, expected);
    let threads = "SELECT value FROM ThreadNames JOIN StringIds ON id = nameId WHERE globalTid >> 24 = 100 ORDER BY 1";
    assert_eq!(export.rows(threads), ["loader", "python"]);
}

#[test]
fn processes_that_share_a_pid_keep_their_own_events() {
    let rows = Export::whole().rows(
        "SELECT globalPid >> 48, name, text FROM NVTX_EVENTS JOIN PROCESSES ON globalPid = globalTid >> 24 << 24
         WHERE eventType = 34 AND pid = 200 ORDER BY start",
    );
    let hostile = format!("2|remote|{}", sample::HOSTILE_NAME);
    assert_eq!(rows, ["2|remote|early", "0|python|first", "1|gzip|second", &hostile]);
}

#[test]
fn own_tables_hold_the_tree_counters_and_stalls() {
    let export = Export::whole();
    let processes = export.rows(
        "SELECT id, parentId, host, pid, ppid, argv, executable, cwd, title, rank, start, end, exitCode, signal,
                events, lost FROM FORKLINE_PROCESSES",
    );
    let expected = [
        r#"0||0|100|0|["python","app.py"]|/bin/python|/job|||0|1000|0||10|0"#,
        r#"1|0|0|200|100|["python","app.py"]|/bin/python|/job|worker|3|300|400||9|3|1200"#,
        r#"2|0|0|200|100|["gzip","out"]|/bin/gzip|/job|||500|600|1||1|0"#,
        r#"3||1|200|0|["remote"]|/bin/remote|/job|||5||||2|0"#,
    ];
    assert_eq!(processes, expected);
    let execs = export.rows("SELECT processId, start, argv ->> 0 FROM FORKLINE_EXECS");
    assert_eq!(execs, ["0|1|sh", "0|10|python", "2|510|gzip", "3|5|remote"]);
    assert_eq!(export.rows("SELECT name, start, end FROM FORKLINE_THREADS WHERE tid = 101"), ["loader|20|1000"]);
    let counters = export.rows("SELECT start, name, value, jsonText ->> 'op' FROM FORKLINE_COUNTERS");
    assert_eq!(counters, ["220|loss|0.5|", "230|queue||sum"]);
    assert_eq!(export.rows("SELECT start, end FROM FORKLINE_STALLS"), ["150|160"]);
    assert_eq!(export.progress, sample::EVENTS);
}

#[test]
fn queries_on_other_hook_families_run() {
    let cupti =
        ["RUNTIME", "KERNEL", "MEMCPY", "MEMSET", "SYNCHRONIZATION"].map(|kind| format!("CUPTI_ACTIVITY_KIND_{kind}"));
    let export = Export::whole();
    for table in cupti.iter().map(String::as_str).chain(["OSRT_API", "OPENGL_API"]) {
        assert_eq!(export.rows(&format!("SELECT count(end - start) FROM {table}")), ["0"]);
    }
}

#[test]
fn a_selection_keeps_ids_and_whole_ranges() {
    let export = Export::of(&Selection { pids: vec![200], from: Some(450), to: Some(800), ..Selection::default() });
    assert_eq!(export.rows("SELECT globalPid >> 48, name FROM PROCESSES"), ["1|gzip", "2|remote"]);
    assert_eq!(export.rows("SELECT text FROM NVTX_EVENTS WHERE eventType = 34"), ["second"]);
    let export = Export::of(&Selection { from: Some(135), to: Some(145), ..Selection::default() });
    let ranges = export.rows("SELECT text, start, end FROM NVTX_EVENTS WHERE end NOT NULL");
    assert_eq!(ranges, ["read|120|140", "step|100|700"]);
}
