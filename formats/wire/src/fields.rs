//! Structured values attached to a record, as a flat list of tokens.
//!
//! ```text
//! token   tag:8  name length:8  name  body
//! body    8 bytes for a number; length:16 and bytes for text; nothing for a bracket
//! ```

use crate::{RawValue, Text, ValueType};

const TEXT: u8 = 8;
const WIDE_TEXT: u8 = 9;
const OPEN_STRUCT: u8 = 10;
const OPEN_ARRAY: u8 = 11;
const CLOSE: u8 = 12;

/// One value, or a bracket around several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    /// A number.
    Number(RawValue),
    /// A string.
    Text(Text<'a>),
    /// Begins a struct, whose members follow.
    OpenStruct,
    /// Begins an array, whose elements follow.
    OpenArray,
    /// Ends the innermost struct or array. So does the end of the list.
    Close,
}

/// Fills a buffer with tokens. After the first one that does not fit, it takes no more.
pub struct Writer<'a> {
    buffer: &'a mut [u8],
    len: usize,
    cut: bool,
}

impl<'a> Writer<'a> {
    /// A writer that has written nothing to `buffer`.
    pub fn new(buffer: &'a mut [u8]) -> Self {
        Self { buffer, len: 0, cut: false }
    }

    /// Appends a token. Its name is cut to 255 bytes.
    pub fn push(&mut self, name: &[u8], token: Token) {
        let name = name.get(..usize::from(u8::MAX)).unwrap_or(name);
        let (tag, bits, bits_len, text): (u8, u64, usize, &[u8]) = match token {
            Token::Number(value) => (value.of_type as u8, value.bits, 8, &[]),
            Token::Text(Text { bytes, wide, .. }) => {
                (if wide { WIDE_TEXT } else { TEXT }, bytes.len() as u64, 2, bytes)
            }
            Token::OpenStruct => (OPEN_STRUCT, 0, 0, &[]),
            Token::OpenArray => (OPEN_ARRAY, 0, 0, &[]),
            Token::Close => (CLOSE, 0, 0, &[]),
        };
        let end = self.len + 2 + name.len() + bits_len + text.len();
        match self.buffer.get_mut(self.len..end) {
            Some(room) if !self.cut && text.len() <= usize::from(u16::MAX) => {
                let (head, bits) = ([tag, name.len() as u8], bits.to_le_bytes());
                let bytes = head.iter().chain(name).chain(bits.iter().take(bits_len)).chain(text);
                for (to, from) in room.iter_mut().zip(bytes) {
                    *to = *from;
                }
                self.len = end;
            }
            _ => self.cut = true,
        }
    }

    /// Records that something was left out.
    pub fn mark_cut(&mut self) {
        self.cut = true;
    }

    /// Whether anything was left out.
    pub fn is_cut(&self) -> bool {
        self.cut
    }

    /// The encoded tokens.
    pub fn written(&self) -> &[u8] {
        self.buffer.get(..self.len).unwrap_or(&[])
    }
}

/// The names and tokens in `bytes`, up to the first malformed one.
pub fn tokens(mut bytes: &[u8]) -> impl Iterator<Item = (&[u8], Token<'_>)> {
    core::iter::from_fn(move || {
        let (&tag, &name_len) = (bytes.split_off_first()?, bytes.split_off_first()?);
        let name = bytes.split_off(..usize::from(name_len))?;
        let token = match tag {
            OPEN_STRUCT => Token::OpenStruct,
            OPEN_ARRAY => Token::OpenArray,
            CLOSE => Token::Close,
            TEXT | WIDE_TEXT => {
                let len = u16::from_le_bytes(*bytes.split_off(..2)?.first_chunk()?);
                Token::Text(Text { bytes: bytes.split_off(..usize::from(len))?, wide: tag == WIDE_TEXT, ..Text::EMPTY })
            }
            _ => Token::Number(RawValue {
                of_type: ValueType::from_number(tag.into())?,
                bits: u64::from_le_bytes(*bytes.split_off(..8)?.first_chunk()?),
            }),
        };
        Some((name, token))
    })
}
