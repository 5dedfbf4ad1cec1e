//! What happens when a tracer attaches to a running process, for the first time or again.
//!
//! The payload is not preloaded then, so it takes libc's place by rebinding. When the tracer has gone the hooks stay
//! where they are, behind a gate that is shut, for the next attach to use.

use core::ffi::CStr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

use forkline_shm_ring::arena::PAGE_BYTES;

use crate::elf;
use crate::handoff::{LateRequest, Mailbox};
use crate::loader::Library;
use crate::thread::Thread;
use crate::{config, cuda, hooks, link, nvtx, osrt, stand_ins, startup, sys};

// SAFETY: it is all numbers.
static MAILBOX: Mailbox = unsafe { core::mem::zeroed() };
static RETIRED_ANCHOR: AtomicUsize = AtomicUsize::new(0);
/// The request that [`with_loader_locked`] is to serve.
static PENDING: AtomicPtr<LateRequest> = AtomicPtr::new(core::ptr::null_mut());

/// `dlsym` runs this symbol's resolver under the loader's lock, and there is no other way to take that.
const LOCKED_ENTRY: &CStr = c"InitializeInjectionLocked";

/// The tracer calls this where libc may be called, with signals blocked, and puts `errno` back afterwards.
#[cfg_attr(in_target, unsafe(export_name = "InitializeInjectionLate"))]
unsafe extern "C" fn attach(request: *mut LateRequest) {
    if link::reach_arena().is_some() {
        return;
    }
    let was_ours = Thread::current().is_ours.replace(true);
    PENDING.store(request, Release);
    let mut own_path = None;
    elf::for_each_object(&mut |object| own_path = own_path.or(object.is_payload().then(|| object.c_path())));
    own_path.and_then(Library::if_loaded).and_then(|payload| payload.address(LOCKED_ENTRY));
    // Before glibc 2.34, a program without libdl has no `dlsym`, and loads no library of its own.
    with_loader_locked();
    if config::get().cuda {
        cuda::start_late();
    }
    Thread::current().is_ours.set(was_ours);
}

/// No library is half loaded meanwhile. It returns what a resolver must, which is any function.
pub extern "C" fn with_loader_locked() -> usize {
    // SAFETY: it is null, or the request that this thread's `attach` was given.
    if let Some(request) = unsafe { PENDING.swap(core::ptr::null_mut(), Acquire).as_mut() } {
        take_up(request);
        startup::get_ring_early();
        hook_everything();
        // The program may have had every later mapping locked.
        stand_ins::unlock_own_mappings();
        request.mailbox = &raw const MAILBOX as u64;
    }
    attach as *const () as usize
}

fn take_up(request: &LateRequest) {
    config::count_attach();
    link::retire_ring();
    nvtx::forget_names_told();
    osrt::forget_threshold();
    cuda::forget_start();
    let Mailbox { stamp, lost, skipped_calls, called_nvtx, anchor, injection_paths, cuda_doorbell, .. } = &MAILBOX;
    [lost, skipped_calls, called_nvtx, cuda_doorbell].into_iter().for_each(|word| word.store(0, Relaxed));
    stamp.store(request.stamp, Relaxed);
    anchor.store(request.anchor, Relaxed);
    elf::for_each_object(&mut |object| {
        let wanted = injection_paths.iter().zip([request.config.nvtx, request.config.cuda]);
        for (path, is_wanted) in wanted.filter(|_| object.is_payload()) {
            path.store(if is_wanted { object.c_path().as_ptr() as u64 } else { 0 }, Relaxed);
        }
    });
    // SAFETY: the loader's lock keeps out any other call, the tracer has mapped the new page, and the one that goes
    // has been out of use for a whole recording.
    unsafe {
        config::replace(&request.config);
        if let oldest @ 1.. = RETIRED_ANCHOR.swap(startup::start_again(&MAILBOX), Relaxed) {
            sys::unmap(oldest, PAGE_BYTES);
        }
    }
}

fn hook_everything() {
    stand_ins::take_libcs_place(|stand_in| stand_in.is_wanted_after_attach());
    hooks::examine_afresh();
    if config::get().nvtx {
        elf::for_each_object(&mut nvtx::rearm);
    }
}
