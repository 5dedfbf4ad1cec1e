//! The rows of `NVTX_EVENTS`: ranges and marks, and the names of domains, categories and threads.

use std::collections::BTreeMap;

use rusqlite::types::Value as Sql;
use rusqlite::{CachedStatement, Connection, Result};

use super::ids::{GlobalPid, string_id};
use crate::model::{Event, Kind, Label, Process, Shape, Time, Value};

#[derive(Clone, Copy)]
enum EventType {
    Category = 33,
    Mark = 34,
    Thread = 39,
    PushPop = 59,
    StartEnd = 60,
    DomainCreate = 75,
    DomainDestroy = 76,
}

pub(super) fn insert_event_types(db: &Connection) -> Result<()> {
    let types = [
        (EventType::Category, "NvtxCategory", "NVTX category"),
        (EventType::Mark, "NvtxMark", "NVTX mark"),
        (EventType::Thread, "NvtxThread", "NVTX thread name"),
        (EventType::PushPop, "NvtxPushPopRange", "NVTX push/pop range"),
        (EventType::StartEnd, "NvtxStartEndRange", "NVTX start/end range"),
        (EventType::DomainCreate, "NvtxDomainCreate", "NVTX domain creation"),
        (EventType::DomainDestroy, "NvtxDomainDestroy", "NVTX domain destruction"),
    ];
    let mut insert = db.prepare("INSERT INTO ENUM_NSYS_EVENT_TYPE VALUES (?, ?, ?)")?;
    for (id, name, label) in types {
        insert.execute((id as i64, name, label))?;
    }
    Ok(())
}

/// Most events need only these columns, and binding takes much of an insert's time.
const INSERT_PLAIN: &str = "INSERT INTO NVTX_EVENTS (start, end, eventType, category, color, text, globalTid, domainId,
    textId) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)";
const INSERT_FULL: &str = "INSERT INTO NVTX_EVENTS (start, end, eventType, category, color, text, globalTid, domainId,
    textId, rangeId, endGlobalTid, jsonText, uint64Value, int64Value, doubleValue, uint32Value, int32Value, floatValue)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";

pub(super) struct NvtxRows<'a> {
    db: &'a Connection,
    process: &'a Process,
    global: GlobalPid,
    plain: CachedStatement<'a>,
    full: CachedStatement<'a>,
    /// Each domain that the process used, with the time and thread of its creation if that was seen.
    domains: BTreeMap<i64, Option<(Time, u32)>>,
}

impl<'a> NvtxRows<'a> {
    pub fn begin(db: &'a Connection, process: &'a Process, global: GlobalPid) -> Result<Self> {
        let (plain, full) = (db.prepare_cached(INSERT_PLAIN)?, db.prepare_cached(INSERT_FULL)?);
        Ok(Self { db, process, global, plain, full, domains: BTreeMap::new() })
    }

    /// `domain` is the [`Self::domain_id`] of the label's domain, and `text_id` the string id of a registered name.
    pub fn insert(&mut self, event: &Event, label: &Label, domain: i64, text_id: Option<i64>) -> Result<()> {
        let (event_type, end) = match label.kind.shape() {
            Shape::Range => (EventType::PushPop, Some(event.end as i64)),
            Shape::AsyncRange => (EventType::StartEnd, Some(event.end as i64)),
            Shape::Instant => (EventType::Mark, None),
            _ => return self.insert_domain_event(event, label.kind, domain),
        };
        let (start, thread) = (event.start as i64, self.global.thread(event.tid));
        let category = Some(label.category).filter(|&category| category != 0);
        let row = (start, end, event_type as i64, category, label.color, &label.name, thread, domain, text_id);
        if event.range.is_none() && event.value.is_none() && event.fields.is_none() {
            self.plain.execute(row)?;
        } else {
            self.insert_full(row, event)?;
        }
        if event.unfinished {
            let rowid = self.db.last_insert_rowid();
            self.db.prepare_cached("INSERT INTO FORKLINE_UNFINISHED VALUES (?)")?.execute([rowid])?;
        }
        Ok(())
    }

