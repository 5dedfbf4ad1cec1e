//! CUDA activity, through the user's CUPTI. The driver calls in here when a process starts CUDA, and not before.
//!
//! ```text
//! the target's threads ─▶ CUPTI ─▶ buffers ─▶ flusher thread ─▶ its lane
//! ```
//!
//! The target's threads only borrow buffers. Everything else is the flusher's work.

mod buffers;
mod cupti;
mod endings;
mod flusher;
mod forward;
mod rivals;
mod search;
mod trigger;

use core::ffi::{CStr, c_int};
use core::ops::ControlFlow;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use forkline_wire::cuda::News;
use forkline_wire::{Kind, Record, Text};

use self::cupti::{Cupti, Refusal};
pub use self::flusher::follow_gate;
use crate::line::Line;
use crate::loader::Library;
use crate::thread::Thread;
use crate::{emit, gate, libc, link, sys};

const CUDA_ERROR_NOT_INITIALIZED: c_int = 3;

static HAS_BEGUN: AtomicBool = AtomicBool::new(false);

fn tell(news: News, number: u64, text: &[u8]) {
    emit::news(Record { arg: news as u32, id: Some(number), text: Text::narrow(text), ..Record::new(Kind::CudaNews) });
}

/// Whatever goes wrong here, CUDA is to start all the same.
#[cfg_attr(in_target, unsafe(export_name = "InitializeInjection"))]
extern "C" fn initialize() -> c_int {
    let errno = libc::errno();
    // The driver needs far more system calls than the payload does.
    sys::filters::trust_inherited();
    if !HAS_BEGUN.swap(true, Relaxed) && link::reach_arena().is_some() {
        start();
    }
    libc::set_errno(errno);
    1
}

pub fn forget_start() {
    HAS_BEGUN.store(false, Relaxed);
}

/// For an attach to a process that may have started CUDA. The thread that calls may hold any of the driver's locks,
/// so another does the work.
pub fn start_late() {
    extern "C" fn run(_: usize) -> usize {
        Thread::current().is_ours.set(true);
        flusher::outwait();
        start();
        0
    }

    let Some(driver) = Library::if_loaded(c"libcuda.so.1") else { return };
    // SAFETY: this is its type, and it only reads the thread's own state.
    let has_started = unsafe {
        let current = driver.function::<unsafe extern "C" fn(&mut usize) -> c_int>(c"cuCtxGetCurrent");
        current.is_some_and(|current| current(&mut 0) != CUDA_ERROR_NOT_INITIALIZED)
    };
    if has_started && !HAS_BEGUN.swap(true, Relaxed) {
        tell(News::Paused, 0, b"");
        if spawn(driver, run, 0).is_none() {
            tell(News::Failed, 0, b"no thread could be started to load CUPTI");
        }
    }
}

/// Before glibc 2.34, only `library` may have brought libpthread in.
fn spawn(library: Library, work: unsafe extern "C" fn(usize) -> usize, argument: usize) -> Option<()> {
    type Create = unsafe extern "C" fn(&mut usize, usize, unsafe extern "C" fn(usize) -> usize, usize) -> c_int;
    let (libraries, mut thread) = ([Library::DEFAULT, library], 0);
    // SAFETY: these are the functions' types.
    unsafe {
        let create = libraries.iter().find_map(|it| it.function::<Create>(c"pthread_create"))?;
        // It must take none of the target's signals.
        let _blocked = sys::BlockedSignals::new()?;
        (create(&mut thread, 0, work, argument) == 0).then_some(())?;
        let detach =
            libraries.iter().find_map(|it| it.function::<unsafe extern "C" fn(usize) -> c_int>(c"pthread_detach"));
        detach.map(|detach| detach(thread));
    }
    Some(())
}

fn tell_of(refusal: Refusal) {
    match refusal {
        Refusal::Unusable(why) | Refusal::Failed(why) => tell(News::Failed, 0, why.bytes()),
        Refusal::Taken => tell(News::InUse, 0, b""),
    }
}

fn start() {
    let mut first_failure = None;
    let outcome = search::try_each(&mut |path, is_required| match try_library(path, is_required) {
        None => ControlFlow::Continue(()),
        Some(Err(Refusal::Unusable(why))) => {
            first_failure.get_or_insert(why);
            ControlFlow::Continue(())
        }
        Some(outcome) => ControlFlow::Break(outcome),
    });
    match outcome.break_value().or(first_failure.map(|why| Err(Refusal::Unusable(why)))) {
        None => tell(News::NotFound, 0, b""),
        Some(Err(refusal)) => tell_of(refusal),
        Some(Ok(())) => {}
    }
}

/// Returns `None` if there is nothing at `path`.
fn try_library(path: &CStr, is_required: bool) -> Option<Result<(), Refusal>> {
    let was_loaded = Library::if_loaded(path).is_some();
    let library = match Library::open(path) {
        Ok(library) => library,
        Err(why) => return (is_required || sys::exists(path)).then_some(Err(Refusal::Unusable(why))),
    };
    let outcome = Cupti::load(library).and_then(|cupti| {
        rivals::wake_unless_taken(&cupti, was_loaded)?;
        record_with(cupti)
    });
    if let Err(Refusal::Unusable(_)) = outcome {
        // SAFETY: it never started. Left loaded, it would stand in for a copy that the target asks for by name.
        unsafe { library.close() };
    }
    Some(outcome)
}

fn record_with(cupti: Cupti) -> Result<(), Refusal> {
    let failed = |why: &[u8]| Refusal::Failed(Line::of(&[why]));
    let started = trigger::subscribe(&cupti).and_then(|()| cupti.start()).and_then(|()| {
        let is_tracing = gate::is_open();
        is_tracing.then(|| cupti.resume()).transpose()?;
        rivals::watch(&cupti).ok_or_else(|| failed(b"the system forbids watching CUPTI for other profilers"))?;
        flusher::start(cupti, is_tracing).ok_or_else(|| failed(b"no thread could be started to flush CUPTI"))
    });
    match started {
        Ok(()) => endings::watch(),
        Err(Refusal::Taken) => {}
        Err(_) => {
            rivals::stop_watching();
            trigger::unsubscribe();
            cupti.stop();
        }
    }
    started
}
