//! What columns are made of.

#[inline(always)]
pub(super) fn put(column: &mut Vec<u8>, number: u64) {
    if number < 0x80 { column.push(number as u8) } else { prost::encoding::encode_varint(number, column) }
}

#[inline(always)]
pub(super) fn take(column: &mut &[u8]) -> Option<u64> {
    prost::encoding::decode_varint(column).ok()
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
