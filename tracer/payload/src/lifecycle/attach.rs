//! What happens when a tracer attaches to a running process, for the first time or again.
//!
//! The payload is not preloaded then, so it takes libc's place by rebinding. When the tracer has gone the hooks stay
//! where they are, behind a gate that is shut, for the next attach to use.

use core::ffi::CStr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

use forkline_shm_ring::arena::PAGE_BYTES;

use super::libraries;
use crate::families::Family;
use crate::interpose::loader::Library;
use crate::interpose::{elf, libc_hooks};
use crate::runtime::abi::{LateRequest, Mailbox};
use crate::runtime::thread::Thread;
use crate::runtime::{config, ring, startup};
use crate::sys;

// SAFETY: a mailbox is nothing but atomic numbers.
static MAILBOX: Mailbox = unsafe { core::mem::zeroed() };
/// The control page that the last attach replaced. A hook may still be reading it, so the next attach unmaps it.
static RETIRED_CONTROL_PAGE: AtomicUsize = AtomicUsize::new(0);
/// The request that [`with_loader_locked`] is to serve.
static PENDING: AtomicPtr<LateRequest> = AtomicPtr::new(core::ptr::null_mut());

/// The symbol whose resolver is [`with_loader_locked`]. `dlsym` runs a resolver under the loader's lock, and there is
/// no other way to take that lock.
const LOCKED_ENTRY: &CStr = c"InitializeInjectionLocked";

/// The tracer calls this where libc may be called, with signals blocked, and puts `errno` back afterwards.
///
/// # Safety
/// `request` is valid, and names a control page that the tracer has mapped.
pub unsafe fn on_attach<F: Family>(request: *mut LateRequest) {
    // Another forkline is still recording this process.
    if startup::connect().is_some() {
        return;
    }
    let was_in_profiler = Thread::current().is_in_profiler.replace(true);
    PENDING.store(request, Release);
    if let Some(payload) = own_path().and_then(Library::if_loaded) {
        payload.address(LOCKED_ENTRY);
    }
    // Before glibc 2.34, a program without libdl has no `dlsym`. It loads no library either, so it needs no lock.
    with_loader_locked::<F>();
    F::after_attach();
    Thread::current().is_in_profiler.set(was_in_profiler);
}

/// Serves the pending request, if any, while no library is half loaded. As a resolver, it must return some function.
pub extern "C" fn with_loader_locked<F: Family>() -> usize {
    // SAFETY: the pointer is null, or the request that this thread's `on_attach` was given.
    if let Some(request) = unsafe { PENDING.swap(core::ptr::null_mut(), Acquire).as_mut() } {
        config::count_attach();
        ring::retire();
        F::reset(&request.config);
        switch_to(request);
        ring::acquire_early();
        libc_hooks::resolve_all(F::libc_hooks());
        libc_hooks::install_in_libc(F::libc_hooks().filter(|hook| hook.is_installed_at_attach));
        libraries::scan::<F>(0);
        F::on_attach();
        request.mailbox = &raw const MAILBOX as u64;
    }
    with_loader_locked::<F> as *const () as usize
}

fn own_path() -> Option<&'static CStr> {
    let mut path = None;
    elf::for_each_object(&mut |object| {
        if object.is_payload() {
            path = Some(object.c_path());
        }
    });
    path
}

/// Switches to the new tracer's options and arena, with a fresh mailbox.
fn switch_to(request: &LateRequest) {
    for word in [&MAILBOX.lost, &MAILBOX.skipped_calls, &MAILBOX.called_nvtx, &MAILBOX.cuda_doorbell] {
        word.store(0, Relaxed);
    }
    for word in MAILBOX.exec_slot_owners.iter().chain([&MAILBOX.omitted_execs, &MAILBOX.exec_reports]) {
        word.store(0, Relaxed);
    }
    MAILBOX.identity.store(request.identity, Relaxed);
    MAILBOX.outer_pid.store(request.outer_pid, Relaxed);
    MAILBOX.has_raw_seccomp.store(request.has_raw_seccomp, Relaxed);
    MAILBOX.control_page.store(request.control_page, Relaxed);
    if let Some(own_path) = own_path() {
        for (path, is_wanted) in MAILBOX.injection_paths.iter().zip([request.config.nvtx, request.config.cuda]) {
            path.store(if is_wanted { own_path.as_ptr() as u64 } else { 0 }, Relaxed);
        }
    }
    // SAFETY: the loader's lock keeps out any other call, the tracer has mapped the new page, and the page that is
    // unmapped has been out of use for a whole recording.
    unsafe {
        config::replace(&request.config);
        if let oldest @ 1.. = RETIRED_CONTROL_PAGE.swap(startup::restart(&MAILBOX), Relaxed) {
            sys::unmap(oldest, PAGE_BYTES);
        }
    }
}
