//! OpenGL and OpenGL ES, through GLX and EGL.

use forkline_wire::Kind;

use crate::hooks::{self, Object};

pub fn examine(object: &Object) {
    if [b"libGL.".as_slice(), b"libOpenGL.", b"libGLESv2."].iter().any(|name| object.file_name().starts_with(name)) {
        hooks::rebind(
            object,
            |name| name.starts_with(b"gl"),
            |name, function| hooks::thunk(function, name, Kind::GlCall),
        );
    }
}
