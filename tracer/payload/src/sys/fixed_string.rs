//! Text that is put together with no allocation.

use core::ffi::CStr;

const CAPACITY: usize = 1024;

/// A path or a message. What does not fit is left out.
#[derive(Clone)]
pub struct Line {
    /// Always with a NUL after the text.
    bytes: [u8; CAPACITY],
    len: usize,
}

impl Line {
    #[inline(never)]
    pub fn of(parts: &[&[u8]]) -> Self {
        let mut line = Self { bytes: [0; CAPACITY], len: 0 };
        for (to, from) in line.bytes.iter_mut().take(CAPACITY - 1).zip(parts.iter().copied().flatten()) {
            *to = *from;
            line.len += 1;
        }
        line
    }

    pub fn bytes(&self) -> &[u8] {
        self.bytes.get(..self.len).unwrap_or(&[])
    }

    pub fn c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.bytes).unwrap_or_default()
    }
}

/// Where `part` last begins in `text`.
pub fn rfind(text: &[u8], part: &[u8]) -> Option<usize> {
    (0..text.len()).rfind(|&at| text.get(at..).is_some_and(|rest| rest.starts_with(part)))
}

/// What comes before the last `part` in `text`.
pub fn before<'a>(text: &'a [u8], part: &[u8]) -> Option<&'a [u8]> {
    text.get(..rfind(text, part)?)
}
