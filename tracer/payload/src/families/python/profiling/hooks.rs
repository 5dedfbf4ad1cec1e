//! The profile function, and how it keeps its place beside the program's own.

use core::cell::Cell;
use core::ffi::{c_char, c_int};

use forkline_wire::Kind;
use forkline_wire::python::Status;

use super::builtin::Builtin;
use super::thread_state::{Hook, ThreadState};
use super::threads;
use crate::families::python::api::{self, Pointer};
use crate::families::python::calls::{self, Interest};
use crate::families::python::function::Function;
use crate::runtime::thread::thread_state;
use crate::sys::libc;

const TRACE_CALL: c_int = 0;
const TRACE_RETURN: c_int = 3;
const TRACE_C_CALL: c_int = 4;
const TRACE_C_EXCEPTION: c_int = 5;
const TRACE_C_RETURN: c_int = 6;

/// All zeros is the initial state.
struct Displaced {
    /// The program's own profile function, while [`on_event_and_pass_on`] has its place.
    profile: Cell<Option<Hook>>,
    /// The program's own trace function, while [`on_next_trace_event`] has its place.
    trace: Cell<Option<Hook>>,
    /// How many C functions are running whose calls the program's profile function has heard of.
    c_calls: Cell<u32>,
}

thread_state!("forkline_python_displaced": Displaced);

/// The program's `sys.setprofile`.
static SET_PROFILE: Builtin = Builtin::new();

/// # Safety
/// The thread holds the GIL, and no exception is set.
pub unsafe fn start(was_armed_before: bool) -> Status {
    // SAFETY: as the caller promises.
    unsafe {
        let is_ready = was_armed_before
            || api::PySys_AddAuditHook(on_audit_event, 0) == 0
                && SET_PROFILE.wrap(c"sys", c"setprofile", set_profile).is_some()
                && threads::watch_python_threads().is_some();
        if !is_ready {
            return Status::Failed;
        }
        threads::install_in_all();
    }
    Status::Armed
}

pub fn install_if_free(state: ThreadState) {
    if state.profile().is_none() && calls::interest() == Interest::Continues {
        state.set_profile(Some(on_event));
    }
}

fn is(hook: Option<Hook>, ours: Hook) -> bool {
    hook.is_some_and(|hook| core::ptr::fn_addr_eq(hook, ours))
}

unsafe extern "C" fn set_profile(module: Pointer, function: Pointer) -> Pointer {
    // SAFETY: the interpreter calls this with the GIL, and its arguments are passed on.
    unsafe {
        let result = SET_PROFILE.call(module, function);
        if let Some(state) = ThreadState::current() {
            reinstall(state);
        }
        result
    }
}

/// Native code such as cProfile's sets a profile function too. Each of these events comes just before the change.
unsafe extern "C" fn on_audit_event(event: *const c_char, _: Pointer, _: usize) -> c_int {
    // SAFETY: the interpreter calls this with the GIL and a C string.
    let (event, state) = unsafe { (libc::narrow_text(event).bytes, || ThreadState::current()) };
    match event {
        b"sys.setprofile" => {
            if let Some(state) = state().filter(|state| !is(state.trace(), on_next_trace_event)) {
                Displaced::current().trace.set(state.trace());
                state.set_trace(Some(on_next_trace_event));
            }
        }
        b"sys.settrace" => {
            if let Some(state) = state() {
                reinstall(state);
            }
        }
        _ => {}
    }
    0
}

/// The first code of ours that can run after the program has set a profile function. Python calls it before that one.
unsafe extern "C" fn on_next_trace_event(object: Pointer, frame: Pointer, event: c_int, value: Pointer) -> c_int {
    // SAFETY: the interpreter calls this with the GIL, and its arguments are passed on.
    unsafe {
        if let Some(state) = ThreadState::current() {
            reinstall(state);
        }
        Displaced::current().trace.get().map_or(0, |trace| trace(object, frame, event, value))
    }
}

/// After the program has set a profile function: puts ours in front of it, and restores the program's trace function.
fn reinstall(state: ThreadState) {
    if !is(state.trace(), on_next_trace_event) {
        return;
    }
    let (displaced, profile) = (Displaced::current(), state.profile());
    state.set_trace(displaced.trace.get());
    if profile.is_some() && !is(profile, on_event) && !is(profile, on_event_and_pass_on) {
        displaced.profile.set(profile);
        state.set_profile(Some(on_event_and_pass_on));
    } else if profile.is_none() {
        displaced.c_calls.set(0);
    }
    install_if_free(state);
}

unsafe extern "C" fn on_event(_: Pointer, frame: Pointer, event: c_int, _: Pointer) -> c_int {
    // SAFETY: the interpreter calls this with the GIL, the running frame and no exception set.
    unsafe { record(frame, event, None) };
    0
}

unsafe extern "C" fn on_event_and_pass_on(object: Pointer, frame: Pointer, event: c_int, value: Pointer) -> c_int {
    let Displaced { profile, c_calls, .. } = Displaced::current();
    // The end of a C function that began while the program had no profile function is reported only for our sake.
    let is_expected = match event {
        TRACE_C_CALL => {
            c_calls.set(c_calls.get().wrapping_add(1));
            true
        }
        TRACE_C_RETURN | TRACE_C_EXCEPTION => c_calls.replace(c_calls.get().saturating_sub(1)) > 0,
        _ => true,
    };
    // SAFETY: the interpreter calls this as it does `on_event`, and its arguments are passed on.
    unsafe {
        record(frame, event, profile.get());
        profile.get().filter(|_| is_expected).map_or(0, |profile| profile(object, frame, event, value))
    }
}

/// `successor` gets the place of the profile function once nobody is recording.
///
/// # Safety
/// The thread holds the GIL, `frame` is the running frame's object, and no exception is set.
#[inline(always)]
unsafe fn record(frame: Pointer, event: c_int, successor: Option<Hook>) {
    // SAFETY: as the caller promises. The frame keeps its code.
    unsafe {
        if event != TRACE_CALL && event != TRACE_RETURN {
            return;
        }
        let code = api::PyFrame_GetCode(frame);
        api::Py_DecRef(code);
        let interest = match Function::if_wanted(code) {
            None => calls::interest(),
            Some(function) if event == TRACE_CALL => calls::enter(function, frame, Kind::PythonResume),
            Some(function) if function.can_suspend() && ThreadState::is_yielding(frame) => {
                calls::leave(function, frame, Kind::PythonYield)
            }
            Some(function) => calls::leave(function, frame, Kind::PythonReturn),
        };
        if let Some(state) = (interest == Interest::Ended).then(|| ThreadState::current()).flatten() {
            state.set_profile(successor);
        }
    }
}
