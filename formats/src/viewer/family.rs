//! Where the page shows each kind of event. A kind with a row beside its thread needs only its line in [`place`].

use crate::Kind;

/// Events that compete with each other for room on the page, and with no others.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Family {
    Ranges,
    Marks,
    /// It has a row for each device and stream.
    GpuWork,
    /// It has a row of this name, a plural, beside each thread. Times settle the nesting, and depth breaks ties.
    Beside(&'static str),
}

impl Family {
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

#[derive(Clone, Copy)]
pub(super) struct Style {
    pub family: Family,
    /// What one such event is called.
    pub kind: &'static str,
    /// RGB. With none, the label's colour or its name decides.
    pub color: Option<u32>,
}

pub(super) enum Place {
    Lane(Style),
    Chart,
    Nowhere,
}

const CUDA_CALLS: Family = Family::Beside("CUDA calls");
const BLUE: Option<u32> = Some(0x3388ff);
const ORANGE: Option<u32> = Some(0xffaa22);
const PURPLE: Option<u32> = Some(0xbb44ff);
const TEAL: Option<u32> = Some(0x22ccbb);
const GREEN: Option<u32> = Some(0x66cc33);
const GREY: Option<u32> = Some(0x888888);

pub(super) fn place(kind: Kind) -> Place {
    let lane = |family, kind, color| Place::Lane(Style { family, kind, color });
    match kind {
        Kind::PushPop => lane(Family::Ranges, "push/pop", None),
        Kind::StartEnd => lane(Family::Ranges, "start/end", None),
        Kind::Stall => lane(Family::Ranges, "stall", GREY),
        Kind::Mark => lane(Family::Marks, "mark", None),
        Kind::Kernel => lane(Family::GpuWork, "kernel", BLUE),
        Kind::Memcpy => lane(Family::GpuWork, "copy", ORANGE),
        Kind::Memset => lane(Family::GpuWork, "memset", PURPLE),
        Kind::CudaRuntime => lane(CUDA_CALLS, "CUDA runtime call", TEAL),
        Kind::CudaDriver => lane(CUDA_CALLS, "CUDA driver call", GREEN),
        Kind::CudaSync => lane(CUDA_CALLS, "CUDA synchronisation", GREY),
        Kind::BlockingCall => lane(Family::Beside("blocking calls"), "blocking call", None),
        Kind::HookedCall => lane(Family::Beside("hooked calls"), "hooked call", None),
        Kind::GlCall => lane(Family::Beside("OpenGL calls"), "OpenGL call", TEAL),
        Kind::GlFrame => lane(Family::Beside("OpenGL frames"), "frame", GREEN),
        Kind::GlGroup => lane(Family::Beside("OpenGL groups"), "debug group", None),
        Kind::GlGpuFrame => lane(Family::Beside("GPU frames"), "frame on the GPU", BLUE),
        Kind::GlGpuGroup => lane(Family::Beside("GPU groups"), "debug group on the GPU", None),
        Kind::PythonFrame => lane(Family::Beside("Python frames"), "sampled Python frame", None),
        Kind::Counter | Kind::CpuUsage | Kind::Rss => Place::Chart,
        Kind::DomainCreate | Kind::DomainDestroy => Place::Nowhere,
    }
}
