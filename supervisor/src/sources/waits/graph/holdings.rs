//! The resources that a process has.

use forkline_tracer::proc::{Dir, FileType};

use crate::sources::waits::thread::{Resource, shared_files};

/// A list of mappings costs about as much to read as this many descriptors.
const MAPS_ENTRIES: usize = 32;

pub struct Listing {
    pub resources: Vec<Resource>,
    /// How many descriptors were examined.
    pub entries: usize,
}

/// The resources that are found in one way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Channels,
    Locks,
    Mappings,
}

impl Class {
    pub const ALL: [Self; 3] = [Self::Channels, Self::Locks, Self::Mappings];

    pub fn of(resource: Resource) -> Self {
        match resource {
            Resource::ReadEnd(_) | Resource::WriteEnd(_) | Resource::Socket(_) => Self::Channels,
            Resource::Lock(_) => Self::Locks,
            Resource::Mapping(_) => Self::Mappings,
        }
    }

    /// `None` if the process cannot be read. It examines at most `limit` descriptors.
    pub fn read(self, dir: &Dir, limit: usize) -> Option<Listing> {
        if self == Self::Mappings {
            return Some(Listing {
                resources: shared_files(dir)?.map(Resource::Mapping).collect(),
                entries: MAPS_ENTRIES,
            });
        }
        let descriptors = Vec::from_iter(dir.descriptors().ok()?.take(limit));
        let (mut resources, mut is_readable) = (Vec::new(), descriptors.is_empty());
        let entries = descriptors.len();
        for (fd, file) in dir.open_files(descriptors).ok()? {
            is_readable = true;
            match (self, file.file_type) {
                (Self::Channels, FileType::Pipe) => {
                    resources.extend(file.can_read.then_some(Resource::ReadEnd(file.id)));
                    resources.extend(file.can_write.then_some(Resource::WriteEnd(file.id)));
                }
                (Self::Channels, FileType::Socket) => resources.push(Resource::Socket(file.id)),
                (Self::Locks, _) if !file.is_channel() && has_lock(dir, fd) => resources.push(Resource::Lock(file.id)),
                _ => {}
            }
        }
        is_readable.then_some(Listing { resources, entries })
    }
}

fn has_lock(dir: &Dir, fd: u32) -> bool {
    dir.read(&format!("fdinfo/{fd}")).is_ok_and(|info| memchr::memmem::find(&info, b"\nlock:").is_some())
}
