//! Makes py-spy read the target through the descriptor that the supervisor opened.
//!
//! py-spy takes a pid and calls `process_vm_readv`, which Yama refuses the reader, and it has no other way in. So
//! this binary has its own `process_vm_readv`, which the linker prefers to libc's. Outside [`lend`] it is the system
//! call.

use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::os::unix::fs::FileExt;

use libc::{c_ulong, iovec, pid_t};
use nix::errno::Errno;
use rustc_hash::FxHashMap;

/// A block never spans two pages. py-spy makes six small reads for each frame, and most fall in a block that it has had
/// already.
const BLOCK_BYTES: usize = 1024;
const MAX_BLOCKS: usize = 16 * 1024;

struct Memory {
    file: File,
    blocks: FxHashMap<usize, Box<[u8; BLOCK_BYTES]>>,
}

thread_local! {
    static LENT: RefCell<Option<Memory>> = const { RefCell::new(None) };
}

/// While `work` runs, every read of another process is a read of `file`, whatever pid it names.
pub fn lend<T>(file: File, work: impl FnOnce() -> T) -> T {
    LENT.set(Some(Memory { file, blocks: FxHashMap::default() }));
    let result = work();
    LENT.set(None);
    result
}

/// Makes the next reads see the memory as it is now.
pub fn refresh() {
    LENT.with_borrow_mut(|lent| {
        if let Some(memory) = lent {
            memory.blocks.clear();
        }
    });
}

pub fn read_u32(address: usize) -> Option<u32> {
    let mut bytes = [0; 4];
    LENT.with_borrow_mut(|lent| lent.as_mut()?.read(address, &mut bytes))?;
    Some(u32::from_ne_bytes(bytes))
}

impl Memory {
    fn read(&mut self, mut address: usize, mut rest: &mut [u8]) -> Option<()> {
        if rest.len() > 4 * BLOCK_BYTES || self.blocks.len() >= MAX_BLOCKS {
            return self.file.read_exact_at(rest, address as u64).ok();
        }
        while !rest.is_empty() {
            let offset = address % BLOCK_BYTES;
            let block = match self.blocks.entry(address - offset) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => {
                    let mut block = Box::new([0; BLOCK_BYTES]);
                    self.file.read_exact_at(&mut *block, *place.key() as u64).ok()?;
                    place.insert(block)
                }
            };
            let (part, later) = rest.split_at_mut(rest.len().min(BLOCK_BYTES - offset));
            part.copy_from_slice(&block[offset..][..part.len()]);
            (address, rest) = (address.checked_add(part.len())?, later);
        }
        Some(())
    }
}

/// # Safety
/// As for libc's: the arrays have the lengths given, and the local vectors describe writable memory.
#[unsafe(no_mangle)]
unsafe extern "C" fn process_vm_readv(
    pid: pid_t,
    local: *const iovec,
    local_count: c_ulong,
    remote: *const iovec,
    remote_count: c_ulong,
    flags: c_ulong,
) -> isize {
    LENT.with_borrow_mut(|lent| match lent {
        Some(memory) if (local_count, remote_count) == (1, 1) => {
            // SAFETY: each array has one element, and the caller lets us write to what the local one describes.
            let (buffer, address) = unsafe {
                let len = (*local).iov_len.min((*remote).iov_len);
                (std::slice::from_raw_parts_mut((*local).iov_base.cast(), len), (*remote).iov_base as usize)
            };
            if memory.read(address, buffer).is_some() {
                return buffer.len() as isize;
            }
            Errno::EFAULT.set();
            -1
        }
        // SAFETY: this is the call that the caller vouched for.
        _ => unsafe {
            libc::syscall(libc::SYS_process_vm_readv, pid, local, local_count, remote, remote_count, flags) as isize
        },
    })
}
