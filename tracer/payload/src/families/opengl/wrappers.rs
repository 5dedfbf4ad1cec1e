//! What happens around a call that has a [`Role`].
//!
//! One name may stand for several functions, in different libraries. So each function gets a numbered entry point.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::api::Resolver;
use super::current::{ThreadState, as_ours};
use super::roles::Role;
use super::seats;
use crate::arch::wrappers::{WRAPPERS, entry_point};
use crate::libc;
use crate::thread::Thread;

/// Registers that the function does not use pass through harmlessly.
type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize) -> usize;

struct Wrapper {
    /// Stored last, and never changed.
    function: AtomicUsize,
    role: UnsafeCell<MaybeUninit<Role>>,
    resolver: AtomicUsize,
}

// SAFETY: `role` is written once, by the thread that took the entry, before `function` publishes it.
unsafe impl Sync for Wrapper {}

static TABLE: [Wrapper; WRAPPERS] = [const {
    Wrapper {
        function: AtomicUsize::new(0),
        role: UnsafeCell::new(MaybeUninit::uninit()),
        resolver: AtomicUsize::new(0),
    }
}; WRAPPERS];
static USED: AtomicUsize = AtomicUsize::new(0);

pub fn is_wrapper(address: usize) -> bool {
    (entry_point(0)..entry_point(WRAPPERS)).contains(&address)
}

/// Returns `None` once all entry points are taken.
pub fn wrap(function: usize, role: Role, resolver: Resolver) -> Option<usize> {
    // Two libraries may give out one function, and either may be unloaded. So each has a wrapper of its own.
    let is_it = |it: &Wrapper| it.function.load(Acquire) == function && it.resolver.load(Relaxed) == resolver.0;
    if let Some(index) = TABLE.iter().position(is_it) {
        return Some(entry_point(index));
    }
    let index = USED.fetch_add(1, Relaxed);
    let wrapper = TABLE.get(index)?;
    // SAFETY: this thread alone has the index.
    unsafe { (*wrapper.role.get()).write(role) };
    wrapper.resolver.store(resolver.0, Relaxed);
    wrapper.function.store(function, Release);
    Some(entry_point(index))
}

/// # Safety
/// It is called by an entry point that [`wrap`] gave out, with its index after the target's own arguments.
pub unsafe extern "C" fn run(a: usize, b: usize, c: usize, d: usize, e: usize, index: u32) -> usize {
    let wrapper = &TABLE[index as usize % WRAPPERS];
    // SAFETY: the entry has been published, and its function takes these arguments.
    let (function, role) = unsafe {
        (core::mem::transmute::<usize, Function>(wrapper.function.load(Acquire)), (*wrapper.role.get()).assume_init())
    };
    let call = || {
        let is_in_call = &Thread::current().opengl.is_in_call;
        is_in_call.set(true);
        // SAFETY: it is the target's own call.
        let result = unsafe { function(a, b, c, d, e) };
        is_in_call.set(false);
        result
    };
    // SAFETY: the role is that of the function, so it tells what the arguments are.
    unsafe { around(role, [a, b, c, d, e], Resolver(wrapper.resolver.load(Relaxed)), &call) }
}

/// A library may pass a call on to another that is wrapped too. Then the inner wrapper's work is not done again.
///
/// # Safety
/// The arguments are those of a function with this role.
unsafe fn around(role: Role, arguments: [usize; 5], resolver: Resolver, call: &dyn Fn() -> usize) -> usize {
    let [display, handle, ..] = arguments;
    let (mut previous, mut group_changes) = (None, None);
    let wanted = match role {
        Role::MakeCurrent(index) => arguments.get(index).copied().unwrap_or(0),
        _ => 0,
    };
    match role {
        Role::Swap => as_ours(ThreadState::before_swap),
        Role::PushGroup | Role::PopGroup => as_ours(|thread| group_changes = Some(thread.group_changes.get())),
        Role::MakeCurrent(_) | Role::ReleaseThread => as_ours(|thread| previous = thread.leave_unless(wanted)),
        Role::DestroyContext => as_ours(|thread| thread.destroy(|seat| seat.handle() == handle)),
        Role::Terminate => as_ours(|thread| thread.destroy(|seat| seat.display() == display)),
        _ => {}
    }
    let result = call();
    let succeeded = result as u32 != 0;
    match role {
        Role::GetProcAddress => {
            // SAFETY: its argument is a C string.
            return super::hook(unsafe { libc::narrow_text(arguments[0] as _) }.bytes, result, resolver);
        }
        Role::Swap => as_ours(ThreadState::after_swap),
        Role::PushGroup | Role::PopGroup => as_ours(|thread| {
            let [source, _, length, name, _] = arguments;
            match thread.context().filter(|_| group_changes == Some(thread.group_changes.get())) {
                // SAFETY: these are its arguments.
                Some(context) if role == Role::PushGroup => unsafe {
                    context.push(source as u32, length as i32, name as _)
                },
                Some(context) => context.pop(),
                None => {}
            }
            thread.group_changes.update(|count| count.wrapping_add(1));
        }),
        Role::MakeCurrent(_) if succeeded && wanted != 0 => {
            // SAFETY: the context has become current, and the EGL error is clear already.
            as_ours(|thread| unsafe { thread.enter(display, wanted, resolver) })
        }
        Role::MakeCurrent(_) | Role::ReleaseThread if !succeeded => as_ours(|thread| thread.return_to(previous)),
        // Its handle may be that of one which went unseen, with its display.
        Role::CreateContext => as_ours(|_| seats::vacate(|seat| seat.handle() == result)),
        Role::Finish => as_ours(ThreadState::collect),
        Role::Pause(pause) => as_ours(|thread| thread.context().map_or((), |context| context.pause(pause, true))),
        Role::Resume(pause) => as_ours(|thread| thread.context().map_or((), |context| context.pause(pause, false))),
        _ => {}
    }
    result
}
