//! A mapping that other processes can write at any moment.

use std::fs::File;
use std::io;
use std::sync::atomic::AtomicU64;

use memmap2::{MmapOptions, MmapRaw};

use super::address_space;

pub struct SharedMemory(MmapRaw);

impl SharedMemory {
    /// Nobody may shorten the file, or a later read would raise SIGBUS.
    pub fn map(file: &File, offset: usize, bytes: usize) -> io::Result<Self> {
        Self::options(offset, bytes)?.map_raw(file).map(Self)
    }

    /// The same for words that are only ever loaded.
    pub fn map_read_only(file: &File, offset: usize, bytes: usize) -> io::Result<Self> {
        Self::options(offset, bytes)?.map_raw_read_only(file).map(Self)
    }

    fn options(offset: usize, bytes: usize) -> io::Result<MmapOptions> {
        if !address_space::can_spare(bytes) {
            return Err(io::Error::other("`ulimit -v` leaves no room for it; raise that limit"));
        }
        let mut options = MmapOptions::new();
        options.offset(offset as u64).len(bytes);
        Ok(options)
    }

    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping lives as long as `self`, its file never shrinks, and atomics allow for other writers.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / 8) }
    }
}
