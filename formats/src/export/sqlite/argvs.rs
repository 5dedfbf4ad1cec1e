//! Stores each command line once, and each part that several have.

use rusqlite::{Connection, Result};
use rustc_hash::FxHashMap;

use crate::model::Arguments;

/// The ids that have been given out.
#[derive(Default)]
pub(super) struct Argvs<'a> {
    whole: FxHashMap<&'a Arguments, i64>,
    parts: FxHashMap<&'a str, i64>,
}

impl<'a> Argvs<'a> {
    /// 0 stands for no arguments.
    pub fn id(&mut self, db: &Connection, argv: Option<&'a Arguments>) -> Result<i64> {
        let Some(argv) = argv else { return Ok(0) };
        if let Some(&id) = self.whole.get(argv) {
            return Ok(id);
        }
        let id = self.whole.len() as i64 + 1;
        self.whole.insert(argv, id);
        for (position, block) in (0_i64..).zip(argv.blocks()) {
            let unused = self.parts.len() as i64;
            let part_id = *self.parts.entry(block).or_insert(unused);
            if part_id == unused {
                let array = serde_json::Value::from_iter(Arguments::words_of(block)).to_string();
                let row = (part_id, &array[1..array.len() - 1]);
                db.prepare_cached("INSERT INTO FORKLINE_ARGV_PARTS VALUES (?, ?)")?.execute(row)?;
            }
            db.prepare_cached("INSERT INTO FORKLINE_ARGVS VALUES (?, ?, ?)")?.execute((id, position, part_id))?;
        }
        Ok(id)
    }
}
