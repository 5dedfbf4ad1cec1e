//! Unpacks a record from words.

use crate::{Kind, RawValue, ValueType, header};

/// A record that has been copied out of a lane. Only its structure is checked.
#[derive(Clone, Copy, Debug)]
pub struct Decoded<'a> {
    /// What the record means.
    pub kind: Kind,
    /// See [`crate::Record::arg`].
    pub arg: u32,
    /// When the record was written.
    pub tick: u64,
    /// See [`crate::Record::id`].
    pub id: Option<u64>,
    /// See [`crate::Record::value`].
    pub value: Option<RawValue>,
    /// See [`crate::Record::fields`].
    pub fields: &'a [u8],
    /// The handle of the NVTX domain, or 0 for the default one.
    pub domain_handle: u32,
    /// The name, domain and style.
    pub label: RawLabel<'a>,
    /// Whether the text or the fields are incomplete.
    pub cut: bool,
}

/// A record's kind, style, domain and text, still packed: cheap to compare and hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawLabel<'a> {
    /// The header's bits that say how to read `words`.
    pub shape: u64,
    /// The style, the domain and the text.
    pub words: &'a [u64],
}

struct LabelParts<'a> {
    style: u64,
    domain_handle: u32,
    domain: &'a [u64],
    text: &'a [u64],
}

/// The same memory, as little-endian bytes.
pub fn bytes_of(words: &[u64]) -> &[u8] {
    const { assert!(cfg!(target_endian = "little")) };
    // SAFETY: the same memory for the same lifetime; u64 has no padding and u8 needs no alignment.
    unsafe { core::slice::from_raw_parts(words.as_ptr().cast(), size_of_val(words)) }
}

/// The record's tick, if that is all in which it differs from `earlier`.
#[inline(always)]
pub fn tick_if_repeat(record: &[u64], earlier: &[u64]) -> Option<u64> {
    let ([head, tick, rest @ ..], [earlier_head, _, earlier_rest @ ..]) = (record, earlier) else { return None };
    // The head has the length. On a word or two, a loop beats a call to `memcmp`.
    (head == earlier_head && rest.iter().zip(earlier_rest).all(|(word, earlier)| word == earlier)).then_some(*tick)
}

impl<'a> Decoded<'a> {
    /// Returns `None` if `words` is not a well-formed record.
    #[inline(always)]
    pub fn parse(words: &'a [u64]) -> Option<Self> {
        let (&[head, tick], rest) = words.split_first_chunk()?;
        Self::parse_parts(head, tick, rest)
    }

    /// Returns `None` unless the record is of this kind and has nothing but a label. That is the common case, and a
    /// caller that inlines this compiles to only the code for it.
    #[inline(always)]
    pub fn parse_plain(kind: Kind, words: &'a [u64]) -> Option<Self> {
        let (&[head, tick], rest) = words.split_first_chunk()?;
        let plain = head & !header::NOT_PLAIN | (kind as u64) << header::KIND_SHIFT;
        if head == plain {
            Some(Self { kind, id: None, value: None, fields: &[], cut: false, ..Self::parse_parts(plain, tick, rest)? })
        } else {
            None
        }
    }

    #[inline(always)]
    fn parse_parts(head: u64, tick: u64, mut rest: &'a [u64]) -> Option<Self> {
        let id = if head & header::ID != 0 { Some(*rest.split_off_first()?) } else { None };
        let value = match head >> header::VALUE_SHIFT & header::VALUE_MASK {
            0 => None,
            number => Some(RawValue { of_type: ValueType::from_number(number)?, bits: *rest.split_off_first()? }),
        };
        let mut fields: &[u8] = &[];
        if head & header::FIELDS != 0 {
            let len = *rest.split_off_first()? as usize;
            fields = bytes_of(rest.split_off(..len.div_ceil(8))?).get(..len)?;
        }
        let label = RawLabel { shape: head & header::LABEL_SHAPE, words: rest };
        Some(Self {
            kind: Kind::from_number(head >> header::KIND_SHIFT & header::KIND_MASK)?,
            arg: (head >> header::ARG_SHIFT) as u32,
            tick,
            id,
            value,
            fields,
            domain_handle: label.parts()?.domain_handle,
            label,
            cut: head & header::CUT != 0,
        })
    }
}

impl<'a> RawLabel<'a> {
    /// Differs from the label of every record, and from that of any other `number`.
    pub fn nameless(number: u8) -> Self {
        Self { shape: number.into(), words: &[] }
    }

    /// Has the same parts, but differs from the label of every record.
    pub fn twin(self) -> Self {
        Self { shape: self.shape | 1, ..self }
    }

    #[inline(always)]
    fn parts(&self) -> Option<LabelParts<'a>> {
        let mut rest = self.words;
        let style = if self.shape & header::STYLE != 0 { *rest.split_off_first()? } else { 0 };
        let domain = if self.shape & header::DOMAIN != 0 { *rest.split_off_first()? } else { 0 };
        let name = rest.split_off(..(domain >> 32) as usize)?;
        Some(LabelParts { style, domain_handle: domain as u32, domain: name, text: rest })
    }

    /// The NVTX category, or 0.
    pub fn category(&self) -> u32 {
        self.parts().map_or(0, |parts| parts.style as u32)
    }

    /// The NVTX colour, as ARGB.
    pub fn color(&self) -> Option<u32> {
        self.parts().filter(|_| self.shape & header::COLORED != 0).map(|parts| (parts.style >> 32) as u32)
    }

    /// The domain's name, padded with zeros.
    pub fn domain(&self) -> crate::Text<'a> {
        crate::Text::narrow(self.parts().map_or(&[], |parts| bytes_of(parts.domain)))
    }

    /// The record's name, padded with zeros.
    #[inline(always)]
    pub fn text(&self) -> crate::Text<'a> {
        let bytes = self.parts().map_or(&[][..], |parts| bytes_of(parts.text));
        crate::Text { bytes, wide: self.shape & header::WIDE != 0, is_registered: self.shape & header::REGISTERED != 0 }
    }
}
