//! Recognises the label that a record spells out, so that it is unpacked once and stored once in a chunk.

use std::cell::Cell;
use std::hash::Hasher;
use std::rc::Rc;

use forkline_wire::RawLabel;
use hashbrown::HashTable;

use super::demangle::demangle;
use crate::model::{Kind, Label, text};

/// A table past this size starts afresh: a target may never use the same name twice.
const MAX_TABLE_BYTES: usize = 2 << 20;
const ENTRY_OVERHEAD_BYTES: usize = 160;

pub(super) struct InternedLabel {
    pub label: Label,
    /// The last chunk that stored it, counting from 1, and its index there.
    pub stored: Cell<(u64, u32)>,
    shape: u64,
    words: Box<[u64]>,
}

impl InternedLabel {
    /// A label that is in no table.
    pub fn new(label: Label) -> Rc<Self> {
        Rc::new(Self { label, stored: Cell::default(), shape: 0, words: Box::default() })
    }

    fn raw(&self) -> RawLabel<'_> {
        RawLabel { shape: self.shape, words: &self.words }
    }

    /// Names are a word or two long, and for so few words a loop beats a call to `memcmp`.
    #[inline(always)]
    fn matches(&self, raw: RawLabel) -> bool {
        self.shape == raw.shape
            && self.words.len() == raw.words.len()
            && self.words.iter().zip(raw.words).all(|(known, new)| known == new)
    }
}

#[derive(Default)]
pub(super) struct Labels {
    table: HashTable<Rc<InternedLabel>>,
    /// The label last looked up, which is tried first because a tight loop repeats one name.
    latest: Option<Rc<InternedLabel>>,
    bytes: usize,
}

impl Labels {
    #[inline(always)]
    pub fn intern(&mut self, kind: Kind, raw: RawLabel) -> Rc<InternedLabel> {
        match &self.latest {
            Some(latest) if latest.matches(raw) => latest.clone(),
            _ => self.look_up(kind, raw.shape, raw.words),
        }
    }

    #[inline(never)]
    fn look_up(&mut self, kind: Kind, shape: u64, words: &[u64]) -> Rc<InternedLabel> {
        let raw = RawLabel { shape, words };
        let known = self.table.find(hash(raw), |known| known.matches(raw)).cloned();
        let found = known.unwrap_or_else(|| self.insert(kind, raw));
        self.latest.insert(found).clone()
    }

    #[cold]
    fn insert(&mut self, kind: Kind, raw: RawLabel) -> Rc<InternedLabel> {
        let (domain, name) = (text::from_wire(raw.domain()), text::from_wire(raw.text()));
        let name = if kind == Kind::HookedCall { demangle(&name).unwrap_or(name) } else { name };
        let (category, color, is_registered) = (raw.category(), raw.color(), raw.text().is_registered);
        let label = Label { domain, category, color, is_registered, ..Label::plain(kind, name) };
        let interned =
            Rc::new(InternedLabel { label, stored: Cell::default(), shape: raw.shape, words: raw.words.into() });
        self.bytes += ENTRY_OVERHEAD_BYTES + 2 * size_of_val(raw.words);
        self.table.insert_unique(hash(raw), interned, |known| hash(known.raw())).get().clone()
    }

    pub fn trim(&mut self) {
        if self.bytes > MAX_TABLE_BYTES {
            *self = Self::default();
        }
    }
}

#[inline(always)]
fn hash(raw: RawLabel) -> u64 {
    let mut hasher = rustc_hash::FxHasher::with_seed(raw.shape as usize);
    for &word in raw.words {
        hasher.write_u64(word);
    }
    hasher.finish()
}
