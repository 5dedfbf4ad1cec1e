//! What this process's descriptors are. A read or a wait may make no system call of ours, so the answers are found when
//! the program gets its ring, and from then on as each descriptor is created.
//!
//! Data flows through *channels*. A channel is a number on which the processes at both ends agree, or 0 for none.

mod address;
mod files;
mod sockets;
mod table;

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

pub use self::address::Address;
pub use self::files::{learn, learn_anonymous, learn_pipe};
pub use self::sockets::{learn_accepted, learn_pair, learn_socket};
pub use self::table::{Descriptor, Name, copy, erase, erase_range, get, has_channel, limit, mapping, name};
use crate::sys;

/// The search for open descriptors ends after this many closed ones in a row.
const MAX_GAP: i32 = 64;

#[unsafe(link_section = ".data")]
static IS_OPEN: AtomicBool = AtomicBool::new(false);

/// Fills the table, unless this program has. A child that `shares_parents_memory` has other descriptors than the
/// table's owner, so it leaves the table empty.
pub(super) fn open(shares_parents_memory: bool) {
    if table::map().is_none() || IS_OPEN.swap(true, Relaxed) || shares_parents_memory {
        return;
    }
    let mut last_open = 0;
    for fd in 0..table::CAPACITY as i32 {
        if sys::descriptor::flags(fd).is_some() {
            learn(fd, None);
            last_open = fd;
        } else if fd - last_open >= MAX_GAP {
            break;
        }
    }
}

/// The table was not kept up between two recordings.
pub(super) fn retire() {
    if IS_OPEN.swap(false, Relaxed) {
        erase_range(0..=u32::MAX);
    }
}

pub fn is_open() -> bool {
    IS_OPEN.load(Relaxed)
}
