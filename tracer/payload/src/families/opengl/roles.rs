//! The functions that need more than timing: they change the current context, the frame or the debug groups.

use super::context::Pause;

/// What such a function does. Each takes at most five arguments, and none of its values is floating-point.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    GetProcAddress,
    Swap,
    PushGroup,
    PopGroup,
    /// Its last argument, at this index, is the context.
    MakeCurrent(usize),
    ReleaseThread,
    CreateContext,
    DestroyContext,
    /// Destroys every context of a display.
    Terminate,
    Finish,
    Pause(Pause),
    Resume(Pause),
}

impl Role {
    pub fn of(name: &[u8]) -> Option<Self> {
        Some(match name {
            b"glXGetProcAddress" | b"glXGetProcAddressARB" | b"eglGetProcAddress" => Self::GetProcAddress,
            b"glXSwapBuffers"
            | b"glXSwapBuffersMscOML"
            | b"eglSwapBuffers"
            | b"eglSwapBuffersWithDamageEXT"
            | b"eglSwapBuffersWithDamageKHR" => Self::Swap,
            b"glPushDebugGroup" | b"glPushDebugGroupKHR" => Self::PushGroup,
            b"glPopDebugGroup" | b"glPopDebugGroupKHR" => Self::PopGroup,
            b"glXMakeCurrent" => Self::MakeCurrent(2),
            b"glXMakeContextCurrent" | b"glXMakeCurrentReadSGI" | b"eglMakeCurrent" => Self::MakeCurrent(3),
            b"eglReleaseThread" => Self::ReleaseThread,
            b"glXCreateContext"
            | b"glXCreateNewContext"
            | b"glXCreateContextAttribsARB"
            | b"glXCreateContextWithConfigSGIX"
            | b"glXImportContextEXT"
            | b"eglCreateContext" => Self::CreateContext,
            b"glXDestroyContext" | b"eglDestroyContext" => Self::DestroyContext,
            b"eglTerminate" => Self::Terminate,
            b"glFinish" => Self::Finish,
            b"glBegin" => Self::Pause(Pause::Primitive),
            b"glEnd" => Self::Resume(Pause::Primitive),
            b"glNewList" => Self::Pause(Pause::DisplayList),
            b"glEndList" => Self::Resume(Pause::DisplayList),
            _ => return None,
        })
    }
}
