//! How CUDA activity crosses the ring.
//!
//! The payload forwards the leading bytes of each CUPTI record as they are: their layout is the same from CUDA 11.8 to
//! 13. Kernel names run to kilobytes, so unlike any other name each is sent once and then referred to by a number. One
//! thread sends all names, and retries each until it has been published.

/// A name's number is below this. Numbers are reused.
pub const MAX_NAMES: u32 = 1 << 14;

numbered! {
    /// `CUpti_ActivityKind`, the first 4 bytes of a record.
    pub enum Activity {
        /// A copy to, from or within a device.
        Memcpy = 1,
        /// A fill of device memory.
        Memset = 2,
        /// A call of the driver API.
        DriverCall = 4,
        /// A call of the runtime API.
        RuntimeCall = 5,
        /// Describes a GPU.
        Device = 8,
        /// Describes a context.
        Context = 9,
        /// `CONCURRENT_KERNEL`. Plain `KERNEL` would serialise the GPU.
        Kernel = 10,
        /// A copy between two devices.
        PeerMemcpy = 22,
        /// A wait for a stream, an event or a context.
        Synchronization = 38,
        /// `MEMORY2`: an allocation or a release. It is not among [`Activity::ALL`], since only an option enables it.
        Memory = 49,
    }
}

impl Activity {
    /// The usual kinds. Devices and contexts come first, since other records refer to them.
    pub const ALL: [Self; 9] = {
        use Activity::*;
        [Device, Context, Memcpy, Memset, DriverCall, RuntimeCall, Kernel, PeerMemcpy, Synchronization]
    };

    /// How many bytes of the record are forwarded. Every CUPTI version has at least this many.
    pub fn leading_bytes(self) -> usize {
        match self {
            Self::Context => 16,
            Self::DriverCall | Self::RuntimeCall | Self::Synchronization => 40,
            Self::Memory => 56,
            Self::Memcpy | Self::Memset => 72,
            Self::PeerMemcpy => 80,
            Self::Kernel => 152,
            Self::Device => 176,
        }
    }

    /// Whether the record is an event of the target's, rather than a description.
    pub fn is_event(self) -> bool {
        !matches!(self, Self::Device | Self::Context | Self::Memory)
    }
}

numbered! {
    /// A change in the state of CUDA tracing.
    pub enum Status {
        /// The text is the library's path, and `id` its API version.
        Started = 1,
        /// What CUPTI had finished has been sent.
        Flushed = 2,
        /// Everything has been sent, since the program is about to end.
        FlushedAll = 3,
        /// CUPTI had no room for `id` records.
        Dropped = 4,
        /// No CUPTI library was found.
        NotFound = 5,
        /// The text says what failed.
        Failed = 6,
        /// The target called the CUPTI function that the text names. With no text, the target used CUPTI first.
        InUse = 7,
        /// The target has loaded a second CUPTI that cannot be served, at the path in the text.
        SecondCopy = 8,
        /// Tracing is off until the gate opens or CUPTI has loaded, and everything so far has been sent.
        Paused = 9,
        /// Tracing is on again.
        Resumed = 10,
        /// The GPU may be traced only with privilege. The text says what was refused.
        Denied = 11,
        /// The program or library at the path in the text has a CUPTI built in, so no other was started.
        BuiltInCopy = 12,
    }
}
