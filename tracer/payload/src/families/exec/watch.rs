//! What is done around each exec: before it, whether it goes on with the last failure, and after it, what failed.

use core::ffi::c_char;

use super::report;
use super::search;
use super::slot::Slot;
use crate::arch::AT_FDCWD;
use crate::runtime::abi::SlotState;
use crate::runtime::mailbox;
use crate::sys::{self, libc};

const ENOEXEC: i32 = 8;
const EFAULT: i32 = 14;
const EINVAL: i32 = 22;
const ENOSYS: i32 = 38;

/// What a call asks for. The pointers are the target's, and may be bad.
#[derive(Clone, Copy)]
pub struct Request {
    pub(super) path: *const c_char,
    pub(super) argv: *const *const c_char,
    pub(super) envp: *const *const c_char,
    pub(super) directory_fd: i32,
    /// Whether libc looks for a name with no slash along `PATH`.
    pub(super) is_on_path: bool,
}

impl Request {
    pub fn new(path: usize, argv: usize, envp: usize) -> Self {
        Self::at(AT_FDCWD, path, argv, envp)
    }

    pub fn at(directory_fd: usize, path: usize, argv: usize, envp: usize) -> Self {
        Self { path: path as _, argv: argv as _, envp: envp as _, directory_fd: directory_fd as i32, is_on_path: false }
    }

    pub(super) fn on_path(name: usize, argv: usize, envp: usize) -> Self {
        Self { is_on_path: true, ..Self::new(name, argv, envp) }
    }
}

/// Makes the target's exec through `call`, and takes note if it fails.
///
/// # Safety
/// `call` makes the exec that `request` describes.
#[inline(always)]
pub unsafe fn watch(request: Request, call: impl FnOnce() -> isize) -> isize {
    let earlier = Slot::find(SlotState::Tentative).and_then(|slot| continue_or_report(slot, &request));
    let result = call();
    let errno = libc::errno();
    // SAFETY: the exec has just failed with this error.
    unsafe { note_failure(&request, errno, earlier) };
    libc::set_errno(errno);
    result
}

/// Hides the thread's last failure if this exec is another try at the same program. Otherwise that failure was final,
/// and this is the last chance to report it.
#[inline(never)]
fn continue_or_report(slot: Slot, request: &Request) -> Option<Slot> {
    // Nothing has checked the pointer yet. The next try of a search along `PATH` is trusted, so that it costs nothing.
    let is_trusted = search::is_plausible(request.path) && search::is_under_way(slot.get(), request);
    if !is_trusted && (mailbox::must_avoid_syscalls() || !sys::is_readable_path(request.path)) {
        return slot.change_state(SlotState::Tentative, SlotState::Retrying);
    }
    // SAFETY: the path is readable.
    let (_, name) = search::split(unsafe { libc::narrow_text(request.path) }.bytes);
    // A file that the kernel cannot run is given to a shell, as a script.
    let is_fallback = slot.get().errno == ENOEXEC as u64 && name.ends_with(b"sh");
    if is_fallback || name == slot.get().name() {
        return slot.change_state(SlotState::Tentative, SlotState::Retrying);
    }
    slot.change_state(SlotState::Tentative, SlotState::Final);
    report::notify_tracer();
    None
}

/// # Safety
/// The request has just failed with this error.
#[inline(never)]
pub(super) unsafe fn note_failure(request: &Request, errno: i32, earlier: Option<Slot>) {
    let is_unread = matches!(errno, EFAULT | EINVAL | ENOSYS);
    let is_readable = !is_unread || (!mailbox::must_avoid_syscalls() && sys::is_readable_path(request.path));
    // SAFETY: libc or the kernel has read the path.
    let path = if is_readable { unsafe { libc::narrow_text(request.path) }.bytes } else { &[] };
    let (directory, name) = search::split(path);
    let is_libc_search = request.is_on_path && directory.is_empty();
    if let Some(mut slot) = earlier.and_then(|slot| slot.change_state(SlotState::Retrying, SlotState::Writing)) {
        if name == slot.get().name() && !is_libc_search {
            // SAFETY: the kernel has got past the arguments' addresses, or has had no use for them.
            search::add_try(slot.get_mut(), directory, errno, unsafe { search::count_directories(request) });
            slot.change_state(SlotState::Writing, SlotState::Tentative);
            return;
        }
        slot.change_state(SlotState::Writing, SlotState::Final);
        report::notify_tracer();
    }
    let Some(mut slot) = report::claim_slot() else { return };
    let directories = if is_libc_search { search::libc_directories().to_bytes() } else { directory };
    slot.get_mut().start(name, directories, errno, request.directory_fd);
    slot.get_mut().is_search = is_libc_search.into();
    // SAFETY: the error is not one for a bad address, so the kernel has got past the arrays or had no use for them.
    let may_go_on = errno == ENOEXEC || (!is_libc_search && !is_unread && unsafe { search::may_be_try(request, path) });
    if may_go_on {
        slot.change_state(SlotState::Writing, SlotState::Tentative);
    } else {
        slot.change_state(SlotState::Writing, SlotState::Final);
        report::notify_tracer();
    }
}
