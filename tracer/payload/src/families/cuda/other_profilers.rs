//! Hands CUPTI over when the target starts a profiler of its own: CUPTI has one set of buffers and one clock for a
//! whole process.

use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use forkline_wire::cuda::Status;

use super::cupti::{self, Cupti, CuptiError};
use super::flusher::{self, AfterFlush};
use super::status::report;
use super::trigger;
use crate::interpose::detour::Detour;
use crate::runtime::thread::Thread;
use crate::{arch, sys};

const CUPTI_ERROR_UNKNOWN: u32 = 999;
const SUBSCRIBE_V2: &CStr = c"cuptiSubscribe_v2";

/// No watched function takes more arguments than this, or anything but integers and pointers.
type Function = unsafe extern "C" fn(usize, usize, usize, usize) -> u32;

/// Describes a CUPTI function whose call by the target makes forkline hand CUPTI over.
#[derive(Clone, Copy)]
struct Watched {
    name: &'static CStr,
    need: Need,
    hook: Function,
    detour: &'static Detour,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    /// Every profiler calls the function, so forkline does not trace unless it can watch it.
    Required,
    Optional,
    /// The function conflicts with forkline only while forkline is CUPTI's subscriber.
    WhileSubscribed,
}

macro_rules! watched {
    ($name:expr, $need:ident) => {{
        static DETOUR: Detour = Detour::new();

        fn descriptor() -> Watched {
            Watched { name: $name, need: Need::$need, hook, detour: &DETOUR }
        }

        unsafe extern "C" fn hook(a: usize, b: usize, c: usize, d: usize) -> u32 {
            // SAFETY: these are the arguments of a call of the watched function.
            unsafe { on_call(descriptor(), [a, b, c, d]) }
        }

        descriptor()
    }};
}

/// The functions with which a profiler starts, or to which forkline's settings would give a wrong answer.
fn watched_functions() -> [Watched; 16] {
    [
        watched!(c"cuptiActivityRegisterCallbacks", Required),
        watched!(c"cuptiActivityRegisterTimestampCallback", Optional),
        watched!(c"cuptiActivityEnable", Optional),
        watched!(c"cuptiActivityEnableContext", Optional),
        watched!(c"cuptiActivitySetAttribute", Optional),
        watched!(c"cuptiSetThreadIdType", Optional),
        watched_get_timestamp(),
        watched!(c"cuptiProfilerInitialize", Optional),
        watched_finalize(),
        watched!(c"cuptiSubscribe", WhileSubscribed),
        // CUPTI refuses these, which have a subscriber's scope, while the ones above are in use.
        watched!(SUBSCRIBE_V2, Optional),
        watched!(c"cuptiActivityRegisterCallbacks_v2", Optional),
        watched!(c"cuptiActivityEnable_v2", Optional),
        watched!(c"cuptiActivityEnableAndDump_v2", Optional),
        watched!(c"cuptiActivitySetAttribute_v2", Optional),
        watched!(c"cuptiGetTimestamp_v2", Optional),
    ]
}

fn watched_finalize() -> Watched {
    watched!(c"cuptiFinalize", Optional)
}

/// Has CUPTI forget everything, as if it had just been loaded.
fn finalize() {
    if let Some(function) = watched_finalize().detour.remove() {
        // SAFETY: this is the type of `cuptiFinalize`, and the caller is in no CUPTI callback.
        unsafe { core::mem::transmute::<usize, unsafe extern "C" fn() -> u32>(function)() };
    }
}

/// CUPTI also calls this function itself, so its hook needs to know the caller.
fn watched_get_timestamp() -> Watched {
    static DETOUR: Detour = Detour::new();
    Watched { name: c"cuptiGetTimestamp", need: Need::Optional, hook: get_timestamp, detour: &DETOUR }
}

/// The addresses at which CUPTI begins and ends.
static EXTENT: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
/// The watch outlasts a recording, so that a later attach knows that nobody else has had CUPTI since.
static IS_WATCHING: AtomicBool = AtomicBool::new(false);

/// Connects CUPTI to the driver, unless the target is using it. No call tells that. But the first call into CUPTI
/// starts its worker thread, so if forkline's call starts no thread, it was not the first.
pub fn connect_unless_taken(cupti: &Cupti, was_loaded: bool) -> Result<(), CuptiError> {
    let is_still_ours = IS_WATCHING.load(Relaxed);
    stop_watching();
    let newest = (was_loaded && !is_still_ours).then(sys::newest_thread).flatten();
    cupti.connect()?;
    if newest.is_some() && newest == sys::newest_thread() { Err(CuptiError::Taken) } else { Ok(()) }
}

/// Puts a detour on each watched function. Fails if a required one cannot be watched.
pub fn watch(cupti: &Cupti) -> Option<()> {
    let extent = cupti.object()?.extent;
    EXTENT[0].store(extent.start, Relaxed);
    EXTENT[1].store(extent.end, Relaxed);
    for Watched { name, need, hook, detour } in watched_functions() {
        if need == Need::WhileSubscribed && !trigger::is_subscribed() {
            continue;
        }
        // SAFETY: the library stays loaded, and the hook ends by calling the function.
        let installed =
            cupti.library.address(name).and_then(|function| unsafe { detour.install(function, hook as usize) });
        if need == Need::Required {
            installed?;
        }
    }
    IS_WATCHING.store(true, Relaxed);
    Some(())
}

pub fn stop_watching() {
    IS_WATCHING.store(false, Relaxed);
    for function in watched_functions() {
        function.detour.remove();
    }
}

arch::pass_return_address!(get_timestamp(_) => on_get_timestamp);

unsafe extern "C" fn on_get_timestamp(stamp: *mut u64, caller: usize) -> u32 {
    // SAFETY: CUPTI passes a place for the stamp, and any other call goes on as it was made.
    unsafe {
        if (EXTENT[0].load(Relaxed)..EXTENT[1].load(Relaxed)).contains(&caller) {
            stamp.write(cupti::timestamp());
            return 0;
        }
        on_call(watched_get_timestamp(), [stamp as usize, 0, 0, 0])
    }
}

/// Hands CUPTI over unless the call is forkline's own, and then makes the call.
///
/// # Safety
/// The arguments are those of a call of the watched function.
#[inline(never)]
unsafe fn on_call(Watched { name, hook, detour, .. }: Watched, [a, b, c, d]: [usize; 4]) -> u32 {
    let is_ours = Thread::current().is_in_profiler.get();
    if !is_ours {
        if flusher::is_running() {
            report(Status::InUse, 0, name.to_bytes());
            flusher::flush_all(AfterFlush::HandOver);
            // CUPTI remembers that forkline's buffers had no subscriber's scope. Any later call has a handle to lose.
            if name == SUBSCRIBE_V2 && !flusher::is_running() {
                finalize();
            }
        }
        IS_WATCHING.store(false, Relaxed);
    }
    let Some(function) = detour.remove() else { return CUPTI_ERROR_UNKNOWN };
    // SAFETY: the caller's own arguments are passed on unchanged, and the detour is put back as it was.
    unsafe {
        let result = core::mem::transmute::<usize, Function>(function)(a, b, c, d);
        if is_ours {
            detour.install(function, hook as usize);
        }
        result
    }
}
