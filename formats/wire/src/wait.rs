//! What a blocking call waited on, and how the wait ended.

crate::numbered! {
    /// A kind of thing that a thread can wait on. The numbers are part of the file format.
    #[derive(Default, Hash, PartialOrd, Ord)]
    pub enum ObjectKind {
        /// Nothing is known of it.
        #[default]
        Unknown = 0,
        /// The clock: a sleep, or a timerfd.
        Timer = 1,
        /// A child's end. The id is its pid in the waiter's PID namespace, or 0 for any child.
        Child = 2,
        /// A thread's end. The id is its tid in the waiter's PID namespace, or 0.
        Thread = 3,
        /// A signal.
        Signal = 4,
        /// A pipe or a FIFO. The id is its inode, and a FIFO's name is its path.
        Pipe = 5,
        /// A socket's data or room, or a connection to be made. The id is the socket's inode, and the name is the
        /// address of its peer, or of the listener that a Unix peer with no address connected to.
        Socket = 6,
        /// A client or a datagram, from anyone. The id is the socket's inode, and the name is its own address.
        Listener = 7,
        /// An eventfd.
        EventFd = 8,
        /// A terminal, or another character device. The name is its path.
        Device = 9,
        /// A file. The name is its path.
        File = 10,
        /// A lock on a file. The id is the file's inode, and the name is its path.
        FileLock = 11,
        /// A semaphore of one process. The id is its address.
        Semaphore = 12,
        /// A semaphore that processes share. The id is its file's inode, its System V id, or else its address.
        SharedSemaphore = 13,
        /// A mutex or a read-write lock. The id is its address.
        Mutex = 14,
        /// A condition variable or a barrier. The id is its address.
        Condition = 15,
        /// A futex that is not known to be any of those. The id is its address.
        Futex = 16,
        /// Python's GIL.
        Gil = 17,
        /// The descriptors of a poll, select or epoll, of which none is known to have been ready.
        Descriptors = 18,
        /// A name lookup. The name is the host's.
        Lookup = 19,
        /// A semaphore of either kind that only its last taker has ever posted. The id is as for that kind.
        Lock = 20,
        /// Work on a GPU. Such a wait is worked out from CUDA's events on reading, and never stored.
        Gpu = 21,
    }
}

crate::numbered! {
    /// How a blocking call ended. The numbers are part of the file format.
    #[derive(Default)]
    pub enum Outcome {
        /// It got what it waited for, or failed.
        #[default]
        Returned = 0,
        /// Its time ran out.
        TimedOut = 1,
        /// A signal handler cut it short.
        Interrupted = 2,
        /// It could not have blocked, as with a timeout of 0. It was only slow, or its thread lost the CPU.
        DidNotWait = 3,
    }
}

/// What a blocking call's record says of its wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// What it waited on.
    pub kind: ObjectKind,
    /// The object's id.
    pub id: u64,
    /// Whether it waited for room to write.
    pub is_for_room: bool,
    /// Whether the object's name is a `sockaddr`, and not text.
    pub is_address: bool,
    /// The length of the object's name.
    pub name_len: u8,
    /// How it ended.
    pub outcome: Outcome,
    /// The thread that ended it, or 0.
    pub waker: u32,
    /// The tick at which that thread did so, or 0 for the wait's end.
    pub woken_at: u64,
}

impl Summary {
    /// The record's fields.
    #[inline]
    pub fn encode(&self) -> [u64; 3] {
        let flags = u8::from(self.is_for_room) | u8::from(self.is_address) << 1;
        let small = u32::from_le_bytes([self.kind as u8, self.outcome as u8, flags, self.name_len]);
        [u64::from(small) | u64::from(self.waker) << 32, self.id, self.woken_at]
    }

    /// Returns `None` for fields that [`Self::encode`] cannot have given.
    #[inline]
    pub fn decode(fields: &[u8]) -> Option<Self> {
        let (&[[kind, outcome, flags, name_len, waker @ ..], id, woken_at], []) = fields.as_chunks::<8>() else {
            return None;
        };
        Some(Self {
            kind: ObjectKind::from_number(kind.into())?,
            id: u64::from_le_bytes(id),
            is_for_room: flags & 1 != 0,
            is_address: flags & 2 != 0,
            name_len,
            outcome: Outcome::from_number(outcome.into())?,
            waker: u32::from_le_bytes(waker),
            woken_at: u64::from_le_bytes(woken_at),
        })
    }
}
