//! A thread's current context, and its present frame.

use core::cell::Cell;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use forkline_wire::opengl::Timing;
use forkline_wire::{Kind, Record, bytes_of};

use super::api::{Api, Resolver};
use super::context::Context;
use super::farewell::Farewell;
use super::seats::{self, Seat};
use crate::thread::Thread;
use crate::{clock, emit, libc, link};

static FRAMES: AtomicU64 = AtomicU64::new(0);

/// All zeros is the initial state.
pub struct ThreadState {
    /// The [`link::ring_token`] of the process that the next three belong to.
    owner: Cell<u64>,
    seat: Cell<Option<&'static Seat>>,
    /// A tick, or 0 before the first frame.
    frame_began: Cell<u64>,
    /// Whether the gate was open then.
    frame_is_wanted: Cell<bool>,
    /// The number of the frame that a swap under way ends, or 0, and its [`Timing`].
    ending_frame: Cell<[u64; 2]>,
    pub(super) group_changes: Cell<u32>,
    /// Whether a wrapped function is running.
    pub(super) is_in_call: Cell<bool>,
    pub(super) farewell: Farewell,
}

/// Does the payload's own work, which leaves `errno` alone and makes no event of its calls.
#[inline(always)]
pub(super) fn as_ours(work: impl FnOnce(&ThreadState)) {
    let thread = Thread::current();
    // Contexts are followed outside a window too, where no event has got the process its ring.
    let token = match link::ring_token() {
        0 if thread.may_read_clock() => link::Link::get().map_or(0, |link| link.token),
        token => token,
    };
    if token == 0 || !thread.may_read_clock() || thread.is_ours.replace(true) {
        return;
    }
    let (errno, state) = (libc::errno(), &thread.opengl);
    if state.owner.replace(token) != token {
        state.seat.set(None);
        state.frame_began.set(0);
        state.ending_frame.take();
    }
    work(state);
    libc::set_errno(errno);
    thread.is_ours.set(false);
}

/// These are for use within [`aside`], which does not nest.
impl ThreadState {
    /// It must be dropped before the next is taken.
    #[allow(clippy::mut_from_ref, reason = "the context is not part of this state")]
    pub(super) fn context(&self) -> Option<&mut Context> {
        // SAFETY: this thread holds the seat, and each caller has one reference at a time.
        self.seat.get().map(|seat| unsafe { seat.context() })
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
            emit::aside(Record { arg, id: Some(number), fields: bytes_of(&fields), ..Record::new(Kind::GlSwap) });
        }
        // The swap has flushed, so asking for results costs no further flush.
        self.collect();
        self.join_frame();
    }

    fn begin_frame(&self) {
        self.frame_began.set(clock::now());
        self.frame_is_wanted.set(super::is_wanted());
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

    /// It comes before the target's call, since another thread may take the context as soon as that has let go.
    /// Returns the handle of the context that was left.
    pub(super) fn leave_unless(&self, wanted: usize) -> Option<usize> {
        let seat = self.seat.get().filter(|seat| !seat.is_for(wanted))?;
        let handle = seat.handle();
        self.context()?.leave();
        self.let_go();
        Some(handle)
    }

    pub(super) fn let_go(&self) {
        self.seat.take().inspect(|seat| seat.let_go());
    }

    /// For when the target's call has failed, and left the context current.
    pub(super) fn return_to(&self, handle: Option<usize>) {
        self.seat.set(self.seat.get().or_else(|| seats::resume(handle?)));
    }

    /// # Safety
    /// The context has just been made current, through the resolver's library.
    pub(super) unsafe fn enter(&self, display: usize, handle: usize, resolver: Resolver) {
        // SAFETY: the caller's promise.
        let claim = || seats::claim(display, handle, unsafe { Api::of_current(resolver) });
        self.seat.set(self.seat.get().or_else(|| seats::resume(handle)).or_else(claim));
        self.farewell.arrange();
        if self.frame_began.get() == 0 {
            self.begin_frame();
        }
        self.join_frame();
    }

    pub(super) fn destroy(&self, is_gone: impl Fn(&Seat) -> bool) {
        let doomed = self.context().filter(|_| self.seat.get().is_some_and(&is_gone));
        if let Some(timer) = doomed.and_then(Context::timer) {
            timer.drain();
        }
        seats::vacate(is_gone);
    }
}
