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
mod current;
mod farewell;
mod gpu_clock;
mod queries;
mod roles;
mod seats;
mod timer;
mod wrappers;

use forkline_wire::{Kind, Record};

use self::api::Resolver;
pub use self::current::ThreadState;
use self::roles::Role;
pub use self::wrappers::run;
use crate::hooks::{self, Object};
use crate::{config, emit, gate};

/// Whether a frame or a group that begins now is to be recorded.
fn is_wanted() -> bool {
    gate::is_open() && config::get().opengl
}

/// The libraries that programs call. The vendors' behind them, such as `libGLX_mesa`, would count each call again.
fn is_front(object: &Object) -> bool {
    let stem = object.file_name().split(|&byte| byte == b'.').next().unwrap_or(&[]);
    let exports = |name: &[u8]| object.dynamic().is_some_and(|it| it.functions_named(name).next().is_some());
    // ANGLE calls the system's OpenGL under a lock of its own, which a query from there would take again.
    let is_angle = || exports(b"EGL_GetDisplay") || exports(b"eglProgramCacheQueryANGLE");
    matches!(stem, b"libGL" | b"libOpenGL" | b"libGLX" | b"libEGL" | b"libGLESv2" | b"libGLESv1_CM") && !is_angle()
}

fn is_api_name(name: &[u8]) -> bool {
    matches!(name, [b'g', b'l', b'A'..=b'Z', ..] | [b'e', b'g', b'l', b'A'..=b'Z', ..])
}

pub fn examine(object: &Object) {
    if !is_front(object) {
        return;
    }
    let (mut resolver, is_resolver) = (Resolver(0), |name: &[u8]| Role::of(name) == Some(Role::GetProcAddress));
    hooks::rebind(object, is_resolver, |_, function| {
        resolver = Resolver(function);
        None
    });
    hooks::rebind(object, is_api_name, |name, function| Some(hook(name, function, resolver)));
}

/// What the target is to call in place of `function`.
fn hook(name: &[u8], function: usize, resolver: Resolver) -> usize {
    if function == 0 || !is_api_name(name) || hooks::is_thunk(function) || wrappers::is_wrapper(function) {
        return function;
    }
    let or_tell = |better: Option<usize>, lesser| {
        better.unwrap_or_else(|| {
            emit::news(Record::new(Kind::OutOfThunks));
            lesser
        })
    };
    let recorded = or_tell(hooks::thunk(function, name, Kind::GlCall), function);
    Role::of(name).map_or(recorded, |role| or_tell(wrappers::wrap(recorded, role, resolver), recorded))
}
