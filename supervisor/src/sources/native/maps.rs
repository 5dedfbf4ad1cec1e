//! Parses `/proc/PID/maps`.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

const VDSO: &str = "[vdso]";

/// A mapping of code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub device: (u64, u64),
    pub inode: u64,
    pub path: PathBuf,
    pub is_deleted: bool,
    /// Where the start of the same file is mapped.
    pub header_address: Option<u64>,
}

impl Region {
    pub fn is_vdso(&self) -> bool {
        self.path == Path::new(VDSO)
    }

    pub fn may_be_elf(&self) -> bool {
        self.is_vdso() || self.path.is_absolute()
    }

    /// Whether it has a path only because the kernel gives one to all shared memory.
    pub fn is_shared_memory(&self) -> bool {
        let path = self.path.as_os_str().as_bytes();
        ["/memfd:", "/dev/zero", "/SYSV", "/anon_hugepage"].iter().any(|prefix| path.starts_with(prefix.as_bytes()))
    }

    pub fn is_same_mapping(&self, other: &Self) -> bool {
        let identity = |region: &Self| (region.addresses.start, region.offset, region.device, region.inode);
        identity(self) == identity(other)
    }
}

/// In order of address.
pub fn executable_regions(maps: &[u8]) -> Vec<Region> {
    let mut header_addresses = FxHashMap::default();
    let regions = maps.split(|&byte| byte == b'\n').filter_map(|line| {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut field = || str::from_utf8(fields.next()?).ok();
        let (start, end) = hex_pair(field()?, '-')?;
        let is_executable = field()?.contains('x');
        let offset = u64::from_str_radix(field()?, 16).ok()?;
        let (device, inode) = (hex_pair(field()?, ':')?, field()?.parse().ok()?);
        if offset == 0 {
            header_addresses.insert((device, inode), start);
        }
        let name = fields.next().filter(|_| is_executable).map(<[u8]>::trim_ascii_start)?;
        let deleted = name.strip_suffix(b" (deleted)");
        Some(Region {
            addresses: start..end,
            offset,
            device,
            inode,
            path: OsStr::from_bytes(deleted.unwrap_or(name)).into(),
            is_deleted: deleted.is_some(),
            header_address: header_addresses.get(&(device, inode)).copied(),
        })
    });
    let mut regions: Vec<Region> = regions.collect();
    // The file is read in parts, and the process may change its mappings between them.
    regions.sort_by_key(|region| region.addresses.start);
    regions
}

fn hex_pair(text: &str, separator: char) -> Option<(u64, u64)> {
    let (first, second) = text.split_once(separator)?;
    Some((u64::from_str_radix(first, 16).ok()?, u64::from_str_radix(second, 16).ok()?))
}
