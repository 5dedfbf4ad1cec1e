//! The varints and length-prefixed bytes that columns are made of.

#[inline(always)]
pub(crate) fn put(column: &mut Vec<u8>, number: u64) {
    if number < 0x80 { column.push(number as u8) } else { prost::encoding::encode_varint(number, column) }
}

#[inline(always)]
pub(super) fn put_repeatedly(column: &mut Vec<u8>, number: u64, times: usize) {
    if number < 0x80 {
        column.resize(column.len() + times, number as u8);
    } else {
        put_all(column, std::iter::repeat_n(number, times));
    }
}

/// Appends many numbers. Timing jitter makes varints of one byte and of two equally likely, so both take the same
/// branch.
#[inline(always)]
pub(super) fn put_all(column: &mut Vec<u8>, numbers: impl Iterator<Item = u64>) {
    let (mut pending, mut len) = ([0; 258], 0);
    for number in numbers {
        if number >= 1 << 14 || len >= 256 {
            column.extend_from_slice(&pending[..std::mem::take(&mut len)]);
            put(column, number);
        } else {
            let is_long = number >= 0x80;
            (pending[len], pending[len + 1]) = (number as u8 & 0x7f | u8::from(is_long) << 7, (number >> 7) as u8);
            len += 1 + usize::from(is_long);
        }
    }
    column.extend_from_slice(&pending[..len]);
}

#[inline(always)]
pub(super) fn take(column: &mut &[u8]) -> Option<u64> {
    match **column {
        [number @ ..0x80, ref rest @ ..] => {
            *column = rest;
            Some(number.into())
        }
        _ => prost::encoding::decode_varint(column).ok(),
    }
}

pub(super) fn put_bytes(column: &mut Vec<u8>, bytes: &[u8]) {
    put(column, bytes.len() as u64);
    column.extend_from_slice(bytes);
}

pub(super) fn take_bytes<'a>(column: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = take(column)? as usize;
    column.split_off(..len)
}

pub(super) fn take_text<'a>(column: &mut &'a [u8]) -> Option<&'a str> {
    str::from_utf8(take_bytes(column)?).ok()
}

pub(super) fn zigzag(difference: u64) -> u64 {
    difference << 1 ^ (difference as i64 >> 63) as u64
}

pub(super) fn unzigzag(number: u64) -> u64 {
    number >> 1 ^ (number & 1).wrapping_neg()
}
