//! The names and attributes that many events share.

use serde::{Deserialize, Serialize};

use super::kind::Kind;

/// What many events have in common.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Label {
    /// The kind of the events.
    pub kind: Kind,
    /// The NVTX domain, which is empty for the default one; or the OpenGL context; or a counter's GPU.
    pub domain: String,
    /// The range's message, or the name of the function, kernel or counter.
    pub name: String,
    /// The NVTX category, or 0 for none. [`crate::Process::category_name`] may know a name for it.
    pub category: u32,
    /// The NVTX colour, as ARGB.
    pub color: Option<u32>,
    /// A kernel's name before demangling.
    pub symbol: String,
    /// Whether the name was given as a registered NVTX string.
    pub is_registered: bool,
}

impl Label {
    /// A label with no attributes, in the default domain.
    pub(crate) fn plain(kind: Kind, name: String) -> Self {
        Self {
            kind,
            domain: String::new(),
            name,
            category: 0,
            color: None,
            symbol: String::new(),
            is_registered: false,
        }
    }
}

/// The name that a process gave to an NVTX category.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Category {
    /// The domain that the category belongs to, which is empty for the default one.
    pub domain: String,
    /// The number that events carry.
    pub id: u32,
    /// The name for that number.
    pub name: String,
}
