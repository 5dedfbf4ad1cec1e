//! Groups the kinds of event into families, each with its own share of the page.

use crate::model::{Kind, Shape};

/// Events that compete with each other for room on the page, and with no others.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Family {
    Ranges,
    Marks,
    /// Has a row for each device and stream.
    GpuWork,
    /// Has a row of this name, a plural, beside each thread. Times settle the nesting, and depth breaks ties.
    Beside(&'static str),
}

impl Family {
    /// Returns `None` for a kind that is drawn as a chart, or not at all.
    pub fn of(kind: Kind) -> Option<Self> {
        Some(match (kind.shape(), kind.info().row.name()) {
            (Shape::Counter | Shape::Metadata, _) => return None,
            (Shape::GpuOperation, _) => Self::GpuWork,
            // Unlike a trace viewer, the page can nest spans whose times tie, so these need no row each.
            (Shape::GpuCall | Shape::GpuWait, _) => Self::Beside("CUDA calls"),
            (Shape::Range | Shape::AsyncRange | Shape::Instant | Shape::Sample, Some(row)) => Self::Beside(row),
            (Shape::Range | Shape::AsyncRange | Shape::Sample, None) => Self::Ranges,
            (Shape::Instant, None) => Self::Marks,
        })
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::Ranges => "ranges",
            Self::Marks => "marks",
            Self::GpuWork => "GPU operations",
            Self::Beside(row) => row,
        }
    }

    pub fn max_events(self) -> usize {
        match self {
            Self::Ranges | Self::GpuWork => 150_000,
            Self::Marks => 20_000,
            Self::Beside(_) => 75_000,
        }
    }

    /// Its part of the room, relative to the other families that want more.
    pub fn portion(self) -> usize {
        match self {
            Self::Ranges | Self::GpuWork => 4,
            Self::Marks | Self::Beside(_) => 1,
        }
    }
}
