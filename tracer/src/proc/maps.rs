//! The lines of a `maps` file. They are parsed as bytes, since a path need not be UTF-8.

use std::ops::Range;

/// Linkers align segments to this at most.
const MAX_SEGMENT_GAP: u64 = 2 << 20;

/// One mapping.
#[derive(Clone, Debug)]
pub struct MapsLine<'a> {
    /// Where it is in the process.
    pub addresses: Range<u64>,
    /// Whether the process may write to it.
    pub is_writable: bool,
    /// Whether the process may run it.
    pub is_executable: bool,
    /// Whether its writes reach other processes.
    pub is_shared: bool,
    /// Where it begins in its file.
    pub offset: u64,
    /// The major and minor numbers of its file's device.
    pub device: (u64, u64),
    /// 0 if it has no file.
    pub inode: u64,
    /// A path, which may end in ` (deleted)`, or a name such as `[vdso]`, or nothing.
    pub name: &'a [u8],
    /// Whether a loaded file begins here, with its ELF header. Not every mapping of offset 0 is such a place.
    pub is_file_start: bool,
    is_accessible: bool,
}

impl<'a> MapsLine<'a> {
    /// The lines that can be parsed, in the file's order.
    pub fn parse_all(maps: &'a [u8]) -> impl Iterator<Item = Self> {
        let mut last_of_a_file: Option<Self> = None;
        maps.split(|&byte| byte == b'\n').filter_map(Self::parse).map(move |mut line| {
            line.is_file_start &= !last_of_a_file.as_ref().is_some_and(|last| line.shares_first_page_with(last));
            if line.inode != 0 && line.is_accessible {
                last_of_a_file = Some(line.clone());
            }
            line
        })
    }

    fn parse(line: &'a [u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut field = || str::from_utf8(fields.next()?).ok();
        let ((start, end), access) = (hex_pair(field()?, '-')?, field()?);
        let offset = u64::from_str_radix(field()?, 16).ok()?;
        Some(Self {
            addresses: start..end,
            is_writable: access.contains('w'),
            is_executable: access.contains('x'),
            is_shared: access.ends_with('s'),
            offset,
            device: hex_pair(field()?, ':')?,
            inode: field()?.parse().ok()?,
            name: fields.next().unwrap_or_default().trim_ascii_start(),
            is_file_start: offset == 0,
            is_accessible: !access.starts_with("---"),
        })
    }

    /// lld does not pad segments in the file, so several of a small library's begin in its first page. All but the last
    /// of those are one page long. Writable segments come last, so a read-only one after them is of another load.
    fn shares_first_page_with(&self, last: &Self) -> bool {
        (last.device, last.inode, last.offset) == (self.device, self.inode, 0)
            && last.addresses.end.wrapping_sub(last.addresses.start) == procfs::page_size()
            && self.addresses.start.wrapping_sub(last.addresses.end) <= MAX_SEGMENT_GAP
            && (self.is_writable || !last.is_writable)
    }
}

fn hex_pair(text: &str, separator: char) -> Option<(u64, u64)> {
    let (first, second) = text.split_once(separator)?;
    Some((u64::from_str_radix(first, 16).ok()?, u64::from_str_radix(second, 16).ok()?))
}
