//! The insides of glibc's and musl's locks and streams. What is read here lies at the same place on every CPU.
//!
//! Another thread may change a lock at any moment. The only harm is a call that is timed, or a wake that is noted, by
//! mistake or not at all.

/// One of libc's objects, read as 32-bit words.
#[derive(Clone, Copy)]
pub struct LibcObject {
    address: usize,
    is_glibc: bool,
}

/// A flag in the first word of glibc's read-write lock.
const GLIBC_WRITE_LOCKED: u32 = 2;
/// The count of readers in that word.
const GLIBC_READERS: u32 = !7;
/// The value of the first word of musl's lock while a writer has it. Any other value counts readers.
const MUSL_WRITE_LOCKED: u32 = 0x7fff_ffff;
/// The flag of a lock word on which a thread sleeps, where the rest of the word is its owner or its state.
const WAITERS: u32 = 1 << 31;

impl LibcObject {
    /// # Safety
    /// `address` is that of a live object, of the kind that each method which is called names.
    #[inline(always)]
    pub unsafe fn new(address: usize, is_glibc: bool) -> Self {
        Self { address, is_glibc }
    }

    #[inline(always)]
    fn word(self, index: usize) -> u32 {
        // SAFETY: an object of the method's kind has this word.
        unsafe { (self.address as *const u32).add(index).read_volatile() }
    }

    #[inline(always)]
    fn pick(self, glibc: usize, musl: usize) -> u32 {
        self.word(if self.is_glibc { glibc } else { musl })
    }

    pub fn address(self) -> u64 {
        self.address as u64
    }

    #[inline(always)]
    pub fn mutex_is_locked(self) -> bool {
        self.pick(0, 1) != 0
    }

    #[inline(always)]
    pub fn mutex_has_waiters(self) -> bool {
        if self.is_glibc { matches!(self.word(0), 2 | WAITERS..) } else { self.word(1) & WAITERS | self.word(2) != 0 }
    }

    pub fn mutex_is_shared(self) -> bool {
        // Both keep `PTHREAD_PROCESS_SHARED` in this bit of the mutex's kind.
        self.pick(4, 0) & 128 != 0
    }

    #[inline(always)]
    pub fn rwlock_has_writer(self) -> bool {
        let state = self.word(0);
        if self.is_glibc { state & GLIBC_WRITE_LOCKED != 0 } else { state & MUSL_WRITE_LOCKED == MUSL_WRITE_LOCKED }
    }

    #[inline(always)]
    pub fn rwlock_is_held(self) -> bool {
        self.word(0) & if self.is_glibc { GLIBC_WRITE_LOCKED | GLIBC_READERS } else { !0 } != 0
    }

    #[inline(always)]
    pub fn rwlock_has_waiters(self) -> bool {
        const ONLY_A_WRITER: u32 = 3;
        const WRITERS_ASLEEP: u32 = 2;
        if !self.is_glibc {
            return self.word(0) & WAITERS | self.word(1) != 0;
        }
        self.rwlock_has_writer() && (self.word(0) != ONLY_A_WRITER || self.word(3) & WRITERS_ASLEEP != 0)
    }

    pub fn rwlock_is_shared(self) -> bool {
        self.pick(7, 2) != 0
    }

    /// glibc's count of waiters and its flags. They moved in 2.41, and in some builds of earlier versions, so this
    /// joins the words at both places.
    #[inline(always)]
    fn condition_references(self) -> u32 {
        self.word(7) | self.word(9)
    }

    #[inline(always)]
    pub fn condition_may_have_waiters(self) -> bool {
        if self.is_glibc { self.condition_references() >> 3 != 0 } else { self.word(2) | self.word(3) != 0 }
    }

    pub fn condition_may_be_shared(self) -> bool {
        if self.is_glibc { self.condition_references() & 1 != 0 } else { self.word(0) != 0 }
    }

    /// Whether the next thread to arrive may be the one that releases the others.
    pub fn barrier_may_open(self) -> bool {
        !self.is_glibc || self.word(0).wrapping_add(1).checked_rem(self.word(2)) == Some(0)
    }

    pub fn barrier_is_shared(self) -> bool {
        if self.is_glibc { self.word(3) != 0 } else { (self.word(2) as i32) < 0 }
    }

    #[inline(always)]
    pub fn semaphore_has_waiters(self) -> bool {
        self.word(1) != 0
    }

    #[inline(always)]
    pub fn semaphore_is_shared(self) -> bool {
        (self.word(2) != 0) == self.is_glibc
    }

    /// Both begin a `FILE` with its flags, its place in the buffer, and the buffer's end.
    #[inline(always)]
    pub fn stream_has_input(self) -> bool {
        self.word(2) != self.word(4)
    }

    pub fn stream_has_ended(self) -> bool {
        // glibc's `_IO_EOF_SEEN`, and musl's `F_EOF`
        self.word(0) & 0x10 != 0
    }

    pub fn stream_has_failed(self) -> bool {
        // glibc's `_IO_ERR_SEEN`, and musl's `F_ERR`
        self.word(0) & 0x20 != 0
    }

    /// Negative for a stream in memory.
    pub fn stream_descriptor(self) -> i32 {
        const GLIBC_IS_FILE: u32 = 0x2000;
        if self.is_glibc && self.word(0) & GLIBC_IS_FILE == 0 { -1 } else { self.pick(28, 30) as i32 }
    }

    pub fn directory_descriptor(self) -> i32 {
        self.pick(0, 2) as i32
    }
}
