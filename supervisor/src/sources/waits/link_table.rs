//! The main arena's link table, for any thread of the supervisor to read.

use std::fs::File;
use std::io;
use std::sync::Arc;

use forkline_shm_ring::arena::Settings;
use forkline_shm_ring::links::Links;

use crate::sys::shared_memory::SharedMemory;

/// The default has no table.
#[derive(Clone, Default)]
pub struct LinkTable(Option<Arc<SharedMemory>>);

impl LinkTable {
    /// `arena` is sealed against shrinking.
    pub fn map(arena: &File, settings: &Settings) -> io::Result<Self> {
        Ok(Self(Some(Arc::new(SharedMemory::map_read_only(arena, settings.front_bytes(), settings.links_bytes())?))))
    }

    /// The memory is read-only, so nothing may be noted in these.
    pub fn links(&self) -> Option<Links<'_>> {
        Links::new(self.0.as_ref()?.words())
    }
}
