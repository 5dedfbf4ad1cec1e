//! A thread's current context, and its present frame.

use core::cell::Cell;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use forkline_wire::opengl::Timing;
use forkline_wire::{Kind, Record, bytes_of};

use super::api::{Api, Resolver};
use super::context::{Context, Pause, is_wanted};
use super::context_table::{self, Entry};
use crate::runtime::ring::RingHandle;
use crate::runtime::thread::{Thread, thread_state};
use crate::runtime::{clock, emit, process};
use crate::sys::libc;

static FRAMES: AtomicU64 = AtomicU64::new(0);

thread_state!("forkline_opengl_thread": ThreadState);

/// All zeros is the initial state.
pub struct ThreadState {
    /// The ring token of the process that the context and the frame belong to. It changes at a fork and at an attach.
    owner: Cell<u64>,
    /// The entry of the current context.
    entry: Cell<Option<&'static Entry>>,
    /// The tick at which the present frame began, or 0 before the first frame.
    frame_began: Cell<u64>,
    /// Whether the gate was open when the present frame began.
    frame_is_wanted: Cell<bool>,
    /// The number of the frame that a swap under way ends, or 0, and its [`Timing`].
    ending_frame: Cell<[u64; 2]>,
    /// Counts pushes and pops, so that an outer wrapper can tell that an inner one has handled the call.
    pub(super) group_changes: Cell<u32>,
    /// Whether a wrapped function is running.
    pub(super) is_in_call: Cell<bool>,
    /// Whether the thread's destructor has been registered.
    pub(super) has_exit_flush: Cell<bool>,
    /// The thread's signal mask at that time, which is taken to be its mask outside signal handlers.
    pub(super) usual_signal_mask: Cell<u64>,
}

/// Runs `work` as forkline's own: it leaves `errno` alone, and its calls are not recorded. A nested call does nothing.
#[inline(always)]
pub(super) fn with_state(work: impl FnOnce(&ThreadState)) {
    let thread = Thread::current();
    // Contexts are followed outside a window too, where no event has got the process its ring.
    let token = match process::ring_token() {
        0 if thread.may_read_clock() => RingHandle::get().map_or(0, |handle| handle.token),
        token => token,
    };
    if token == 0 || !thread.may_read_clock() || thread.is_in_profiler.replace(true) {
        return;
    }
    let (errno, state) = (libc::errno(), ThreadState::current());
    if state.owner.replace(token) != token {
        state.entry.set(None);
        state.frame_began.set(0);
        state.ending_frame.take();
    }
    work(state);
    libc::set_errno(errno);
    thread.is_in_profiler.set(false);
}

/// These are for use within [`with_state`], which does not nest.
impl ThreadState {
    /// The current context. The reference must be dropped before the next is taken.
    #[allow(clippy::mut_from_ref, reason = "the context is not part of this state")]
    pub(super) fn context(&self) -> Option<&mut Context> {
        // SAFETY: this thread holds the entry, and each caller has one reference at a time.
        self.entry.get().map(|entry| unsafe { entry.context() })
    }

    pub(super) fn before_swap(&self) {
        if self.frame_began.get() == 0 {
            self.begin_frame();
        }
        if self.ending_frame.get()[0] == 0 {
            let number = FRAMES.fetch_add(1, Relaxed) + 1;
            let timing = self.context().map_or(Timing::NoTimer, |context| context.end_frame(number));
            self.ending_frame.set([number, timing as u64]);
        }
    }

    pub(super) fn after_swap(&self) {
        let [number @ (1..), timing] = self.ending_frame.take() else { return };
        let (fields, is_wanted) = ([self.frame_began.get(), timing], self.frame_is_wanted.get());
        self.begin_frame();
        if is_wanted {
            let arg = self.context().map_or(0, |context| context.number);
            emit::record(Record { arg, id: Some(number), fields: bytes_of(&fields), ..Record::new(Kind::GlSwap) });
        }
        // The swap has flushed, so asking for results costs no further flush.
        self.collect();
        self.join_frame();
    }

    fn begin_frame(&self) {
        self.frame_began.set(clock::now());
        self.frame_is_wanted.set(is_wanted());
    }

    fn join_frame(&self) {
        if let Some(context) = self.context().filter(|_| self.frame_is_wanted.get()) {
            context.join_frame(self.frame_began.get());
        }
    }

    pub(super) fn collect(&self) {
        if let Some(timer) = self.context().and_then(Context::timer) {
            timer.collect();
        }
    }

    /// Leaves the current context, unless it is `wanted`, and returns its handle. This comes before the target's call,
    /// after which another thread may take the context at once.
    pub(super) fn leave_unless(&self, wanted: usize) -> Option<usize> {
        let entry = self.entry.get().filter(|entry| !entry.is_for(wanted))?;
        let handle = entry.handle();
        self.context()?.leave();
        self.release();
        Some(handle)
    }

    pub(super) fn release(&self) {
        if let Some(entry) = self.entry.take() {
            entry.release();
        }
    }

    pub(super) fn set_paused(&self, pause: Pause, is_paused: bool) {
        if let Some(context) = self.context() {
            context.pause(pause, is_paused);
        }
    }

    /// For when the target's call has failed, and left the context current.
    pub(super) fn return_to(&self, handle: Option<usize>) {
        self.entry.set(self.entry.get().or_else(|| context_table::resume(handle?)));
    }

    /// # Safety
    /// The context has just been made current, through the resolver's library.
    pub(super) unsafe fn enter(&self, display: usize, handle: usize, resolver: Resolver) {
        // SAFETY: a context of the resolver's library is current.
        let claim = || context_table::claim(display, handle, unsafe { Api::of_current(resolver) });
        self.entry.set(self.entry.get().or_else(|| context_table::resume(handle)).or_else(claim));
    }

    /// Starts the current context's work on the present frame, which begins now if it is the thread's first.
    pub(super) fn resume_frame(&self) {
        if self.frame_began.get() == 0 {
            self.begin_frame();
        }
        self.join_frame();
    }

    /// Forgets the contexts that are about to be destroyed. If the current context is one, waits for its results.
    pub(super) fn destroy(&self, is_gone: impl Fn(&Entry) -> bool) {
        let current = self.context().filter(|_| self.entry.get().is_some_and(&is_gone));
        if let Some(timer) = current.and_then(Context::timer) {
            timer.drain();
        }
        context_table::remove(is_gone);
    }
}
