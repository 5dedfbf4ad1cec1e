//! What a recording knows about OpenGL, beyond what any event has.
//!
//! A frame's or a group's value is its number, which is the same on the CPU and on the GPU. Its label's domain names
//! its context.

use serde::{Deserialize, Serialize};

use super::kind::Kind;
use super::label::Label;

const CONTEXT_PREFIX: &str = "context ";

/// How many frames and groups have no time on the GPU, by cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct UntimedSpans {
    /// No timer query could be made.
    pub no_timer: u64,
    /// Too many queries were outstanding to make another.
    pub queue_full: u64,
    /// Their queries were made, but the results never read.
    pub unread: u64,
}

impl Kind {
    /// Whether it is a frame or a debug group, whose label's domain is a context and no NVTX domain.
    pub(crate) fn is_gl_span(self) -> bool {
        matches!(self, Self::GlFrame | Self::GlGroup | Self::GlGpuFrame | Self::GlGpuGroup)
    }
}

impl Label {
    /// The label of a frame or a debug group. Context 0 stands for an unknown one.
    pub(crate) fn of_gl_span(kind: Kind, context: u32, name: String) -> Self {
        let domain = if context == 0 { String::new() } else { format!("{CONTEXT_PREFIX}{context}") };
        Self { domain, ..Self::plain(kind, name) }
    }

    pub(crate) fn gl_context(&self) -> Option<u32> {
        self.domain.strip_prefix(CONTEXT_PREFIX).filter(|_| self.kind.is_gl_span())?.parse().ok()
    }
}
