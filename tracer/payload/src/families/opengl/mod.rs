//! OpenGL and OpenGL ES, through GLX and EGL.
//!
//! ```text
//! most calls ─────────────────────────────────────────▶ thunk ─▶ function
//! swaps, groups, contexts, GetProcAddress ─▶ wrapper ─▶ thunk ─▶ function
//!                                               └─▶ this thread's context ─▶ its timer queries
//! ```
//!
//! The payload exports no OpenGL symbol. It replaces those of a library that the target has loaded.

mod api;
mod context;
mod context_table;
mod exit_flush;
mod gpu_clock;
mod queries;
mod roles;
mod thread_state;
mod timer;
mod wrappers;

use forkline_wire::Kind;

use self::api::Resolver;
use self::roles::Role;
use super::Family;
use crate::interpose::elf::Object;
use crate::interpose::rebind::rebind;
use crate::interpose::thunks;
use crate::runtime::abi::Config;
use crate::runtime::config;

pub struct OpenGl;

impl Family for OpenGl {
    fn wants_libraries() -> bool {
        config::get().opengl
    }

    fn on_library(object: &Object, _: bool) {
        if is_api_library(object) {
            let resolver = find_resolver(object);
            rebind(object, wrappers::is_api_name, |name, function| Some(wrappers::hook(name, function, resolver)));
        }
    }

    fn reset(new: &Config) {
        thunks::set_muted(Kind::GlCall, !new.opengl);
    }
}

/// Whether programs call this library directly. Hooks on a vendor's library behind it, such as `libGLX_mesa`, would
/// count each call again.
fn is_api_library(object: &Object) -> bool {
    let stem = object.file_name().split(|&byte| byte == b'.').next().unwrap_or(&[]);
    let exports = |name: &[u8]| object.dynamic().is_some_and(|symbols| symbols.functions_named(name).next().is_some());
    // ANGLE calls the system's OpenGL under a lock of its own, which a query from there would take again.
    let is_angle = || exports(b"EGL_GetDisplay") || exports(b"eglProgramCacheQueryANGLE");
    matches!(stem, b"libGL" | b"libOpenGL" | b"libGLX" | b"libEGL" | b"libGLESv2" | b"libGLESv1_CM") && !is_angle()
}

/// The library's own `GetProcAddress`, unless that has been hooked already.
fn find_resolver(object: &Object) -> Resolver {
    let (mut resolver, is_resolver) = (Resolver(0), |name: &[u8]| Role::of(name) == Some(Role::GetProcAddress));
    // `rebind` visits only functions that are still the library's own, and here it replaces none.
    rebind(object, is_resolver, |_, function| {
        resolver = Resolver(function);
        None
    });
    resolver
}
