//! The numbers that stand for processes, threads and strings.

use rusqlite::{Connection, OptionalExtension, Result};
use rustc_hash::FxHashMap;

use crate::model::{ProcessId, Tree};

/// A pid and a tid have 24 bits each, as in Nsight Systems. Linux has none above 2²².
const ID_MASK: u32 = (1 << 24) - 1;

#[derive(Clone, Copy)]
pub(super) struct GlobalPid(pub i64);

impl GlobalPid {
    /// Gives each process a `globalPid`. Bits 48 and up number the pairs of a host and a generation of a reused pid, in
    /// order of appearance. The whole tree is numbered, so that a selection does not change any id.
    pub fn of_all(tree: &Tree) -> FxHashMap<ProcessId, Self> {
        let (mut generations, mut spaces) = (FxHashMap::default(), FxHashMap::default());
        let mut number = |host: u16, pid: u32| {
            let generation = *generations.entry((host, pid)).and_modify(|generation| *generation += 1).or_insert(0_u32);
            let unused = spaces.len() as i64;
            Self(*spaces.entry((host, generation)).or_insert(unused) << 48 | i64::from(pid) << 24)
        };
        tree.iter().map(|process| (process.id, number(process.birth.host, process.pid() & ID_MASK))).collect()
    }

    pub fn thread(self, tid: u32) -> i64 {
        self.0 | i64::from(tid & ID_MASK)
    }
}

/// The id of `value` in `StringIds`, from 1. The table's own index finds it, so ids take no memory here.
pub(super) fn string_id(db: &Connection, value: &str) -> Result<i64> {
    let mut find = db.prepare_cached("SELECT id FROM StringIds WHERE value = ?")?;
    match find.query_row([value], |row| row.get(0)).optional()? {
        Some(id) => Ok(id),
        None => db.prepare_cached("INSERT INTO StringIds (value) VALUES (?)")?.insert([value]),
    }
}
