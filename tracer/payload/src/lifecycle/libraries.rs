//! Hooks on any library's functions, put in as the library is loaded.
//!
//! ```text
//! caller ─▶ its slot, or dlsym ─▶ thunk ─▶ records the call ─▶ the call site's stub ─▶ function
//! caller ◀──────────────────────── records the return ◀────────────────┘
//! ```

mod chosen;
mod rebind;
mod thunks;

use forkline_wire::Kind;

pub use self::rebind::rebind;
pub use self::thunks::{enter, is_thunk, leave, thunk};
pub use crate::elf::Object;
use crate::stand_ins::Untimed;
use crate::{arch, config, elf, libc, opengl, startup};

/// To be called when libraries may have been loaded, while the loader lets no other thread load any.
///
/// `newcomer` is an address in one that is new, even if it lies where an earlier one did.
pub fn examine_libraries(newcomer: usize) {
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
            chosen::examine(object, object.contains(newcomer));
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

arch::jump_to_result!(
    #[cfg_attr(in_target, unsafe(export_name = "dlopen"))]
    dlopen => choose_dlopen
);

/// musl's libraries announce nothing, but its `dlopen` does not care who calls it.
extern "C" fn choose_dlopen() -> usize {
    if libc::is_glibc() { Untimed::Dlopen.next() as usize } else { dlopen_and_examine as *const () as usize }
}

unsafe extern "C" fn dlopen_and_examine(path: usize, flags: usize) -> isize {
    // SAFETY: it is the target's own call.
    let handle = unsafe { Untimed::Dlopen.next()(path, flags, 0, 0, 0, 0, 0) };
    examine_libraries(0);
    handle
}
