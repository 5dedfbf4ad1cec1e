//! `--python-functions`: records each call of the Python functions that the user's patterns match.
//!
//! An interpreter is armed as it starts, from the initialiser of a built-in module that every interpreter imports. That
//! needs no file, variable or module that the program could find. Python 3.12 and later then report calls through
//! `monitoring`, and 3.10 and 3.11 through `profiling`.

mod api;
mod calls;
mod function;
mod monitoring;
mod profiling;
mod qualnames;

use core::ffi::{c_char, c_int};
use core::ops::RangeInclusive;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use forkline_wire::python::Status;
use forkline_wire::{Kind, Record, Text};

use super::Family;
use crate::interpose::elf::{Object, Version};
use crate::runtime::abi::Config;
use crate::runtime::{config, emit};
use crate::sys::libc;

/// The minor versions of Python 3 whose layouts are known.
const SUPPORTED: RangeInclusive<u32> = 10..=15;

/// An entry of `PyImport_Inittab`.
#[repr(C)]
struct BuiltinModule {
    name: *const c_char,
    initialize: usize,
}

/// The interpreter's own `PyInit__io`.
static INITIALIZE_IO: AtomicUsize = AtomicUsize::new(0);

pub struct Python;

impl Family for Python {
    fn wants_libraries() -> bool {
        config::text(&config::get().python_patterns).is_some()
    }

    fn on_library(object: &Object, _is_new: bool) {
        let Some(version) = api::find(object) else { return };
        if !SUPPORTED.contains(&api::minor_version()) {
            report(Status::UnsupportedVersion, version);
        } else if prepare(object).is_none() {
            report(Status::Failed, &[]);
        }
    }

    fn reset(_: &Config) {
        function::forget_matches();
    }

    fn after_attach() {
        // SAFETY: neither call needs the GIL.
        unsafe {
            if !Self::wants_libraries() || INITIALIZE_IO.load(Relaxed) == 0 || api::Py_IsInitialized() == 0 {
                return;
            }
            if api::minor_version() == 10 && !function::has_cache() {
                return report(Status::StartedEarlier, &[]);
            }
            report(Status::Pending, &[]);
            api::Py_AddPendingCall(arm_when_running, 0);
        }
    }
}

fn report(status: Status, text: &[u8]) {
    emit::diagnostic(Record { arg: status as u32, text: Text::narrow(text), ..Record::new(Kind::PythonStatus) });
}

/// Takes the place of the initialiser of `_io`, in the interpreter that `object` holds.
fn prepare(object: &Object) -> Option<()> {
    api::resolve(object)?;
    let table = object.dynamic()?.definition(b"PyImport_Inittab", Version::Default)?.address();
    // SAFETY: the symbol points to a writable array of these entries, the last of which has no name.
    unsafe {
        let first = *(table as *const *mut BuiltinModule);
        let mut modules = (0..).map(|index| first.add(index)).take_while(|&module| !(*module).name.is_null());
        let io = modules.find(|&module| libc::narrow_text((*module).name).bytes == b"_io")?;
        INITIALIZE_IO.store((*io).initialize, Relaxed);
        (*io).initialize = initialize_io as *const () as usize;
    }
    if api::minor_version() < 12 {
        profiling::watch_foreign_threads(object);
    }
    Some(())
}

unsafe extern "C" fn initialize_io() -> api::Pointer {
    // SAFETY: the interpreter calls a module's initialiser with the GIL, and `prepare` stored the real one.
    unsafe {
        // Only a subinterpreter imports the module later.
        if api::Py_IsInitialized() == 0 {
            function::forget_cache();
            arm(false);
        }
        core::mem::transmute::<usize, unsafe extern "C" fn() -> api::Pointer>(INITIALIZE_IO.load(Relaxed))()
    }
}

unsafe extern "C" fn arm_when_running(_: usize) -> c_int {
    // SAFETY: a pending call runs with the GIL.
    unsafe { arm(function::has_cache()) };
    0
}

/// # Safety
/// The caller holds the GIL, and no exception is set.
unsafe fn arm(was_armed_before: bool) {
    let errno = libc::errno();
    // SAFETY: as the caller promises.
    let status = unsafe {
        let status = match (function::create_cache(), api::minor_version()) {
            (None, _) => Status::Failed,
            (Some(()), ..12) => profiling::start(was_armed_before),
            (Some(()), 12..) => monitoring::start(was_armed_before),
        };
        api::PyErr_Clear();
        status
    };
    report(status, &[]);
    libc::set_errno(errno);
}
