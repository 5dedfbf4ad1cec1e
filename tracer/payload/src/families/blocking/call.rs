//! One call of a hooked function, as its hook sees it.

use core::ffi::c_int;

use forkline_shm_ring::links::Wake;
use forkline_wire::action::Action;

use crate::arch::LibcObject;
use crate::sys::libc;

pub const ENOENT: c_int = 2;
pub const EINTR: c_int = 4;
pub const ECHILD: c_int = 10;
pub const EAGAIN: c_int = 11;
pub const EACCES: c_int = 13;
pub const EEXIST: c_int = 17;
pub const ENETUNREACH: c_int = 101;
pub const ETIMEDOUT: c_int = 110;
pub const ECONNREFUSED: c_int = 111;
pub const EHOSTUNREACH: c_int = 113;
pub const EINPROGRESS: c_int = 115;

pub struct Call {
    pub action: Action,
    arguments: [usize; 6],
    /// The tick at which it began, or 0 if it is not timed.
    pub start: u64,
    /// The tick at which it returned, or 0 if it has not or is not timed.
    pub end: u64,
    /// The whole register.
    pub result: isize,
    /// What had to be read before the call, since the call destroys it. The action says what that is.
    pub saved: u64,
    /// A note that the call's own has since replaced.
    pub replaced: Option<Wake>,
}

impl Call {
    /// # Safety
    /// These are the target's arguments for a function with this action.
    #[inline(always)]
    pub unsafe fn new(action: Action, arguments: [usize; 6]) -> Self {
        Self { action, arguments, start: 0, end: 0, result: 0, saved: 0, replaced: None }
    }

    #[inline(always)]
    pub fn argument(&self, index: u8) -> usize {
        self.arguments.get(usize::from(index)).copied().unwrap_or(0)
    }

    #[inline(always)]
    pub fn int(&self, index: u8) -> i32 {
        self.argument(index) as i32
    }

    /// Most of the functions return an `int`, and the upper half of the register is then garbage.
    #[inline(always)]
    pub fn status(&self) -> i32 {
        self.result as i32
    }

    /// `errno` if the call returned -1, and otherwise 0.
    pub fn error(&self) -> c_int {
        if self.status() == -1 { libc::errno() } else { 0 }
    }

    /// An argument that the action says is one of libc's objects, which libc reads too.
    #[inline(always)]
    pub fn object(&self, index: u8) -> LibcObject {
        // SAFETY: `new` was given the target's own arguments.
        unsafe { LibcObject::new(self.argument(index), libc::is_glibc()) }
    }

    /// The same for a `FILE` or a `DIR`, which libc may let be null.
    pub fn stream(&self, index: u8) -> Option<LibcObject> {
        (self.argument(index) != 0).then(|| self.object(index))
    }

    /// What an argument points to, unless it is null.
    ///
    /// # Safety
    /// The kernel or libc has read or written a whole `T` there, or is certain to.
    pub unsafe fn read<T>(&self, index: u8) -> Option<T> {
        let address = self.argument(index) as *const T;
        // SAFETY: the caller vouches for the memory.
        (!address.is_null()).then(|| unsafe { address.read_unaligned() })
    }

    /// The first `count` elements of the array that an argument points to.
    ///
    /// # Safety
    /// The kernel has read or written them.
    pub unsafe fn array<T>(&self, index: u8, count: usize) -> impl Iterator<Item = T> {
        let first = self.argument(index) as *const T;
        // SAFETY: the caller vouches for the memory.
        (0..if first.is_null() { 0 } else { count }).map(move |at| unsafe { first.add(at).read_unaligned() })
    }

    /// The string that an argument points to. Null reads as empty.
    ///
    /// # Safety
    /// The kernel or libc has read it.
    pub unsafe fn text(&self, index: u8) -> &[u8] {
        // SAFETY: the caller vouches for the memory.
        unsafe { libc::narrow_text(self.argument(index) as _) }.bytes
    }
}
