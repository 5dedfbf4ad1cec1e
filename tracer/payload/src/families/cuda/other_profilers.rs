//! CUPTI has one set of buffers and one clock for a whole process. If the target wants them, it gets them.

use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use forkline_wire::cuda::News;

use super::cupti::{self, Cupti, Refusal};
use super::flusher::{self, Then};
use super::{search, tell, trigger};
use crate::detour::Detour;
use crate::thread::Thread;
use crate::{arch, sys};

const CUPTI_ERROR_UNKNOWN: u32 = 999;

/// None takes more than this, or anything but integers and pointers.
type Function = unsafe extern "C" fn(usize, usize, usize, usize) -> u32;

/// The calls with which a profiler starts, or which our settings would give a wrong answer. The last is watched only
/// while we are the subscriber.
const WATCHED: [(&CStr, Function); 10] = [
    (c"cuptiActivityRegisterCallbacks", on_call::<0>),
    (c"cuptiActivityRegisterTimestampCallback", on_call::<1>),
    (c"cuptiActivityEnable", on_call::<2>),
    (c"cuptiActivityEnableContext", on_call::<3>),
    (c"cuptiActivitySetAttribute", on_call::<4>),
    (c"cuptiSetThreadIdType", on_call::<5>),
    (c"cuptiGetTimestamp", get_timestamp),
    (c"cuptiProfilerInitialize", on_call::<7>),
    (c"cuptiFinalize", on_call::<8>),
    (c"cuptiSubscribe", on_call::<9>),
];

static DETOURS: [Detour; WATCHED.len()] = [const { Detour::new() }; WATCHED.len()];
/// Where CUPTI begins and ends.
static EXTENT: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
static COPIES_AT_START: AtomicUsize = AtomicUsize::new(0);
/// The watch outlasts a recording, so that a later attach knows that nobody else has had CUPTI since.
static IS_WATCHING: AtomicBool = AtomicBool::new(false);

/// No call tells whether CUPTI is in use. But the first call of all starts its worker thread, so if ours starts none,
/// it was not the first.
pub fn wake_unless_taken(cupti: &Cupti, was_loaded: bool) -> Result<(), Refusal> {
    let is_still_ours = IS_WATCHING.load(Relaxed);
    stop_watching();
    let newest = (was_loaded && !is_still_ours).then(sys::newest_thread).flatten();
    cupti.wake()?;
    if newest.is_some() && newest == sys::newest_thread() { Err(Refusal::Taken) } else { Ok(()) }
}

/// It fails unless at least the call that no profiler can do without is watched.
pub fn watch(cupti: &Cupti) -> Option<()> {
    let extent = cupti.object()?.extent;
    EXTENT.iter().zip([extent.start, extent.end]).for_each(|(cell, address)| cell.store(address, Relaxed));
    COPIES_AT_START.store(search::loaded_copies().count(), Relaxed);
    let count = WATCHED.len() - usize::from(!trigger::is_subscribed());
    let mut outcomes = WATCHED.iter().zip(&DETOURS).take(count).map(|(&(name, hook), detour)| {
        // SAFETY: we keep the library loaded, and the hook ends by calling the function.
        unsafe { detour.install(cupti.library.address(name)?, hook as usize) }
    });
    outcomes.next()??;
    outcomes.for_each(drop);
    IS_WATCHING.store(true, Relaxed);
    Some(())
}

pub fn stop_watching() {
    IS_WATCHING.store(false, Relaxed);
    for detour in &DETOURS {
        detour.remove();
    }
}

arch::with_caller!(get_timestamp(_) => on_get_timestamp);

/// CUPTI also calls this one itself.
unsafe extern "C" fn on_get_timestamp(stamp: *mut u64, caller: usize) -> u32 {
    // SAFETY: CUPTI passes a place for the stamp, and any other call goes on as it was made.
    unsafe {
        if (EXTENT[0].load(Relaxed)..EXTENT[1].load(Relaxed)).contains(&caller) {
            stamp.write(cupti::timestamp());
            return 0;
        }
        on_call::<6>(stamp as usize, 0, 0, 0)
    }
}

unsafe extern "C" fn on_call<const INDEX: usize>(a: usize, b: usize, c: usize, d: usize) -> u32 {
    let ((name, hook), is_ours) = (WATCHED[INDEX], Thread::current().is_ours.get());
    if !is_ours {
        if flusher::is_running() {
            tell(News::InUse, 0, name.to_bytes());
            flusher::flush_all(Then::HandCuptiOver);
        }
        IS_WATCHING.store(false, Relaxed);
    }
    let Some(function) = DETOURS[INDEX].remove() else { return CUPTI_ERROR_UNKNOWN };
    // SAFETY: it is the caller's own call, and the jump goes back as it was.
    unsafe {
        let result = core::mem::transmute::<usize, Function>(function)(a, b, c, d);
        if is_ours {
            DETOURS[INDEX].install(function, hook as usize);
        }
        result
    }
}

/// The driver serves one copy of CUPTI for good, so there is no stepping aside for a second. It can only be reported.
pub fn look_for_second_copy() {
    if let Some(path) = search::loaded_copies().nth(COPIES_AT_START.load(Relaxed)) {
        tell(News::SecondCopy, 0, path.bytes());
    }
}
