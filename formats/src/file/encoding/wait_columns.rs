//! The columns that say what blocking calls and blocked samples waited on. Only some rows have an entry, so each entry
//! begins with how many rows it skips.

use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::varint::{put, put_bytes, take, take_bytes, take_text};
use crate::model::{Blocked, Detail, Event, ObjectKind, Outcome, Wait, WaitObject, Waker, text};

/// No object in a recording has a longer name.
const MAX_NAME_BYTES: usize = 4096;

/// The objects of one chunk, and the entries that refer to them by position.
#[derive(Default)]
pub(super) struct WaitColumns {
    known: IndexSet<WaitObject, FxBuildHasher>,
    objects: Vec<u8>,
    entries: Vec<u8>,
    next_row: u32,
}

impl WaitColumns {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.objects.len() + self.entries.len()
    }

    pub fn add_wait(&mut self, row: u32, Wait { object, outcome, waker }: &Wait) {
        self.begin_entry(row);
        self.add_object(object);
        put(&mut self.entries, *outcome as u64);
        put(&mut self.entries, waker.map_or(0, |waker| waker.tid.into()));
        if let Some(waker) = waker.filter(|waker| waker.tid != 0) {
            put(&mut self.entries, waker.latency_ns);
        }
    }

    pub fn add_blocked(&mut self, row: u32, Blocked { objects, is_timed, holder }: &Blocked) {
        let objects = &objects[..objects.len().min(Blocked::MAX_OBJECTS)];
        self.begin_entry(row);
        for number in [u64::from(*is_timed), holder.unwrap_or(0).into(), objects.len() as u64] {
            put(&mut self.entries, number);
        }
        for object in objects {
            self.add_object(object);
        }
    }

    fn begin_entry(&mut self, row: u32) {
        put(&mut self.entries, (row - self.next_row).into());
        self.next_row = row + 1;
    }

    fn add_object(&mut self, object: &WaitObject) {
        let position = self.known.get_index_of(object).unwrap_or_else(|| {
            put(&mut self.objects, (object.kind as u64) << 1 | u64::from(object.is_for_room));
            put(&mut self.objects, object.id);
            put_bytes(&mut self.objects, text::truncate(&object.name, MAX_NAME_BYTES).as_bytes());
            self.known.insert_full(object.clone()).0
        });
        put(&mut self.entries, position as u64);
    }

    pub fn finish(self, body: &mut Vec<u8>) {
        if !self.is_empty() {
            put_bytes(body, &self.objects);
            put_bytes(body, &self.entries);
        }
    }
}

/// Gives `events`, which are all of a chunk's rows, their waits. `rest` begins with the two columns, or is empty.
pub(super) fn decode_waits(rest: &[u8], mut events: &mut [Event]) -> Option<()> {
    let (objects, mut entries) = split(rest)?;
    let objects = Vec::from_iter(objects.into_iter().map(Arc::new));
    while !entries.is_empty() {
        let event = next_row(&mut events, &mut entries)?;
        let object = objects.get(take(&mut entries)? as usize)?.clone();
        let outcome = Outcome::from_number(take(&mut entries)?).unwrap_or_default();
        let waker = match take(&mut entries)? as u32 {
            0 => None,
            tid => Some(Waker { tid, latency_ns: take(&mut entries)?.min(event.duration()) }),
        };
        event.detail = Detail::Wait(Box::new(Wait { object, outcome, waker }));
    }
    Some(())
}

/// The same for the rows of a samples chunk. `place` gives a row's field.
pub(super) fn decode_blocked<Row>(
    rest: &[u8],
    mut rows: &mut [Row],
    place: fn(&mut Row) -> &mut Option<Arc<Blocked>>,
) -> Option<()> {
    /// Bounds what a forged chunk can make a reader allocate.
    const MAX_BYTES: usize = 64 << 20;
    let (known, mut entries) = split(rest)?;
    let mut bytes = 0;
    while !entries.is_empty() && bytes < MAX_BYTES {
        let row = next_row(&mut rows, &mut entries)?;
        let (is_timed, holder, count) = (take(&mut entries)? != 0, take(&mut entries)? as u32, take(&mut entries)?);
        let objects = (0..count.min(Blocked::MAX_OBJECTS as u64)).map(|_| known.get(take(&mut entries)? as usize));
        let objects: Vec<WaitObject> = objects.map(|object| object.cloned()).collect::<Option<_>>()?;
        bytes += objects.iter().map(|object| size_of::<WaitObject>() + object.name.len()).sum::<usize>();
        *place(row) = Some(Arc::new(Blocked { objects, is_timed, holder: (holder != 0).then_some(holder) }));
    }
    entries.is_empty().then_some(())
}

fn next_row<'a, Row>(rows: &mut &'a mut [Row], entries: &mut &[u8]) -> Option<&'a mut Row> {
    rows.split_off_mut(..take(entries)? as usize)?;
    rows.split_off_first_mut()
}

/// The chunk's objects, and its column of entries.
fn split(mut rest: &[u8]) -> Option<(Vec<WaitObject>, &[u8])> {
    const MAX_OBJECTS: usize = 1 << 19;
    if rest.is_empty() {
        return Some((Vec::new(), rest));
    }
    let (mut column, entries) = (take_bytes(&mut rest)?, take_bytes(&mut rest)?);
    let mut objects = Vec::new();
    while !column.is_empty() && objects.len() < MAX_OBJECTS {
        let (head, id) = (take(&mut column)?, take(&mut column)?);
        let name = take_text(&mut column).filter(|name| name.len() <= MAX_NAME_BYTES)?.to_owned();
        let kind = ObjectKind::from_number(head >> 1).unwrap_or_default();
        objects.push(WaitObject { kind, id, name, is_for_room: head & 1 != 0 });
    }
    Some((objects, entries))
}
