//! Finds the shared mapping that a futex lies in.

use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use forkline_tracer::proc::{Dir, FileId, MapsLine};

use super::look::Look;

const MAX_PRIVATE_ADDRESSES: usize = 64;
/// Shared memory may be mapped in a private address's place, and only the whole list shows that.
const PRIVATE_ADDRESS_LIFETIME: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct SharedMapping {
    addresses: Range<u64>,
    pub file: FileId,
    name: Vec<u8>,
}

impl SharedMapping {
    /// Whether `sem_open` made it. A new one is mapped by a temporary name, which has no prefix before glibc 2.34.
    pub fn is_semaphore(&self) -> bool {
        let Some(name) = self.name.strip_prefix(b"/dev/shm/") else { return false };
        let is_temporary = name.strip_suffix(b" (deleted)").is_some_and(|name| name.len() == "XXXXXX".len());
        name.starts_with(b"sem.") || (is_temporary && self.addresses.end - self.addresses.start == procfs::page_size())
    }

    /// Whether a process that does not have it could still open it. A System V segment's name is its key.
    pub fn has_name(&self) -> bool {
        !self.name.ends_with(b" (deleted)")
            || (self.name.starts_with(b"/SYSV") && !self.name.starts_with(b"/SYSV00000000"))
    }

    /// One link costs far less than the whole list.
    fn is_still_there(&self, dir: &Dir) -> bool {
        let link = dir.path(&format!("map_files/{:x}-{:x}", self.addresses.start, self.addresses.end));
        fs::read_link(link).is_ok_and(|path| path.as_os_str().as_bytes() == self.name)
    }
}

pub enum Place {
    Shared(SharedMapping),
    Private,
    Unknown,
}

/// What is remembered of one process's mappings.
#[derive(Default)]
pub struct Mappings {
    shared: Vec<SharedMapping>,
    /// Each with the time when it was found to be private, the latest first.
    private_addresses: Vec<(u64, Instant)>,
}

impl Mappings {
    pub fn find(&mut self, address: u64, look: &mut Look) -> Place {
        if let Some(known) = self.at(address).filter(|known| known.is_still_there(&look.dir)) {
            return Place::Shared(known.clone());
        }
        self.private_addresses.retain(|(_, found)| found.elapsed() < PRIVATE_ADDRESS_LIFETIME);
        if self.private_addresses.iter().any(|&(known, _)| known == address) {
            return Place::Private;
        }
        let Some(shared) = look.costly(read_shared) else { return Place::Unknown };
        self.shared = shared;
        if let Some(found) = self.at(address) {
            return Place::Shared(found.clone());
        }
        self.private_addresses.truncate(MAX_PRIVATE_ADDRESSES);
        self.private_addresses.insert(0, (address, Instant::now()));
        Place::Private
    }

    fn at(&self, address: u64) -> Option<&SharedMapping> {
        self.shared.iter().find(|mapping| mapping.addresses.contains(&address))
    }
}

fn read_shared(dir: &Dir) -> Option<Vec<SharedMapping>> {
    let maps = fs::read(dir.path("maps")).ok()?;
    let describe = |line: MapsLine| SharedMapping {
        file: FileId { device: (line.device.0 as u32, line.device.1 as u32), inode: line.inode },
        name: line.name.to_vec(),
        addresses: line.addresses,
    };
    Some(MapsLine::parse_all(&maps).filter(|line| line.is_shared).map(describe).collect())
}

/// The files of a process's shared mappings.
pub fn shared_files(dir: &Dir) -> Option<impl Iterator<Item = FileId> + use<>> {
    Some(read_shared(dir)?.into_iter().map(|mapping| mapping.file))
}
