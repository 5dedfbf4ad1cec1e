//! What happens around a call that has a [`Role`].
//!
//! One name may stand for several functions, in different libraries. So each function gets an entry point of its own,
//! whose index leads to its [`Wrapper`].

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use forkline_wire::{Kind, Record};

use super::api::Resolver;
use super::roles::Role;
use super::thread_state::{ThreadState, with_state};
use super::{context_table, exit_flush};
use crate::arch;
use crate::interpose::thunks;
use crate::runtime::emit;
use crate::sys::libc;

const WRAPPERS: usize = 256;

arch::indexed_entries!(entry_point[WRAPPERS] => run);

/// Registers that the function does not use pass through harmlessly.
type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize) -> usize;

/// Describes one wrapped function.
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

pub fn is_api_name(name: &[u8]) -> bool {
    matches!(name, [b'g', b'l', b'A'..=b'Z', ..] | [b'e', b'g', b'l', b'A'..=b'Z', ..])
}

/// What the target is to call in place of `function`: a thunk, behind a wrapper if the function has a role.
pub fn hook(name: &[u8], function: usize, resolver: Resolver) -> usize {
    if function == 0 || !is_api_name(name) || thunks::is_thunk(function) || is_wrapper(function) {
        return function;
    }
    let recorded = or_report(thunks::thunk(function, name, Kind::GlCall), function);
    match Role::of(name) {
        Some(role) => or_report(wrap(recorded, role, resolver), recorded),
        None => recorded,
    }
}

/// Returns `hook`, or else reports that the hooks have run out and returns `fallback`.
fn or_report(hook: Option<usize>, fallback: usize) -> usize {
    if hook.is_none() {
        emit::diagnostic(Record::new(Kind::OutOfThunks));
    }
    hook.unwrap_or(fallback)
}

fn is_wrapper(address: usize) -> bool {
    (entry_point(0)..entry_point(WRAPPERS)).contains(&address)
}

/// Returns `None` once all entry points are taken.
fn wrap(function: usize, role: Role, resolver: Resolver) -> Option<usize> {
    // Two libraries may give out one function, and either may be unloaded. So each has a wrapper of its own.
    let is_same =
        |wrapper: &Wrapper| wrapper.function.load(Acquire) == function && wrapper.resolver.load(Relaxed) == resolver.0;
    if let Some(index) = TABLE.iter().position(is_same) {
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
unsafe extern "C" fn run(a: usize, b: usize, c: usize, d: usize, e: usize, index: u32) -> usize {
    let wrapper = &TABLE[index as usize % WRAPPERS];
    // SAFETY: the entry has been published, and its function takes these arguments.
    let (function, role) = unsafe {
        (core::mem::transmute::<usize, Function>(wrapper.function.load(Acquire)), (*wrapper.role.get()).assume_init())
    };
    let call = || {
        let is_in_call = &ThreadState::current().is_in_call;
        is_in_call.set(true);
        // SAFETY: the target's own arguments are passed on unchanged.
        let result = unsafe { function(a, b, c, d, e) };
        is_in_call.set(false);
        result
    };
    // SAFETY: the role is that of the function, so it tells what the arguments are.
    unsafe { around(role, [a, b, c, d, e], Resolver(wrapper.resolver.load(Relaxed)), &call) }
}

/// Makes the call, and does the role's work before and after it. A library may pass a call on to another that is
/// wrapped too; the work is then done only once.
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
        Role::Swap => with_state(ThreadState::before_swap),
        Role::PushGroup | Role::PopGroup => with_state(|thread| group_changes = Some(thread.group_changes.get())),
        Role::MakeCurrent(_) | Role::ReleaseThread => with_state(|thread| previous = thread.leave_unless(wanted)),
        Role::DestroyContext => with_state(|thread| thread.destroy(|entry| entry.handle() == handle)),
        Role::Terminate => with_state(|thread| thread.destroy(|entry| entry.display() == display)),
        _ => {}
    }
    let result = call();
    let succeeded = result as u32 != 0;
    match role {
        Role::GetProcAddress => {
            // SAFETY: the argument of `GetProcAddress` is a C string.
            return hook(unsafe { libc::narrow_text(arguments[0] as _) }.bytes, result, resolver);
        }
        Role::Swap => with_state(ThreadState::after_swap),
        Role::PushGroup | Role::PopGroup => with_state(|thread| {
            let [source, _, length, name, _] = arguments;
            match thread.context().filter(|_| group_changes == Some(thread.group_changes.get())) {
                // SAFETY: these are the arguments of a `glPushDebugGroup` that has returned.
                Some(context) if role == Role::PushGroup => unsafe {
                    context.push(source as u32, length as i32, name as _)
                },
                Some(context) => context.pop(),
                None => {}
            }
            thread.group_changes.update(|count| count.wrapping_add(1));
        }),
        Role::MakeCurrent(_) if succeeded && wanted != 0 => {
            with_state(|thread| {
                // SAFETY: the context has become current, and the EGL error is clear already.
                unsafe { thread.enter(display, wanted, resolver) };
                exit_flush::register(thread);
                thread.resume_frame();
            })
        }
        Role::MakeCurrent(_) | Role::ReleaseThread if !succeeded => with_state(|thread| thread.return_to(previous)),
        // The new context may reuse the handle of a context that was destroyed unseen, when its display was closed.
        Role::CreateContext => with_state(|_| context_table::remove(|entry| entry.handle() == result)),
        Role::Finish => with_state(ThreadState::collect),
        Role::Pause(pause) => with_state(|thread| thread.set_paused(pause, true)),
        Role::Resume(pause) => with_state(|thread| thread.set_paused(pause, false)),
        _ => {}
    }
    result
}
