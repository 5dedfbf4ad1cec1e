//! The line of each instruction, from the three formats that a code object's table has had.

use super::layout::Version;

/// Offsets are in bytes of bytecode.
#[derive(Debug)]
pub struct Lines {
    /// Each offset at which the line changes, and the line from there on. The first offset is 0.
    starts: Vec<(u32, u32)>,
}

impl Lines {
    /// An instruction that has no line, such as the compiler's own cleanup, takes that of the one before.
    pub fn decode(version: Version, table: &[u8], first_line: u32) -> Self {
        let mut lines = Self { starts: vec![(0, first_line)] };
        match version {
            (3, 11..) => lines.add_locations(table, first_line),
            (3, 10) => lines.add_ranges(table, first_line),
            _ => lines.add_increments(table, first_line, version >= (3, 6)),
        }
        lines
    }

    pub fn at(&self, offset: u32) -> u32 {
        self.starts[self.starts.partition_point(|&(start, _)| start <= offset).saturating_sub(1)].1
    }

    pub fn len(&self) -> usize {
        self.starts.len()
    }

    fn push(&mut self, offset: u32, line: u32) {
        if self.starts.last().is_none_or(|&(_, last)| last != line) {
            self.starts.push((offset, line));
        }
    }

    /// `co_lnotab`: each pair moves the offset and then the line.
    fn add_increments(&mut self, table: &[u8], mut line: u32, is_signed: bool) {
        let mut offset = 0_u32;
        for &[bytes, lines] in table.as_chunks().0 {
            offset = offset.saturating_add(bytes.into());
            line = line.wrapping_add_signed(if is_signed { (lines as i8).into() } else { lines.into() });
            self.push(offset, line);
        }
    }

    /// 3.10: each pair is the length of a range and the change of line at its start.
    fn add_ranges(&mut self, table: &[u8], mut line: u32) {
        const NO_LINE: i8 = -128;
        let mut offset = 0_u32;
        for &[bytes, lines] in table.as_chunks().0 {
            if lines as i8 != NO_LINE {
                line = line.wrapping_add_signed((lines as i8).into());
                if bytes > 0 {
                    self.push(offset, line);
                }
            }
            offset = offset.saturating_add(bytes.into());
        }
    }

    /// From 3.11: only the first byte of an entry has its top bit set. It holds the entry's form and length.
    fn add_locations(&mut self, table: &[u8], mut line: u32) {
        // The forms that move the line. The three one-line forms move it by 0, 1 and 2.
        const ONE_LINE_0: u8 = 10;
        const ONE_LINE_2: u8 = 12;
        const NO_COLUMNS: u8 = 13;
        const LONG: u8 = 14;
        let mut offset = 0_u32;
        for (at, &first) in table.iter().enumerate().filter(|&(_, &byte)| byte & 0x80 != 0) {
            let change = match (first >> 3) & 15 {
                form @ ONE_LINE_0..=ONE_LINE_2 => i32::from(form - ONE_LINE_0),
                NO_COLUMNS | LONG => signed_varint(&table[at + 1..]),
                _ => 0,
            };
            line = line.wrapping_add_signed(change);
            self.push(offset, line);
            offset = offset.saturating_add(2 * (u32::from(first & 7) + 1));
        }
    }
}

/// Six bits in each byte, lowest first. The lowest bit of the whole is the sign.
fn signed_varint(bytes: &[u8]) -> i32 {
    let mut value = 0_u32;
    for (index, &byte) in bytes.iter().take(6).enumerate() {
        value |= u32::from(byte & 63) << (6 * index);
        if byte & 64 == 0 {
            break;
        }
    }
    let magnitude = (value >> 1) as i32;
    if value & 1 == 1 { -magnitude } else { magnitude }
}
