//! Packs a record into words.

use crate::{Domain, Kind, RawValue, Text, header};

/// A record about to be written. Everything is inlined, so a hook pays only for the parts that it fills in.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    /// What the record means.
    pub kind: Kind,
    /// A small number, whose meaning depends on the kind.
    pub arg: u32,
    /// A large number, whose meaning depends on the kind.
    pub id: Option<u64>,
    /// A number that the target attached, or a call's result.
    pub value: Option<RawValue>,
    /// Structured values, as [`crate::fields::Writer`] encodes them, or the bytes that the kind describes.
    pub fields: &'a [u8],
    /// The NVTX category, or 0.
    pub category: u32,
    /// The NVTX colour, as ARGB.
    pub color: Option<u32>,
    /// The NVTX domain.
    pub domain: Domain<'a>,
    /// The name.
    pub text: Text<'a>,
    /// Whether the text or the fields are incomplete.
    pub cut: bool,
}

impl Record<'_> {
    /// A record with nothing but its kind.
    #[inline(always)]
    pub const fn new(kind: Kind) -> Self {
        Self {
            kind,
            arg: 0,
            id: None,
            value: None,
            fields: &[],
            category: 0,
            color: None,
            domain: Domain { handle: 0, name: &[] },
            text: Text::EMPTY,
            cut: false,
        }
    }

    #[inline(always)]
    fn has_style(&self) -> bool {
        self.category != 0 || self.color.is_some()
    }

    /// The length of the encoded record.
    #[inline(always)]
    pub fn words(&self) -> usize {
        let counted = |present: bool, bytes: &[u8]| if present { 1 + bytes.len().div_ceil(8) } else { 0 };
        2 + usize::from(self.id.is_some())
            + usize::from(self.value.is_some())
            + counted(!self.fields.is_empty(), self.fields)
            + usize::from(self.has_style())
            + counted(self.domain.handle != 0, self.domain.name)
            + self.text.bytes.len().div_ceil(8)
    }

    /// Shortens the text so that the record fits in `max_words`, as far as that is enough.
    pub fn cut_to(&mut self, max_words: usize) {
        let text = self.text.bytes;
        let room = max_words.saturating_sub(self.words() - text.len().div_ceil(8)) * 8;
        if let Some((kept, [_, ..])) = text.split_at_checked(room.min(crate::MAX_TEXT_BYTES)) {
            self.text.bytes = kept;
            self.cut = true;
        }
    }

    /// Feeds exactly [`Self::words`] words to `put`.
    #[inline(always)]
    pub fn encode(&self, tick: u64, mut put: impl FnMut(u64)) {
        let flag = |present: bool, bit: u64| if present { bit } else { 0 };
        put(self.words() as u64
            | (self.kind as u64) << header::KIND_SHIFT
            | self.value.map_or(0, |value| value.of_type as u64) << header::VALUE_SHIFT
            | flag(self.id.is_some(), header::ID)
            | flag(!self.fields.is_empty(), header::FIELDS)
            | flag(self.has_style(), header::STYLE)
            | flag(self.color.is_some(), header::COLORED)
            | flag(self.domain.handle != 0, header::DOMAIN)
            | flag(self.text.wide, header::WIDE)
            | flag(self.text.is_registered, header::REGISTERED)
            | flag(self.cut, header::CUT)
            | u64::from(self.arg) << header::ARG_SHIFT);
        put(tick);
        if let Some(id) = self.id {
            put(id);
        }
        if let Some(value) = self.value {
            put(value.bits);
        }
        if !self.fields.is_empty() {
            put(self.fields.len() as u64);
            pack_bytes(self.fields, &mut put);
        }
        if self.has_style() {
            put(u64::from(self.category) | u64::from(self.color.unwrap_or(0)) << 32);
        }
        if self.domain.handle != 0 {
            put(u64::from(self.domain.handle) | (self.domain.name.len().div_ceil(8) as u64) << 32);
            pack_bytes(self.domain.name, &mut put);
        }
        pack_bytes(self.text.bytes, &mut put);
    }
}

/// Feeds `put` the bytes as words, the last padded with zeros.
#[inline(always)]
pub fn pack_bytes(bytes: &[u8], put: &mut impl FnMut(u64)) {
    let (whole, tail) = bytes.as_chunks::<8>();
    for word in whole {
        put(u64::from_le_bytes(*word));
    }
    // Overlapping loads assemble the last word without a loop and without reading past the end.
    let at = |index: usize| u64::from(tail.get(index).copied().unwrap_or(0)) << (8 * index);
    match (tail.first_chunk::<4>(), tail.last_chunk::<4>()) {
        (Some(low), Some(high)) => {
            put(u64::from(u32::from_le_bytes(*low)) | u64::from(u32::from_le_bytes(*high)) << (8 * (tail.len() - 4)))
        }
        _ if !tail.is_empty() => put(at(0) | at(1) | at(2)),
        _ => {}
    }
}
