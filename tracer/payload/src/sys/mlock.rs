//! System calls for memory that a target locks.

use core::ops::Range;

use super::call::call;
use super::file::File;
use crate::arch::nr;

pub fn lock_all(flags: usize) -> Option<()> {
    // SAFETY: locking and unlocking change no contents.
    unsafe { call(nr::MLOCKALL, [flags]) }.map(drop)
}

/// Ignores pages that cannot be faulted in, as `mlockall` does.
pub fn lock(pages: Range<usize>, on_fault: bool) {
    // SAFETY: locking and unlocking change no contents.
    unsafe { call(if on_fault { nr::MLOCK2 } else { nr::MLOCK }, [pages.start, pages.len(), on_fault.into()]) };
}

pub fn unlock(pages: Range<usize>) {
    if !pages.is_empty() {
        // SAFETY: locking and unlocking change no contents.
        unsafe { call(nr::MUNLOCK, [pages.start, pages.len()]) };
    }
}

/// Visits each mapping in the user half of the address space, lowest first.
pub fn for_each_mapping(visit: &mut dyn FnMut(Range<usize>)) -> Option<()> {
    let (file, mut buffer) = (File::open(c"/proc/self/maps", 0)?, [0; 512]);
    // Each line begins with `start-end `, in hexadecimal.
    let (mut bounds, mut field) = ([0usize; 2], 0);
    loop {
        let bytes = file.read(&mut buffer)?;
        if bytes.is_empty() {
            return Some(());
        }
        for &byte in bytes {
            match (byte, bounds.get_mut(field), char::from(byte).to_digit(16)) {
                (b'\n', ..) => {
                    if isize::try_from(bounds[0]).is_ok() {
                        visit(bounds[0]..bounds[1]);
                    }
                    (bounds, field) = ([0; 2], 0);
                }
                (_, Some(bound), Some(digit)) => *bound = *bound << 4 | digit as usize,
                (_, Some(_), None) => field += 1,
                (_, None, _) => {}
            }
        }
    }
}
