//! The program that `doctor` records. It uses NVTX as any annotated program would.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::process::{Command, ExitCode};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::time::Duration;

use anyhow::Result;
use nix::time::ClockId;

pub const MARKS: u64 = 1000;
/// `NVTX_ETID_CALLBACKS`
const CALLBACKS_TABLE: u32 = 1;
/// `NVTX_CB_MODULE_CORE`
const CORE_MODULE: u32 = 1;
/// `NVTX_CBID_CORE_MarkA`
const MARK_A: usize = 2;

static MARK_HOOK: AtomicUsize = AtomicUsize::new(0);
static CORE_TABLE: [AtomicPtr<usize>; MARK_A + 1] = [const { AtomicPtr::new(std::ptr::null_mut()) }; MARK_A + 1];

/// `NvtxExportTableCallbacks`: its own size, and `GetModuleFunctionTable`.
#[repr(C)]
struct Callbacks(usize, extern "C" fn(u32, &mut *const AtomicPtr<usize>, &mut u32) -> c_int);

static CALLBACKS: Callbacks = Callbacks(size_of::<Callbacks>(), module_table);

extern "C" fn export_table(id: u32) -> *const c_void {
    if id == CALLBACKS_TABLE { (&raw const CALLBACKS).cast() } else { std::ptr::null() }
}

extern "C" fn module_table(module: u32, table: &mut *const AtomicPtr<usize>, size: &mut u32) -> c_int {
    CORE_TABLE[MARK_A].store(MARK_HOOK.as_ptr(), Relaxed);
    (*table, *size) = (CORE_TABLE.as_ptr(), CORE_TABLE.len() as u32);
    c_int::from(module == CORE_MODULE)
}

fn load_mark_hook() -> Option<unsafe extern "C" fn(*const c_char)> {
    type Initialize = extern "C" fn(extern "C" fn(u32) -> *const c_void) -> c_int;
    const ENTRY_POINT: &CStr = c"InitializeInjectionNvtx2";
    let path = std::ffi::CString::new(std::env::var(forkline_tracer::NVTX_VARIABLE).ok()?).ok()?;
    // SAFETY: the names are C strings, and NVTX fixes the types of the entry point and of the hook.
    unsafe {
        let library = std::ptr::NonNull::new(libc::dlopen(path.as_ptr(), libc::RTLD_LAZY))?;
        let initialize: Option<Initialize> = std::mem::transmute(libc::dlsym(library.as_ptr(), ENTRY_POINT.as_ptr()));
        initialize?(export_table);
        std::mem::transmute(MARK_HOOK.load(Relaxed))
    }
}

/// Emits marks, and prints the monotonic times before and after them. Then it repeats itself in a child that has an
/// empty environment. It prints nothing if it got no hooks.
pub fn run(is_child: bool) -> Result<ExitCode> {
    let now = || ClockId::CLOCK_MONOTONIC.now().map(|time| Duration::from(time).as_nanos());
    if let Some(mark) = load_mark_hook() {
        let before = now()?;
        for _ in 0..MARKS {
            // SAFETY: the hook is `nvtxMarkA`, which takes a C string, and its library stays loaded.
            unsafe { mark(c"probe".as_ptr()) };
        }
        println!("{before} {}", now()?);
    }
    if !is_child {
        Command::new(std::env::current_exe()?).args(["probe", "--child"]).env_clear().status()?;
    }
    Ok(ExitCode::SUCCESS)
}
