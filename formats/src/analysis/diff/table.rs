//! The items of one kind in one recording, in bounded memory.

use rustc_hash::FxHashMap;

use super::item::{Item, Key};
use super::names;

const MAX_BYTES: usize = 8 << 20;
/// About what an item takes apart from its name.
const ITEM_BYTES: usize = 320;

/// When it is full, names that differ only in their numbers share an item. When it is full again, the half of the items
/// that have least time are dropped.
#[derive(Default)]
pub(super) struct Table {
    pub items: FxHashMap<Key, Item>,
    bytes: usize,
    pub is_masked: bool,
    /// The time of the items that were dropped,
    pub dropped_ns: f64,
    /// and the most of that which any one name can have had.
    pub max_error_ns: f64,
}

impl Table {
    pub fn add(&mut self, key: Key, item: Item) {
        self.insert(key, item);
        if self.bytes > MAX_BYTES {
            self.mask();
            if self.bytes > MAX_BYTES / 4 * 3 {
                self.drop_smaller_half();
            }
        }
    }

    fn insert(&mut self, mut key: Key, item: Item) {
        if self.is_masked {
            key = masked(&key);
        }
        match self.items.get_mut(&key) {
            Some(known) => *known += item,
            None => {
                self.bytes += bytes_of(&key);
                self.items.insert(key, item);
            }
        }
    }

    pub fn mask(&mut self) {
        if !std::mem::replace(&mut self.is_masked, true) {
            self.bytes = 0;
            for (key, item) in std::mem::take(&mut self.items) {
                self.insert(key, item);
            }
        }
    }

    fn drop_smaller_half(&mut self) {
        let mut times = Vec::from_iter(self.items.values().map(|item| item.amount.time));
        let middle = times.len() / 2;
        let median = *times.select_nth_unstable_by(middle, f64::total_cmp).1;
        for (key, item) in self.items.extract_if(|_, item| item.amount.time <= median) {
            self.bytes -= bytes_of(&key);
            self.dropped_ns += item.amount.time;
        }
        self.max_error_ns += median.max(0.0);
    }
}

pub(super) fn masked(key: &Key) -> Key {
    Key { kind: key.kind, name: names::mask_numbers(&key.name), place: names::mask_numbers(&key.place) }
}

fn bytes_of(key: &Key) -> usize {
    ITEM_BYTES + key.name.len() + key.place.len()
}
