//! How CUDA activity crosses the ring.
//!
//! The payload forwards the leading bytes of each CUPTI record as they are: their layout is the same from CUDA 11.8 to
//! 13. Kernel names run to kilobytes, so unlike any other name each is sent once and then called by a number. One
//! thread sends them all, and it sends a name again until that has been published.

/// A name's number is below this. Numbers are reused.
pub const MAX_NAMES: u32 = 1 << 14;

numbered! {
    /// `CUpti_ActivityKind`, the first 4 bytes of a record.
    pub enum Activity {
        Memcpy = 1,
        Memset = 2,
        DriverCall = 4,
        RuntimeCall = 5,
        Device = 8,
        Context = 9,
        /// `CONCURRENT_KERNEL`. Plain `KERNEL` would serialise the GPU.
        Kernel = 10,
        PeerMemcpy = 22,
        Synchronization = 38,
    }
}

impl Activity {
    /// Those that describe the others come first.
    pub const ALL: [Self; 9] = {
        use Activity::*;
        [Device, Context, Memcpy, Memset, DriverCall, RuntimeCall, Kernel, PeerMemcpy, Synchronization]
    };

    /// As much of the record as is used, which every version has.
    pub fn leading_bytes(self) -> usize {
        match self {
            Self::Context => 16,
            Self::DriverCall | Self::RuntimeCall | Self::Synchronization => 40,
            Self::Memcpy | Self::Memset => 72,
            Self::PeerMemcpy => 80,
            Self::Kernel => 152,
            Self::Device => 176,
        }
    }

    /// Whether it counts as one of the target's events.
    pub fn is_event(self) -> bool {
        !matches!(self, Self::Device | Self::Context)
    }
}

numbered! {
    /// What the payload has to say about CUPTI.
    pub enum News {
        /// The text is the library's path, and `id` its API version.
        Started = 1,
        /// What CUPTI had finished has been sent.
        Flushed = 2,
        /// Everything has been sent, since the program is about to end.
        FlushedAll = 3,
        /// CUPTI had no room for `id` records.
        Dropped = 4,
        NotFound = 5,
        /// The text says what failed.
        Failed = 6,
        /// The target called the CUPTI function that the text names. With no text, it got there first.
        InUse = 7,
        /// The target has loaded a second CUPTI, at the path in the text.
        SecondCopy = 8,
        /// Tracing is off until the gate opens or CUPTI has loaded, and everything so far has been sent.
        Paused = 9,
        Resumed = 10,
    }
}
