//! Finds a CUPTI that works, and starts tracing with it.

use core::ffi::{CStr, c_int};
use core::ops::ControlFlow;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use forkline_wire::cuda::Status;

use super::cupti::{Cupti, CuptiError};
use super::spawn::spawn;
use super::status::{report, report_error};
use super::{buffers, exit_flush, flusher, other_copies, other_profilers, search, trigger};
use crate::interpose::loader::Library;
use crate::runtime::thread::Thread;
use crate::runtime::{config, gate, startup};
use crate::sys::fixed_string::FixedString;
use crate::sys::{self, libc, seccomp};

const CUDA_ERROR_NOT_INITIALIZED: c_int = 3;
/// CUPTI 13 can crash a process that has one of these and may not open it.
const JETSON_PROFILING_DEVICES: [&CStr; 2] = [c"/dev/nvgpu/igpu0/prof", c"/dev/nvhost-prof-gpu"];

static HAS_STARTED: AtomicBool = AtomicBool::new(false);

/// The driver calls this as a process starts CUDA. It always reports success, so that CUDA starts whatever happens.
#[cfg_attr(in_target, unsafe(export_name = "InitializeInjection"))]
extern "C" fn initialize() -> c_int {
    let errno = libc::errno();
    // The driver needs far more system calls than the payload does.
    seccomp::trust_inherited();
    if !HAS_STARTED.swap(true, Relaxed) && startup::connect().is_some() {
        start();
    }
    libc::set_errno(errno);
    1
}

pub fn allow_restart() {
    HAS_STARTED.store(false, Relaxed);
}

/// For an attach to a process that may have started CUDA. The calling thread may hold any of the driver's locks, so a
/// new thread does the work.
pub fn start_late() {
    extern "C" fn run(_: usize) -> usize {
        Thread::current().is_in_profiler.set(true);
        flusher::wait_for_exit();
        start();
        0
    }

    let Some(driver) = Library::if_loaded(c"libcuda.so.1") else { return };
    // SAFETY: this is the type of `cuCtxGetCurrent`, which only reads the thread's own state.
    let has_started = unsafe {
        let current = driver.function::<unsafe extern "C" fn(&mut usize) -> c_int>(c"cuCtxGetCurrent");
        current.is_some_and(|current| current(&mut 0) != CUDA_ERROR_NOT_INITIALIZED)
    };
    if has_started && !HAS_STARTED.swap(true, Relaxed) {
        report(Status::Paused, 0, b"");
        if spawn(driver, run, 0).is_none() {
            report(Status::Failed, 0, b"no thread could be started to load CUPTI");
        }
    }
}

fn start() {
    if let Some(device) = JETSON_PROFILING_DEVICES.into_iter().find(|device| sys::is_access_denied(device)) {
        return report_error(CuptiError::Denied(FixedString::of(&[b"it may not open ", device.to_bytes()])));
    }
    let is_named = config::text(&config::get().cupti_path).is_some();
    if let Some(path) = (!is_named).then(other_copies::built_in_copy).flatten() {
        return report(Status::BuiltInCopy, 0, path.bytes());
    }
    let mut first_failure = None;
    let outcome = search::try_each(&mut |path, is_required| match try_library(path, is_required) {
        None => ControlFlow::Continue(()),
        Some(Err(CuptiError::Unusable(why))) => {
            first_failure.get_or_insert(why);
            ControlFlow::Continue(())
        }
        Some(outcome) => ControlFlow::Break(outcome),
    });
    match outcome.break_value().or(first_failure.map(|why| Err(CuptiError::Unusable(why)))) {
        None => report(Status::NotFound, 0, b""),
        Some(Err(error)) => report_error(error),
        Some(Ok(())) => {}
    }
}

/// Returns `None` if there is nothing at `path`.
fn try_library(path: &CStr, is_required: bool) -> Option<Result<(), CuptiError>> {
    let was_loaded = Library::if_loaded(path).is_some();
    let library = match Library::open(path) {
        Ok(library) => library,
        Err(why) => return (is_required || sys::exists(path)).then_some(Err(CuptiError::Unusable(why))),
    };
    let outcome = Cupti::load(library).and_then(|cupti| {
        other_profilers::connect_unless_taken(&cupti, was_loaded)?;
        record_with(cupti)
    });
    if let Err(CuptiError::Unusable(_)) = outcome {
        // SAFETY: this copy never started. Left loaded, it would be given to a target that asks for another copy by
        // name.
        unsafe { library.close() };
    }
    Some(outcome)
}

fn start_tracing(cupti: Cupti) -> Result<(), CuptiError> {
    let failed = |why: &[u8]| CuptiError::Failed(FixedString::of(&[why]));
    trigger::subscribe(&cupti)?;
    cupti.start(buffers::lend, buffers::take_back)?;
    let is_tracing = gate::is_open();
    if is_tracing {
        cupti.resume()?;
    }
    other_profilers::watch(&cupti).ok_or_else(|| failed(b"the system forbids watching CUPTI for other profilers"))?;
    flusher::start(cupti, is_tracing).ok_or_else(|| failed(b"no thread could be started to flush CUPTI"))
}

/// Starts tracing, or else undoes what it began.
fn record_with(cupti: Cupti) -> Result<(), CuptiError> {
    let started = start_tracing(cupti);
    match started {
        Ok(()) => {
            other_copies::on_connected(cupti.address());
            exit_flush::install();
        }
        Err(CuptiError::Taken) => {}
        Err(_) => {
            other_profilers::stop_watching();
            trigger::unsubscribe();
            cupti.stop();
        }
    }
    started
}
