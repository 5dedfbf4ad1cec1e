//! `--capture-range cudaProfilerApi`: a process holds the gate open from `cuProfilerStart` to `cuProfilerStop`.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::cupti::{Cupti, CuptiError, DRIVER_API};
use crate::runtime::abi::TriggerKind;
use crate::runtime::{config, window};
use crate::sys::fixed_string::FixedString;
use crate::sys::libc;

const PROFILER_START: u32 = 308;
const PROFILER_STOP: u32 = 309;
const ON_ENTRY: u32 = 0;
const ON_EXIT: u32 = 1;

static SUBSCRIBER: AtomicUsize = AtomicUsize::new(0);
/// `cuptiUnsubscribe`. Looking it up later would take the loader's lock.
static UNSUBSCRIBE: AtomicUsize = AtomicUsize::new(0);

pub fn is_subscribed() -> bool {
    SUBSCRIBER.load(Relaxed) != 0
}

pub fn subscribe(cupti: &Cupti) -> Result<(), CuptiError> {
    type Subscribe = unsafe extern "C" fn(&mut usize, extern "C" fn(usize, u32, u32, &u32), usize) -> u32;
    type Enable = unsafe extern "C" fn(u32, usize, u32, u32) -> u32;
    if config::get().trigger != TriggerKind::CudaProfiler {
        return Ok(());
    }
    let (library, mut subscriber) = (cupti.library, 0);
    let check = |result| cupti.check(b"watch for cudaProfilerStart", CuptiError::Failed, result);
    // SAFETY: the types are those of CUPTI's headers.
    unsafe {
        let functions = library.function::<Subscribe>(c"cuptiSubscribe").zip(library.function(c"cuptiEnableCallback"));
        let (subscribe, enable): (_, Enable) =
            functions.ok_or_else(|| CuptiError::Failed(FixedString::of(&[b"the library has no callbacks"])))?;
        check(subscribe(&mut subscriber, on_call, 0))?;
        UNSUBSCRIBE.store(library.address(c"cuptiUnsubscribe").unwrap_or(0), Relaxed);
        SUBSCRIBER.store(subscriber, Relaxed);
        check(enable(1, subscriber, DRIVER_API, PROFILER_START))?;
        check(enable(1, subscriber, DRIVER_API, PROFILER_STOP))
    }
}

pub fn unsubscribe() {
    if let (subscriber @ 1.., function @ 1..) = (SUBSCRIBER.swap(0, Relaxed), UNSUBSCRIBE.load(Relaxed)) {
        // SAFETY: this is the type of `cuptiUnsubscribe`.
        unsafe { core::mem::transmute::<usize, unsafe extern "C" fn(usize) -> u32>(function)(subscriber) };
    }
}

/// A `CUpti_CallbackData` starts with its `site`.
extern "C" fn on_call(_: usize, _domain: u32, call: u32, site: &u32) {
    let errno = libc::errno();
    match (call, *site) {
        (PROFILER_START, ON_EXIT) if window::own_holds() == 0 => _ = window::hold(),
        (PROFILER_STOP, ON_ENTRY) => window::release(),
        _ => {}
    }
    libc::set_errno(errno);
}
