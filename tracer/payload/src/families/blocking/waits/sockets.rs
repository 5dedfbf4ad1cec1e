//! What only sockets do: calling an address, passing descriptors, and timeouts of their own.
//!
//! An address may be read only once the kernel has accepted it, and by then the listener may be awake. So a caller
//! first notes that it is calling somebody, and afterwards whom.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use forkline_shm_ring::links::{Phase, Wake};
use forkline_wire::action::Action;
use forkline_wire::wait::{ObjectKind, Outcome};

use super::access::{Access, access};
use super::wait::{Wait, outcome_of};
use super::{channels, notes};
use crate::families::blocking::call::{
    Call, EAGAIN, ECONNREFUSED, EHOSTUNREACH, EINPROGRESS, EINTR, ENETUNREACH, ETIMEDOUT,
};
use crate::runtime::descriptors::{self, Address, Name};
use crate::runtime::links::{self, Class};
use crate::sys::descriptor::AddressBuffer;

const SOL_SOCKET: i32 = 1;
const SCM_RIGHTS: i32 = 1;
/// `SO_RCVTIMEO` and `SO_SNDTIMEO`, in their old and new forms.
const TIMEOUT_OPTIONS: [i32; 4] = [20, 21, 66, 67];

/// Whether the program has given any socket a timeout.
static HAS_TIMEOUTS: AtomicBool = AtomicBool::new(false);

/// `struct msghdr`
#[repr(C)]
struct Message {
    name: *const u8,
    name_len: u32,
    vectors: [usize; 2],
    control: *const u8,
    control_len: u32,
}

/// # Safety
/// Unless `address` is null, the kernel has read or written `len` bytes there.
unsafe fn bytes_at<'a>(address: *const u8, len: usize) -> &'a [u8] {
    // SAFETY: the caller vouches for the memory.
    if address.is_null() { &[] } else { unsafe { core::slice::from_raw_parts(address, len) } }
}

/// The `sockaddr` that the call was given, if its result shows that the kernel has read it.
fn called_address(call: &Call) -> Option<&[u8]> {
    let later_errors = [EINPROGRESS, EINTR, ECONNREFUSED, ETIMEDOUT, EHOSTUNREACH, ENETUNREACH];
    let (address, len) = match call.action {
        Action::Connect if call.status() == 0 || later_errors.contains(&call.error()) => {
            (call.argument(1), call.int(2))
        }
        Action::SendTo if call.status() >= 0 => (call.argument(4), call.int(5)),
        Action::SendMessage if call.status() >= 0 => {
            // SAFETY: the kernel has read the header.
            let message = unsafe { call.read::<Message>(1) }?;
            (message.name as usize, message.name_len as i32)
        }
        _ => return None,
    };
    // SAFETY: the kernel has read this much.
    Some(unsafe { bytes_at(address as _, usize::try_from(len).ok()?.min(size_of::<AddressBuffer>())) })
}

pub fn before_calling(call: &mut Call) {
    let is_calling = match call.action {
        Action::SendTo => call.argument(4) != 0,
        Action::SendMessage => descriptors::get(call.int(0)).is_none_or(|it| it.kind == ObjectKind::Listener),
        _ => true,
    };
    if call.action != Action::Connect {
        channels::note_transfer(call);
    }
    if is_calling && call.start != 0 {
        call.saved = 1;
        notes::leave_at(Class::Calling.key(0), Phase::InCall, call.start);
    }
}

/// `channel` is the listener's that was reached, or 0.
fn end_calling(call: &Call, channel: u64) {
    if call.saved == 0 || call.end == 0 {
        return;
    }
    if channel != 0 {
        notes::leave_at(Class::Data.key(channel), Phase::Done, call.end);
    }
    notes::leave_at(Class::Calling.key(0), Phase::Done, call.end);
}

pub fn after_send(call: &Call) {
    channels::note_transfer(call);
    if call.saved != 0 {
        let address = called_address(call).and_then(Address::parse);
        end_calling(call, address.map_or(0, |address| address.called_channel(None, true)));
    }
}

pub fn after_connect(call: &Call) {
    let is_connecting = matches!(call.error(), 0 | EINPROGRESS | EINTR);
    let channel = match access() {
        Access::Full if is_connecting => descriptors::learn_socket(call.int(0), called_address(call)),
        _ => None,
    };
    end_calling(call, channel.unwrap_or(0));
}

/// Who has called the listener with this channel during the wait.
pub fn caller(call: &Call, channel: u64) -> Option<Wake> {
    // In this order, a caller that finishes meanwhile is found in one place or the other.
    let calling = notes::during(call, Class::Calling.key(0));
    let is_likely = |wake: &Wake| wake.phase == Phase::InCall && notes::is_recent(call, wake);
    notes::during(call, Class::Data.key(channel)).or(calling.filter(is_likely))
}

pub fn describe_connect(call: &Call) -> Wait {
    let inode = descriptors::get(call.int(0)).map_or(0, |descriptor| descriptor.inode);
    let outcome = match call.error() {
        EINPROGRESS | EAGAIN if may_have_timed_out(call, ObjectKind::Socket) => Outcome::TimedOut,
        EINPROGRESS => Outcome::DidNotWait,
        error => outcome_of(error),
    };
    Wait { name: Name::of(called_address(call).unwrap_or(&[])), outcome, ..Wait::on(ObjectKind::Socket, inode) }
}

/// Learns the descriptors that came with the message.
pub fn after_receive(call: &Call) {
    channels::note_transfer(call);
    // SAFETY: after a success, the kernel has filled in the header and as much control data as that says.
    let mut control = unsafe {
        let message = if call.status() >= 0 { call.read::<Message>(1) } else { None };
        message.map_or(&[][..], |message| bytes_at(message.control, message.control_len as usize))
    };
    // A `struct cmsghdr` is a length of two words, a level and a type.
    while let [len, _, level, kind, data @ ..] = control.as_chunks::<4>().0 {
        let len = u32::from_ne_bytes(*len) as usize;
        let Some(data_len) = len.checked_sub(16) else { return };
        if [*level, *kind].map(i32::from_ne_bytes) == [SOL_SOCKET, SCM_RIGHTS] && access() == Access::Full {
            for fd in data.iter().take(data_len / 4) {
                descriptors::learn(i32::from_ne_bytes(*fd), None);
            }
        }
        control = control.get(len.next_multiple_of(8)..).unwrap_or(&[]);
    }
}

pub fn after_set_option(call: &Call) {
    if call.status() == 0 && call.int(1) == SOL_SOCKET && TIMEOUT_OPTIONS.contains(&call.int(2)) {
        HAS_TIMEOUTS.store(true, Relaxed);
    }
}

/// A socket's own timeout gives the same error as a socket that does not block. It lasts at least a millisecond.
pub fn may_have_timed_out(call: &Call, kind: ObjectKind) -> bool {
    matches!(kind, ObjectKind::Socket | ObjectKind::Listener | ObjectKind::Unknown)
        && HAS_TIMEOUTS.load(Relaxed)
        && call.end.wrapping_sub(call.start) >= links::ticks_per_ms()
}
