//! Sends every call of a function to a hook, by writing a jump over its first instruction.
//!
//! Unlike a preloaded symbol, this costs nothing in a process that never needs it, works in a payload that was loaded
//! late, and catches calls through `dlsym` and from within the function's own library.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use crate::arch::{self, Code};
use crate::sys::{self, Mapping};

const CODE_WORDS: usize = size_of::<Code>() / 8;
/// How many places are tried for a veneer, on each side of the function.
const MAX_VENEER_STRIDES: usize = 128;
/// These bound the wait for another thread's patch.
const MAX_SLEEPS: usize = 1000;
const SLEEP_MICROS: u32 = 100;

/// Two patches in one page must not make it read-only under each other.
static IS_PATCHING: AtomicBool = AtomicBool::new(false);

pub struct Detour {
    function: AtomicUsize,
    original: [AtomicU64; CODE_WORDS],
}

impl Detour {
    pub const fn new() -> Self {
        Self { function: AtomicUsize::new(0), original: [const { AtomicU64::new(0) }; CODE_WORDS] }
    }

    /// # Safety
    /// `function` is a function that stays loaded, and `hook` can replace it.
    pub unsafe fn install(&self, function: usize, hook: usize) -> Option<()> {
        if !arch::can_patch(function) {
            return None;
        }
        let hook = if hook.abs_diff(function) < arch::JUMP_REACH { hook } else { veneer_near(function, hook)? };
        // SAFETY: a function's code is readable.
        let original = unsafe { (function as *const Code).read_unaligned() };
        for (cell, word) in self.original.iter().zip(original) {
            cell.store(word, Relaxed);
        }
        self.function.store(function, Release);
        // SAFETY: the function is aligned, and the caller vouches for it and for the hook.
        unsafe { overwrite(function, arch::with_jump(original, function, hook)) }
    }

    /// Restores the function, and returns its address. It may be called more than once.
    pub fn remove(&self) -> Option<usize> {
        let function = Some(self.function.load(Acquire)).filter(|&address| address != 0)?;
        // SAFETY: these are the function's own bytes.
        unsafe { overwrite(function, self.original.each_ref().map(|word| word.load(Relaxed))) }?;
        Some(function)
    }
}

/// The address of new code that jumps to `hook`, within a patch's reach of `function`. It is never unmapped.
fn veneer_near(function: usize, hook: usize) -> Option<usize> {
    const STRIDE: usize = 1 << 20;
    let distances = (1..MAX_VENEER_STRIDES).map(|count| count * STRIDE);
    let hints = distances.flat_map(|distance| [function.wrapping_sub(distance), function.wrapping_add(distance)]);
    let mut pages = hints.filter_map(|hint| Mapping::anonymous_near(sys::page_start(hint), arch::page_bytes()));
    let page = pages.find(|page| page.words().as_ptr().addr().abs_diff(function) < arch::JUMP_REACH)?;
    for (cell, word) in page.words().iter().zip(arch::far_jump(hook)) {
        cell.store(word, Relaxed);
    }
    page.make_executable()?;
    Some(page.leak())
}

/// # Safety
/// `address` is aligned and in a library's code, and `code` may run there.
unsafe fn overwrite(address: usize, code: Code) -> Option<()> {
    // The wait is bounded, since a fork may have copied the flag while another thread had it set.
    for _ in 0..MAX_SLEEPS {
        if !IS_PATCHING.swap(true, Acquire) {
            break;
        }
        sys::sleep_micros(SLEEP_MICROS);
    }
    // SAFETY: a library's code is read-only and executable, and `address` is aligned.
    let done =
        unsafe { sys::with_writable(address..address + size_of::<Code>(), true, || arch::store_code(address, code)) };
    IS_PATCHING.store(false, Release);
    done
}
