//! A recording, as its SQLite export and `explain --json` show it.

use std::path::Path;

use rusqlite::Connection;
use rusqlite::types::{FromSql, ValueRef};
use serde_json::Value;

pub struct Recorded {
    database: Connection,
    /// The `processes` of `explain --json`.
    pub processes: Vec<Value>,
}

impl Recorded {
    /// Adds the view `ranges(name, pid, tid, start, end, unfinished)`.
    pub(super) fn new(sqlite: &Path, explanation: &str) -> Self {
        let database = Connection::open(sqlite).unwrap();
        let view = "CREATE TEMP VIEW ranges AS
                    SELECT text AS name, globalTid >> 24 & 0xffffff AS pid, globalTid & 0xffffff AS tid, start, end,
                           rowid IN FORKLINE_UNFINISHED AS unfinished
                    FROM NVTX_EVENTS WHERE eventType IN (59, 60)";
        database.execute(view, []).unwrap();
        let Value::Array(processes) = serde_json::from_str::<Value>(explanation).unwrap()["processes"].take() else {
            panic!("no processes in {explanation}");
        };
        Self { database, processes }
    }

    #[track_caller]
    pub fn one<T: FromSql>(&self, sql: &str) -> T {
        self.database.query_row(sql, [], |row| row.get(0)).unwrap()
    }

    /// Each row as its columns joined by `|`, with null as nothing.
    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<String> {
        let show = |value: ValueRef| match value {
            ValueRef::Null => String::new(),
            ValueRef::Integer(number) => number.to_string(),
            ValueRef::Real(number) => number.to_string(),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        };
        let mut statement = self.database.prepare(sql).unwrap();
        let columns = 0..statement.column_count();
        let rows = statement
            .query_map([], |row| Ok(Vec::from_iter(columns.clone().map(|at| show(row.get_ref_unwrap(at)))).join("|")));
        rows.unwrap().map(Result::unwrap).collect()
    }

    /// `name|ranges|processes that have them`, by name.
    pub fn counts(&self) -> Vec<String> {
        self.rows("SELECT name, count(*), count(DISTINCT pid) FROM ranges GROUP BY name ORDER BY name")
    }

    pub fn lost(&self) -> u64 {
        self.processes.iter().map(|process| process["lost"].as_u64().unwrap()).sum()
    }

    /// The message of the only finding with this code.
    #[track_caller]
    pub fn finding(&self, code: &str) -> &str {
        let [message] = self.findings(code)[..] else { panic!("not one {code} in {:#?}", self.processes) };
        message
    }

    /// The message of each finding with this code, in any process.
    pub fn findings(&self, code: &str) -> Vec<&str> {
        let all = self.processes.iter().flat_map(|process| process["findings"].as_array().unwrap());
        all.filter(|finding| finding["code"] == code).map(|finding| finding["message"].as_str().unwrap()).collect()
    }
}
