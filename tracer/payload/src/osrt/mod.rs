//! Times the libc calls that may block. The payload exports them, and each goes on to the next library's.
//!
//! Cancellation, `longjmp` and exceptions may pass through these frames, so nothing here needs dropping across a call.

mod in_flight;

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use forkline_wire::osrt::FUNCTIONS;
use forkline_wire::{Kind, RawValue, Record, ValueType};

pub use self::in_flight::{ThreadState, forget_threshold};
use crate::arch::{self, nr};
use crate::elf::{self, Version};
use crate::{clock, config, emit, hooks, libc};

/// For each of the first functions, the one that takes the lock only if it is free.
const TRY_LOCKS: [&str; 5] = [
    "pthread_mutex_trylock",
    "pthread_mutex_trylock",
    "pthread_mutex_trylock",
    "pthread_rwlock_tryrdlock",
    "pthread_rwlock_trywrlock",
];
/// For each of the next, which argument is the `FILE`.
const STREAM_ARGUMENTS: [usize; 5] = [3, 2, 2, 3, 3];
const FUTEX: usize = FUNCTIONS.len() - 1;
const FIRST_OLD_VERSION: usize = FUTEX - 2;
const EBUSY: i32 = 16;
const ENOSYS: isize = 38;

/// None takes more arguments than this, or any but integers and pointers.
type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> isize;

static NEXT: [AtomicUsize; FUNCTIONS.len() + TRY_LOCKS.len()] = [const { AtomicUsize::new(0) }; _];

/// The indexes of the `TRY_LOCKS` follow those of the `FUNCTIONS`.
#[inline(always)]
fn next(index: usize) -> Option<Function> {
    let address = elf::cached(NEXT.get(index)?, || find(index))?;
    // SAFETY: it is a function of this type.
    Some(unsafe { core::mem::transmute::<usize, Function>(address) })
}

#[cold]
fn find(index: usize) -> Option<usize> {
    let version = if (FIRST_OLD_VERSION..FUTEX).contains(&index) { Version::Old } else { Version::Default };
    elf::next_function(FUNCTIONS.iter().chain(&TRY_LOCKS).nth(index)?.as_bytes(), version)
}

pub fn find_all_functions() {
    for index in 0..NEXT.len() {
        next(index);
    }
}

pub fn is_stub(address: usize) -> bool {
    (arch::osrt_stub(0)..arch::osrt_stub(FUTEX)).contains(&address)
}

/// For a payload that was not preloaded: puts each stub in the place of the function that it goes on to.
pub fn rebind_all() {
    find_all_functions();
    let onward = || FUNCTIONS.iter().zip(&NEXT).take(FUTEX).map(|(name, next)| (name.as_bytes(), next.load(Relaxed)));
    elf::for_each_object(&mut |object| {
        let extent = object.extent();
        if onward().any(|(_, function)| extent.contains(&function)) {
            let stub = |name: &[u8], function| onward().position(|it| it == (name, function)).map(arch::osrt_stub);
            hooks::rebind(object, |name| onward().any(|(known, _)| known == name), stub);
        }
    });
}

/// # Safety
/// These are the target's own arguments for the function.
pub unsafe extern "C" fn call(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, index: usize) -> isize {
    let Some(function) = next(index) else { return libc::to_libc_result(-ENOSYS) };
    // SAFETY: the caller's promise, and a lock or a stream is the argument that the tables say.
    unsafe {
        if let Some(try_lock) = (index < TRY_LOCKS.len()).then(|| next(FUNCTIONS.len() + index)).flatten() {
            let result = try_lock(a, 0, 0, 0, 0, 0);
            if result as i32 != EBUSY {
                return result;
            }
        }
        let stream =
            STREAM_ARGUMENTS.get(index.wrapping_sub(TRY_LOCKS.len())).and_then(|&at| [a, b, c, d].get(at).copied());
        if stream.is_some_and(|stream| has_buffered_input(stream)) {
            return function(a, b, c, d, e, f);
        }
        timed(index, || function(a, b, c, d, e, f))
    }
}

/// glibc and musl both begin a `FILE` with its flags, its place in the buffer, and the buffer's end.
///
/// # Safety
/// `stream` is null or a `FILE`.
unsafe fn has_buffered_input(stream: usize) -> bool {
    let word = |index: usize| (stream as *const usize).wrapping_add(index);
    // SAFETY: the caller's promise. Another thread may be using it, but then a wrong guess does no harm.
    stream != 0 && unsafe { word(1).read_volatile() != word(2).read_volatile() }
}

/// `syscall(SYS_futex, ...)`, on which Rust, C++20 and Abseil build their locks.
///
/// # Safety
/// These are the target's own arguments.
pub unsafe extern "C" fn futex(_: usize, a: usize, operation: usize, c: usize, d: usize, e: usize, f: usize) -> isize {
    const WAITS: [usize; 3] = [0, 6, 9];
    // SAFETY: the caller's promise.
    let call = || libc::to_libc_result(unsafe { arch::syscall(nr::FUTEX, [a, operation, c, d, e, f]) });
    if config::get().osrt && WAITS.contains(&(operation & 0x7f)) { timed(FUTEX, call) } else { call() }
}

#[inline(always)]
fn timed(index: usize, call: impl FnOnce() -> isize) -> isize {
    let Some(flight) = in_flight::begin(index) else { return call() };
    let result = call();
    let Some(start) = in_flight::end(flight) else { return result };
    if clock::now().wrapping_sub(start) > in_flight::threshold_ticks() {
        record(index, start, result);
    }
    result
}

#[cold]
#[inline(never)]
fn record(index: usize, start: u64, result: isize) {
    // Most return an `int`, and the upper half of the register is then anything.
    let value = Some(RawValue { of_type: ValueType::I64, bits: i64::from(result as i32) as u64 });
    if !emit::aside(Record { arg: index as u32, id: Some(start), value, ..Record::new(Kind::BlockingCall) }) {
        emit::count_lost_blocking_call();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tables_agree_with_the_list() {
        let (locks, rest) = FUNCTIONS.split_at(TRY_LOCKS.len());
        let family = |name: &'static str| name.rsplit_once('_').unwrap().0;
        assert!(locks.iter().zip(TRY_LOCKS).all(|(lock, attempt)| family(lock) == family(attempt)));
        assert_eq!(rest[..STREAM_ARGUMENTS.len()], ["fread", "fgets", "getline", "getdelim", "__getdelim"]);
        assert_eq!(FUNCTIONS[FIRST_OLD_VERSION..], ["pthread_cond_wait", "pthread_cond_timedwait", "futex"]);
    }
}
