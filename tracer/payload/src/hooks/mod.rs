//! Hooks on any library's functions, put in as the library is loaded.
//!
//! ```text
//! caller ─▶ its slot, or dlsym ─▶ thunk ─▶ records the call ─▶ the call site's stub ─▶ function
//! caller ◀──────────────────────── records the return ◀────────────────┘
//! ```

mod chosen;
mod rebind;
mod thunks;

use core::ffi::{c_char, c_int};
use core::sync::atomic::AtomicUsize;

use forkline_wire::Kind;

pub use self::rebind::rebind;
pub use self::thunks::{enter, is_thunk, leave, thunk};
pub use crate::elf::Object;
use crate::elf::{self, Version};
use crate::{arch, config, libc, opengl, startup};

/// To be called when libraries may have been loaded, while the loader lets no other thread load any.
///
/// `newcomer` is an address in one that is new, even if it lies where an earlier one did.
pub extern "C" fn examine_libraries(newcomer: usize) {
    let (wants_opengl, wants_chosen) = (config::get().opengl, chosen::are_any());
    if !(wants_opengl || wants_chosen) {
        return;
    }
    let errno = libc::errno();
    startup::start();
    elf::for_each_object(&mut |object| {
        if wants_opengl {
            opengl::examine(object);
        }
        if wants_chosen {
            chosen::examine(object, object.extent().contains(&newcomer));
        }
    });
    libc::set_errno(errno);
}

/// For an attach, which may want other functions than the one before it.
pub fn examine_afresh() {
    thunks::mute_all_but(config::get().opengl.then_some(Kind::GlCall));
    chosen::forget_matches();
    examine_libraries(0);
}

arch::with_caller!(
    /// Under glibc, every library calls this if anybody defines it, just before its constructors. It is meant for
    /// gprof, and it tells us of each `dlopen` with no hook on that, whose result depends on who calls it.
    #[cfg_attr(in_target, unsafe(export_name = "__gmon_start__"))]
    on_library_start() => examine_libraries
);

type Dlopen = unsafe extern "C" fn(*const c_char, c_int) -> usize;

static NEXT_DLOPEN: AtomicUsize = AtomicUsize::new(0);

arch::jump_to_result!(
    #[cfg_attr(in_target, unsafe(export_name = "dlopen"))]
    dlopen => choose_dlopen
);

/// musl's libraries announce nothing, but its `dlopen` does not care who calls it.
extern "C" fn choose_dlopen() -> usize {
    let next = elf::cached(&NEXT_DLOPEN, || elf::next_function(b"dlopen", Version::Default));
    next.filter(|_| libc::is_glibc()).unwrap_or(dlopen_and_examine as Dlopen as usize)
}

unsafe extern "C" fn dlopen_and_examine(path: *const c_char, flags: c_int) -> usize {
    let Some(next) = elf::cached(&NEXT_DLOPEN, || None) else { return 0 };
    // SAFETY: it is the target's own call.
    let handle = unsafe { core::mem::transmute::<usize, Dlopen>(next)(path, flags) };
    examine_libraries(0);
    handle
}
