//! Hears of calls through `sys.monitoring`, from Python 3.12.
//!
//! Every function reports at first. One that is not wanted answers `DISABLE`, and runs its own instructions from then
//! on.

use core::ffi::{CStr, c_long};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use forkline_wire::Kind;
use forkline_wire::python::Status;

use super::api::{self, MethodDefinition, Owned, Pointer};
use super::calls::{self, Interest};
use super::function::Function;

/// The ids that `sys.monitoring` does not set aside for debuggers, coverage and cProfile, the least used first.
const TOOL_IDS: [c_long; 3] = [5, 4, 3];
const METH_FASTCALL: u32 = 0x80;
/// The offset in a `PyThreadState` of `cframe` in Python 3.12, whose first field is the running frame.
const CFRAME_OFFSET: usize = 56;
/// The offset of `current_frame` in later versions.
const CURRENT_FRAME_OFFSET: usize = 72;

type Callback = unsafe extern "C" fn(Pointer, *const Pointer, isize) -> Pointer;

// SAFETY: a definition is nothing but atomic numbers.
static DEFINITIONS: [MethodDefinition; 6] = unsafe { core::mem::zeroed() };
/// Both objects are immortal, so a callback returns them without a reference.
static NONE: AtomicUsize = AtomicUsize::new(0);
static DISABLE: AtomicUsize = AtomicUsize::new(0);

/// # Safety
/// The thread holds the GIL, and no exception is set.
pub unsafe fn start(was_armed_before: bool) -> Status {
    // SAFETY: as the caller promises.
    unsafe {
        let Some(monitoring) = Monitoring::get() else { return Status::Failed };
        let armed = if was_armed_before {
            monitoring.call(c"restart_events", [])
        } else {
            let Some(tool) = TOOL_IDS.into_iter().find_map(|id| monitoring.claim(id)) else { return Status::NoToolId };
            monitoring.subscribe(&tool)
        };
        if armed.is_some() { Status::Armed } else { Status::Failed }
    }
}

/// `sys.monitoring`. It exists only while its thread holds the GIL, which makes its methods sound.
struct Monitoring(Pointer);

impl Monitoring {
    /// # Safety
    /// The thread keeps the GIL while the result lives.
    unsafe fn get() -> Option<Self> {
        // SAFETY: as the caller promises.
        Some(Self(unsafe { api::PySys_GetObject(c"monitoring".as_ptr()) })).filter(|module| module.0 != 0)
    }

    fn call<const N: usize>(&self, name: &CStr, arguments: [&Owned; N]) -> Option<Owned> {
        let arguments = arguments.map(Owned::pointer);
        // SAFETY: the thread holds the GIL, and the references keep the arguments.
        unsafe {
            let function = Owned::attribute(self.0, name)?;
            Owned::new(api::PyObject_Vectorcall(function.pointer(), arguments.as_ptr(), N, 0))
        }
    }

    fn number(&self, value: c_long) -> Option<Owned> {
        // SAFETY: the thread holds the GIL.
        unsafe { Owned::new(api::PyLong_FromLong(value)) }
    }

    fn claim(&self, id: c_long) -> Option<Owned> {
        // SAFETY: the thread holds the GIL.
        let (tool, name) = (self.number(id)?, unsafe { Owned::new(api::PyUnicode_FromString(c"forkline".as_ptr())) }?);
        self.call(c"use_tool_id", [&tool, &name]).and(Some(tool))
    }

    fn subscribe(&self, tool: &Owned) -> Option<Owned> {
        // SAFETY: the thread holds the GIL.
        let events = unsafe {
            NONE.store(api::Py_BuildValue(c"".as_ptr()), Relaxed);
            DISABLE.store(Owned::attribute(self.0, c"DISABLE")?.pointer(), Relaxed);
            Owned::attribute(self.0, c"events")?
        };
        let mut definitions = DEFINITIONS.iter();
        let mut register = |name: &'static CStr, callback: Callback| {
            let definition = definitions.next()?;
            definition.name.store(name.as_ptr() as usize, Relaxed);
            definition.function.store(callback as usize, Relaxed);
            definition.flags.store(METH_FASTCALL, Relaxed);
            // SAFETY: the thread holds the GIL, and the definition is complete.
            let (event, function) = unsafe {
                (Owned::attribute(events.pointer(), name)?, Owned::new(api::PyCMethod_New(definition, 0, 0, 0))?)
            };
            self.call(c"register_callback", [tool, &event, &function])?;
            Some(event.number())
        };
        // Python refuses `DISABLE` for the two events that an exception causes.
        let all = register(c"PY_START", on_event::<{ Kind::PythonStart as u8 }, true>)?
            | register(c"PY_RESUME", on_event::<{ Kind::PythonResume as u8 }, true>)?
            | register(c"PY_THROW", on_event::<{ Kind::PythonResume as u8 }, false>)?
            | register(c"PY_YIELD", on_event::<{ Kind::PythonYield as u8 }, true>)?
            | register(c"PY_RETURN", on_event::<{ Kind::PythonReturn as u8 }, true>)?
            | register(c"PY_UNWIND", on_event::<{ Kind::PythonReturn as u8 }, false>)?;
        self.call(c"set_events", [tool, &self.number(all)?])
    }
}

/// `KIND` is the number of the record that the event becomes.
unsafe extern "C" fn on_event<const KIND: u8, const MAY_DISABLE: bool>(
    _: Pointer,
    arguments: *const Pointer,
    _count: isize,
) -> Pointer {
    // SAFETY: the interpreter calls this with the GIL, no exception set, and the running code as the first argument.
    let interest = match (unsafe { Function::if_wanted(*arguments) }, Kind::from_number(KIND.into())) {
        (Some(function), Some(kind @ (Kind::PythonStart | Kind::PythonResume))) => {
            // SAFETY: the thread is running Python code.
            calls::enter(function, unsafe { running_frame() }, kind)
        }
        // SAFETY: the thread is running Python code.
        (Some(function), Some(kind)) => calls::leave(function, unsafe { running_frame() }, kind),
        _ => Interest::Ended,
    };
    if MAY_DISABLE && interest == Interest::Ended { DISABLE.load(Relaxed) } else { NONE.load(Relaxed) }
}

/// The C API has only a frame object to offer, which it would have to allocate.
///
/// # Safety
/// The thread is running Python code.
#[inline(always)]
unsafe fn running_frame() -> usize {
    // SAFETY: the thread has a state, and these are its fields in the supported versions.
    unsafe {
        let state = api::PyThreadState_Get();
        match api::minor_version() {
            12 => **((state + CFRAME_OFFSET) as *const *const usize),
            _ => *((state + CURRENT_FRAME_OFFSET) as *const usize),
        }
    }
}
