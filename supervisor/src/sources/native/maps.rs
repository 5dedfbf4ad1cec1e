//! What the unwinder needs from `/proc/PID/maps`.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use forkline_tracer::proc::MapsLine;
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

/// The mappings that a stack could be in, in order of address. A fork shares its parent's.
#[derive(Clone, Default)]
pub struct WritableRanges(Arc<[Range<u64>]>);

impl WritableRanges {
    pub fn find(&self, address: u64) -> Option<Range<u64>> {
        let after = self.0.partition_point(|range| range.start <= address);
        self.0[..after].last().filter(|range| range.contains(&address)).cloned()
    }
}

/// The regions are in order of address.
pub fn parse(maps: &[u8]) -> (Vec<Region>, WritableRanges) {
    let (mut regions, mut writable, mut header_addresses) = (Vec::new(), Vec::new(), FxHashMap::default());
    for line in MapsLine::parse_all(maps) {
        let MapsLine { addresses, offset, device, inode, name, .. } = line;
        if line.is_file_start {
            header_addresses.insert((device, inode), addresses.start);
        }
        if line.is_writable {
            writable.push(addresses.clone());
        }
        if line.is_executable {
            let deleted = name.strip_suffix(b" (deleted)");
            regions.push(Region {
                addresses,
                offset,
                device,
                inode,
                path: OsStr::from_bytes(deleted.unwrap_or(name)).into(),
                is_deleted: deleted.is_some(),
                header_address: header_addresses.get(&(device, inode)).copied(),
            });
        }
    }
    // The file is read in parts, and the process may change its mappings between them.
    regions.sort_by_key(|region| region.addresses.start);
    writable.sort_by_key(|range| range.start);
    (regions, WritableRanges(writable.into()))
}
