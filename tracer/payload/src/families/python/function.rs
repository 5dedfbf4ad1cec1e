//! Names each function when it first runs, tests it against the patterns, and keeps the answer in its code object.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};

use forkline_wire::hook::{file_name, matches};
use forkline_wire::{Kind, Record, Text};

use super::api::{self, Owned, Pointer};
use super::qualnames;
use crate::runtime::abi::MAX_PATTERNS;
use crate::runtime::store::{self, Handle, Tag};
use crate::runtime::{config, emit};
use crate::sys::fixed_string::FixedString;
use crate::sys::libc;

/// Set for a function, and not for the body of a module or a class.
pub const CO_OPTIMIZED: i64 = 0x1;
const CO_GENERATOR: i64 = 0x20;
const CO_COROUTINE: i64 = 0x80;
const CO_ASYNC_GENERATOR: i64 = 0x200;

/// One more than our index among the extra words of a code object, or 0.
static CACHE_INDEX: AtomicUsize = AtomicUsize::new(0);
/// A bit for each pattern that the supervisor knows to have matched.
static MATCHED: AtomicU64 = AtomicU64::new(0);

/// What is known of a code object: the handle of its name, three flags, and the recording that they hold for.
#[derive(Clone, Copy)]
pub struct Function(u64);

impl Function {
    const IS_WANTED: u64 = 1 << 32;
    const CAN_SUSPEND: u64 = 1 << 33;
    const IS_COROUTINE: u64 = 1 << 34;
    const RECORDING_SHIFT: u32 = 35;

    /// Returns `None` unless a pattern matches.
    ///
    /// # Safety
    /// `code` is that of the running frame, the thread holds the GIL, and no exception is set.
    #[inline(always)]
    pub unsafe fn if_wanted(code: Pointer) -> Option<Self> {
        // SAFETY: as the caller promises.
        let word = unsafe {
            let known = cached_word(code);
            if known >> Self::RECORDING_SHIFT == recording() { known } else { classify(code, known as Handle) }
        };
        (word & Self::IS_WANTED != 0).then_some(Self(word))
    }

    #[inline(always)]
    pub fn name(self) -> Text<'static> {
        Text::narrow(store::text(u64::from(self.0 as Handle), Tag::String))
    }

    /// Whether it is a generator or a coroutine.
    pub fn can_suspend(self) -> bool {
        self.0 & Self::CAN_SUSPEND != 0
    }

    pub fn is_coroutine(self) -> bool {
        self.0 & Self::IS_COROUTINE != 0
    }
}

/// Each attach may bring other patterns.
#[inline(always)]
fn recording() -> u64 {
    config::attach_count() + 1
}

pub fn forget_matches() {
    MATCHED.store(0, Relaxed);
}

pub fn has_cache() -> bool {
    CACHE_INDEX.load(Relaxed) != 0
}

/// For an interpreter that starts again after it was finalised.
pub fn forget_cache() {
    CACHE_INDEX.store(0, Relaxed);
}

/// # Safety
/// The thread holds the GIL.
pub unsafe fn create_cache() -> Option<()> {
    if !has_cache() {
        // SAFETY: as the caller promises.
        let index = usize::try_from(unsafe { api::PyUnstable_Eval_RequestCodeExtraIndex(0) }).ok()?;
        CACHE_INDEX.store(index + 1, Relaxed);
    }
    Some(())
}

/// # Safety
/// `code` is a code object, and the thread holds the GIL.
#[inline(always)]
pub unsafe fn cached_word(code: Pointer) -> u64 {
    let mut word = 0;
    // SAFETY: as the caller promises.
    unsafe { api::PyUnstable_Code_GetExtra(code, CACHE_INDEX.load(Relaxed).wrapping_sub(1), &mut word) };
    word
}

/// # Safety
/// `code` is a code object, the thread holds the GIL, and no exception is set.
pub unsafe fn cache_word(code: Pointer, word: u64) {
    // Without a GIL, two threads may run a function for the first time at once.
    let (mut section, has_sections) = ([0; 4], api::minor_version() >= 13);
    // SAFETY: as the caller promises. The section stays in place until it has ended.
    unsafe {
        if has_sections {
            api::PyCriticalSection_Begin(&raw mut section, code);
        }
        api::PyUnstable_Code_SetExtra(code, CACHE_INDEX.load(Relaxed).wrapping_sub(1), word);
        if has_sections {
            api::PyCriticalSection_End(&raw mut section);
        }
        api::PyErr_Clear();
    }
}

