//! Reads the target's environment without libc, and takes the preload out of it.

use core::ffi::c_char;
use core::sync::atomic::Ordering::Relaxed;

use super::abi::Mailbox;
use crate::sys::libc;

fn slots() -> impl Iterator<Item = *mut *const c_char> {
    // SAFETY: `environ` is null or a null-terminated array, and the walk stops at the terminator.
    unsafe {
        let first = Some(libc::environ).filter(|slot| !slot.is_null());
        core::iter::successors(first, |slot| Some(slot.wrapping_add(1))).take_while(|slot| !slot.read().is_null())
    }
}

/// Takes the tracer's `LD_PRELOAD` out of the environment.
///
/// Some runtimes find the auxiliary vector just past the array's end, so the array keeps its length: the entry is
/// either swapped for the user's, or leaves a gap of two words that reads as an `AT_IGNORE` entry.
pub fn remove_preload(mailbox: &Mailbox) {
    const AT_IGNORE: usize = 1;
    let [ours, theirs] =
        [&mailbox.preload_entry, &mailbox.displaced_entry].map(|word| word.load(Relaxed) as *const c_char);
    // SAFETY: these are slots of `environ`, which is writable, and the tracer's strings live as long as the program.
    unsafe {
        let Some(slot) = slots().find(|slot| slot.read() == ours) else { return };
        if !theirs.is_null() {
            slot.write(theirs);
        } else if slot.add(1).read() == ours {
            let later = (2..).take_while(|&index| !slot.add(index).read().is_null()).count();
            slot.copy_from(slot.add(2), later + 1);
            slot.add(later + 1).write(AT_IGNORE as *const c_char);
        }
    }
}

/// `None` if the variable is unset or empty. The value lasts until the program changes its environment.
pub fn variable<'a>(name: &[u8]) -> Option<&'a [u8]> {
    // SAFETY: the value is the tail of an entry, which is a C string.
    Some(unsafe { libc::narrow_text(find(name)?) }.bytes).filter(|value| !value.is_empty())
}

/// The entry's value, if it has this name.
///
/// # Safety
/// `entry` is a C string, and `name` has no NUL.
pub unsafe fn value_in(entry: *const c_char, name: &[u8]) -> Option<*const c_char> {
    // SAFETY: the comparison stops at the entry's terminator.
    let matches = name.iter().chain(b"=").enumerate().all(|(at, &byte)| unsafe { *entry.add(at) } as u8 == byte);
    matches.then(|| entry.wrapping_add(name.len() + 1))
}

/// `name` has no NUL.
pub fn find(name: &[u8]) -> Option<*const c_char> {
    // SAFETY: each slot is readable. Another thread's `unsetenv` may have just made it null.
    let mut entries = slots().map(|slot| unsafe { slot.read_volatile() }).filter(|entry| !entry.is_null());
    // SAFETY: an entry is a C string.
    entries.find_map(|entry| unsafe { value_in(entry, name) }).filter(|_| !name.is_empty())
}
