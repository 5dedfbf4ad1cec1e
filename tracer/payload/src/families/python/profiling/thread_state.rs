//! The fields of a `PyThreadState` that hold its profile and trace functions, in Python 3.10 and 3.11.
//!
//! The C API for them also replaces their objects, and tells the program's audit hooks.

use core::ffi::c_int;

use crate::families::python::api::{self, Pointer};

/// `Py_tracefunc`
pub type Hook = unsafe extern "C" fn(object: Pointer, frame: Pointer, event: c_int, value: Pointer) -> c_int;

/// The offset of `tracing`, which is not 0 while a hook runs.
const TRACING_OFFSET: usize = 44;
/// The offset of the [`Hooks`] in each version.
const HOOKS_OFFSET_3_10: usize = 48;
const HOOKS_OFFSET_3_11: usize = 56;
const FRAME_SUSPENDED: i8 = -1;
/// The offset of `f_state` in a frame object of Python 3.10.
const FRAME_STATE_OFFSET: usize = 108;
/// How far a generator's `gi_frame_state` lies before its frame, in Python 3.11.
const GENERATOR_STATE_DISTANCE: usize = 5;

/// Three fields that follow each other.
#[repr(C)]
struct Hooks {
    cframe: *mut CFrame,
    profile: Option<Hook>,
    trace: Option<Hook>,
}

#[repr(C)]
struct CFrame {
    /// In Python 3.10, the low byte of a number that is 0 or 1.
    use_tracing: u8,
    /// Only in Python 3.11.
    current_frame: usize,
}

/// A thread state of the main interpreter. It exists only while no other thread uses or frees the state.
#[derive(Clone, Copy)]
pub struct ThreadState(usize);

impl ThreadState {
    /// # Safety
    /// `state` is null, or a thread state that no other thread uses or frees while the result lives.
    pub unsafe fn if_in_main_interpreter(state: usize) -> Option<Self> {
        // SAFETY: as the caller promises.
        (state != 0 && unsafe { api::PyThreadState_GetInterpreter(state) == api::PyInterpreterState_Main() })
            .then_some(Self(state))
    }

    /// # Safety
    /// The thread keeps the GIL while the result lives.
    pub unsafe fn current() -> Option<Self> {
        // SAFETY: as the caller promises.
        unsafe { Self::if_in_main_interpreter(api::PyThreadState_Get()) }
    }

    /// # Safety
    /// The thread keeps the GIL while the results live.
    pub unsafe fn all() -> impl Iterator<Item = Self> {
        // SAFETY: the GIL keeps the states in the list.
        unsafe {
            let first = api::PyInterpreterState_ThreadHead(api::PyInterpreterState_Main());
            let states =
                core::iter::successors(Some(first), |&state| (state != 0).then(|| api::PyThreadState_Next(state)));
            states.filter(|&state| state != 0).map(Self)
        }
    }

    /// Whether the generator that is leaving `frame` will go on later.
    ///
    /// # Safety
    /// `frame` is the object of the running frame, which is that of a generator or a coroutine.
    pub unsafe fn is_yielding(frame: Pointer) -> bool {
        // SAFETY: as the caller promises.
        unsafe {
            let state = match api::minor_version() {
                10 => frame + FRAME_STATE_OFFSET,
                _ => (*(*Self(api::PyThreadState_Get()).hooks()).cframe).current_frame - GENERATOR_STATE_DISTANCE,
            };
            *(state as *const i8) == FRAME_SUSPENDED
        }
    }

    fn hooks(self) -> *mut Hooks {
        (self.0 + if api::minor_version() == 10 { HOOKS_OFFSET_3_10 } else { HOOKS_OFFSET_3_11 }) as *mut Hooks
    }

    pub fn profile(self) -> Option<Hook> {
        // SAFETY: no other thread uses or frees the state while `self` exists.
        unsafe { (*self.hooks()).profile }
    }

    pub fn trace(self) -> Option<Hook> {
        // SAFETY: no other thread uses or frees the state while `self` exists.
        unsafe { (*self.hooks()).trace }
    }

    pub fn set_profile(self, hook: Option<Hook>) {
        // SAFETY: no other thread uses or frees the state while `self` exists.
        unsafe { (*self.hooks()).profile = hook };
        self.update_tracing();
    }

    pub fn set_trace(self, hook: Option<Hook>) {
        // SAFETY: no other thread uses or frees the state while `self` exists.
        unsafe { (*self.hooks()).trace = hook };
        self.update_tracing();
    }

    /// Tells the eval loop whether to call the hooks. While one of them runs, the interpreter does that afterwards.
    fn update_tracing(self) {
        let on = if api::minor_version() == 10 { 1 } else { u8::MAX };
        // SAFETY: no other thread uses or frees the state while `self` exists, and it always has a `cframe`.
        unsafe {
            if *((self.0 + TRACING_OFFSET) as *const c_int) == 0 {
                (*(*self.hooks()).cframe).use_tracing = if self.profile().or(self.trace()).is_some() { on } else { 0 };
            }
        }
    }
}