/// `known_name` is the handle that the code object has so far.
///
/// # Safety
/// As for [`Function::if_wanted`].
#[cold]
#[inline(never)]
unsafe fn classify(code: Pointer, known_name: Handle) -> u64 {
    let errno = libc::errno();
    // SAFETY: as the caller promises.
    let word = unsafe {
        let word = describe(code, known_name).unwrap_or(0) | recording() << Function::RECORDING_SHIFT;
        cache_word(code, word);
        word
    };
    libc::set_errno(errno);
    word
}

/// Returns the flags and the name's handle, or `None` if the code is not wanted.
///
/// # Safety
/// As for [`Function::if_wanted`].
unsafe fn describe(code: Pointer, known_name: Handle) -> Option<u64> {
    // SAFETY: as the caller promises.
    let (flags, qualname, modules) = unsafe {
        let flags = Owned::attribute(code, c"co_flags")?.number();
        let qualname = match api::minor_version() {
            10 => qualnames::take_and_pass_on(code, flags, known_name)?,
            _ => FixedString::of(&[Owned::attribute(code, c"co_qualname")?.text()]),
        };
        (flags, qualname, module_names(code))
    };
    if flags & CO_OPTIMIZED == 0 {
        return None;
    }
    let [name, alias] = modules.map(|module| FixedString::of(&[module.bytes(), b".", qualname.bytes()]));
    let is_match = |pattern| matches(pattern, name.bytes()) || matches(pattern, alias.bytes());
    let matched = patterns().filter(|&(_, pattern)| is_match(pattern)).fold(0, |bits, (bit, _)| bits | bit);
    report(name.bytes(), matched);
    if matched == 0 {
        return None;
    }
    let flag = |mask: i64, bit: u64| if flags & mask != 0 { bit } else { 0 };
    let kind = flag(CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR, Function::CAN_SUSPEND)
        | flag(CO_COROUTINE, Function::IS_COROUTINE);
    Some(Function::IS_WANTED | kind | u64::from(store::intern_text(Tag::String, Text::narrow(name.bytes()))?))
}

/// The name of the running frame's module, and another that a pattern may use: what the main script would be imported
/// as.
///
/// # Safety
/// As for [`Function::if_wanted`].
unsafe fn module_names(code: Pointer) -> [FixedString; 2] {
    // SAFETY: a running frame has globals, and nothing changes them before their values have been copied.
    let global = |name: &core::ffi::CStr| unsafe {
        FixedString::of(&[api::text_of(api::PyDict_GetItemString(api::PyEval_GetGlobals(), name.as_ptr()))])
    };
    let module = global(c"__name__");
    // `multiprocessing` has its own name for the main script in a worker.
    if !matches!(module.bytes(), b"__main__" | b"__mp_main__" | b"") {
        return [module.clone(), module];
    }
    // SAFETY: as the caller promises.
    let path = unsafe { Owned::attribute(code, c"co_filename") };
    let (file, package) = (file_name(path.as_ref().map_or(&[], Owned::text)), global(c"__package__"));
    let dot: &[u8] = if package.bytes().is_empty() { b"" } else { b"." };
    let imported = FixedString::of(&[package.bytes(), dot, file.strip_suffix(b".py").unwrap_or(file)]);
    [if module.bytes().is_empty() { imported.clone() } else { FixedString::of(&[b"__main__"]) }, imported]
}

/// Each pattern, with its bit.
fn patterns() -> impl Iterator<Item = (u64, &'static [u8])> {
    let lines = config::bytes(&config::get().python_patterns).split(|&byte| byte == b'\n');
    (0..MAX_PATTERNS).map(|index| 1 << index).zip(lines).filter(|(_, pattern)| !pattern.is_empty())
}

/// Tells the supervisor what matched. While a pattern has not, it also names each function, for the report's hints.
fn report(name: &[u8], matched: u64) {
    let known = MATCHED.load(Relaxed);
    if matched & !known != 0 && emit::diagnostic(Record { id: Some(matched), ..Record::new(Kind::PythonMatched) }) {
        MATCHED.fetch_or(matched, Relaxed);
    }
    if patterns().any(|(bit, _)| (known | matched) & bit == 0) {
        emit::record(Record { text: Text::narrow(name), ..Record::new(Kind::PythonFunctionSeen) });
    }
}