    /// A domain's creation is only noted here, since [`Self::finish`] writes exactly one for each domain.
    fn insert_domain_event(&mut self, event: &Event, kind: Kind, domain: i64) -> Result<()> {
        match kind {
            Kind::DomainCreate if domain != 0 => {
                self.domains.entry(domain).or_default().get_or_insert((event.start, event.tid));
            }
            Kind::DomainDestroy if domain != 0 => {
                self.insert_metadata(EventType::DomainDestroy, event.start, event.tid, None, None, domain)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn insert_full(&mut self, row: PlainRow, event: &Event) -> Result<()> {
        let (start, end, event_type, category, color, text, thread, domain, text_id) = row;
        let range_id = event.range.map(|(id, _)| id as i64);
        let end_thread = event.range.filter(|&(_, tid)| tid != 0).map(|(_, tid)| self.global.thread(tid));
        let [u64, i64, f64, u32, i32, f32] = value_columns(event.value);
        let fields = event.fields.as_deref();
        let row = rusqlite::params![
            start, end, event_type, category, color, text, thread, domain, text_id, range_id, end_thread, fields, u64,
            i64, f64, u32, i32, f32
        ];
        self.full.execute(row)?;
        Ok(())
    }

    /// Adds the rows that give names to categories, threads and domains.
    pub fn finish(mut self) -> Result<()> {
        let process = self.process;
        let (birth, pid) = (process.birth.time, process.pid());
        for category in &process.categories {
            let domain = self.domain_id(&category.domain)?;
            self.insert_metadata(EventType::Category, birth, pid, Some(category.id), Some(&category.name), domain)?;
        }
        for thread in process.threads.iter().filter(|thread| thread.given_name.is_some()) {
            self.insert_metadata(
                EventType::Thread,
                thread.start,
                thread.tid,
                None,
                Some(process.thread_name(thread)),
                0,
            )?;
        }
        // Scripts find a domain's name by joining on its creation within the process, so each must have exactly one.
        let mut find_name = self.db.prepare_cached("SELECT value FROM StringIds WHERE id = ?")?;
        for (domain, created) in std::mem::take(&mut self.domains) {
            let (time, tid) = created.unwrap_or((birth, pid));
            let name: String = find_name.query_row([domain], |row| row.get(0))?;
            self.insert_metadata(EventType::DomainCreate, time, tid, None, Some(&name), domain)?;
        }
        Ok(())
    }

    fn insert_metadata(
        &mut self,
        event_type: EventType,
        time: Time,
        tid: u32,
        category: Option<u32>,
        text: Option<&str>,
        domain: i64,
    ) -> Result<()> {
        let row = (
            time as i64,
            Sql::Null,
            event_type as i64,
            category,
            Sql::Null,
            text,
            self.global.thread(tid),
            domain,
            Sql::Null,
        );
        self.plain.execute(row)?;
        Ok(())
    }

    /// The id of a domain's name, or 0 for the default domain.
    pub fn domain_id(&mut self, name: &str) -> Result<i64> {
        if name.is_empty() {
            return Ok(0);
        }
        let id = string_id(self.db, name)?;
        self.domains.entry(id).or_default();
        Ok(id)
    }
}

/// The parameters of [`INSERT_PLAIN`].
type PlainRow<'a> = (i64, Option<i64>, i64, Option<u32>, Option<u32>, &'a String, i64, i64, Option<i64>);

/// One column for each type. SQLite has no unsigned integers, so `uint64Value` keeps the bits.
fn value_columns(value: Option<Value>) -> [Sql; 6] {
    let mut columns = [const { Sql::Null }; 6];
    match value {
        Some(Value::U64(bits)) => columns[0] = Sql::Integer(bits as i64),
        Some(value @ Value::I64(_)) => columns[1] = number(value),
        Some(value @ Value::F64(_)) => columns[2] = number(value),
        Some(value @ Value::U32(_)) => columns[3] = number(value),
        Some(value @ Value::I32(_)) => columns[4] = number(value),
        Some(value @ Value::F32(_)) => columns[5] = number(value),
        None => {}
    }
    columns
}

/// A value as an integer where it fits one, and otherwise as a real.
pub(super) fn number(value: Value) -> Sql {
    match value {
        Value::U64(number) => i64::try_from(number).map_or(Sql::Real(value.as_f64()), Sql::Integer),
        Value::I64(number) => number.into(),
        Value::U32(number) => number.into(),
        Value::I32(number) => number.into(),
        Value::F64(_) | Value::F32(_) => value.as_f64().into(),
    }
}
