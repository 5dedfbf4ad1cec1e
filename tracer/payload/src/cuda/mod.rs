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

use core::ffi::{CStr, c_int};
use core::ops::ControlFlow;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use forkline_wire::cuda::News;
use forkline_wire::{Kind, Record, Text};

use self::cupti::{Cupti, Refusal};
use crate::line::Line;
use crate::loader::Library;
use crate::{emit, libc, link, sys};

fn tell(news: News, number: u64, text: &[u8]) {
    emit::news(Record { arg: news as u32, id: Some(number), text: Text::narrow(text), ..Record::new(Kind::CudaNews) });
}

/// Whatever goes wrong here, CUDA is to start all the same.
#[cfg_attr(in_target, unsafe(export_name = "InitializeInjection"))]
extern "C" fn initialize() -> c_int {
    static HAS_BEEN_CALLED: AtomicBool = AtomicBool::new(false);
    let errno = libc::errno();
    if !HAS_BEEN_CALLED.swap(true, Relaxed) && link::reach_arena().is_some() {
        start();
    }
    libc::set_errno(errno);
    1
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
        Some(Err(Refusal::Unusable(why) | Refusal::Failed(why))) => tell(News::Failed, 0, why.bytes()),
        Some(Err(Refusal::Taken)) => tell(News::InUse, 0, b""),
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
    let started = cupti.start().and_then(|()| {
        rivals::watch(&cupti).ok_or_else(|| failed(b"the system forbids watching CUPTI for other profilers"))?;
        flusher::start(cupti).ok_or_else(|| failed(b"no thread could be started to flush CUPTI"))
    });
    match started {
        Ok(()) => endings::watch(),
        Err(Refusal::Taken) => {}
        Err(_) => {
            rivals::stop_watching();
            cupti.stop();
        }
    }
    started
}
