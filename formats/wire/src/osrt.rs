//! The libc functions that `-t osrt` times. A record calls one by its place in the list.

use crate::symbol::Name;

/// When a call of a function may block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blocks {
    /// In its one system call, which therefore begins when the function does.
    InSyscall,
    /// In any of several system calls.
    Anywhere,
    /// If the mutex in its first argument is locked.
    OnMutex,
    /// If a writer has the read-write lock in its first argument.
    OnWriter,
    /// If anybody has that lock.
    OnAnyHolder,
    /// If the `FILE` in the argument with this index has an empty buffer.
    OnStream(u8),
}

/// Which of a name's definitions a function is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    Default,
    /// Or the only one, in a library that has no other.
    Old,
}

pub struct Function {
    pub name: Name,
    pub version: Version,
    pub blocks: Blocks,
}

/// Passes the functions to a macro. The payload exports a symbol for each.
#[macro_export]
macro_rules! with_osrt_functions {
    ($take:ident) => {
        $take! {
            Blocks::OnMutex =>
                "pthread_mutex_lock" "pthread_mutex_timedlock" "pthread_mutex_clocklock" "mtx_lock" "mtx_timedlock";
            Blocks::OnWriter => "pthread_rwlock_rdlock" "pthread_rwlock_timedrdlock" "pthread_rwlock_clockrdlock";
            Blocks::OnAnyHolder => "pthread_rwlock_wrlock" "pthread_rwlock_timedwrlock" "pthread_rwlock_clockwrlock";
            Blocks::OnStream(2) => "fgets" "fgets_unlocked" "getline";
            Blocks::OnStream(3) =>
                "fread" "fread_unlocked" "getdelim" "__getdelim" "__fgets_chk" "__fgets_unlocked_chk";
            Blocks::OnStream(4) => "__fread_chk" "__fread_unlocked_chk";
            Blocks::InSyscall =>
                "read" "readv" "pread" "pread64" "preadv" "preadv64" "preadv2" "preadv64v2"
                "__read_chk" "__pread_chk" "__pread64_chk"
                "write" "writev" "pwrite" "pwrite64" "pwritev" "pwritev64" "pwritev2" "pwritev64v2"
                "sendfile" "sendfile64" "splice" "copy_file_range" "fsync" "fdatasync" "msync" "flock" "lockf" "lockf64"
                "open" "open64" "openat" "openat64" "creat" "creat64" "__open_2" "__open64_2" "__openat_2" "__openat64_2"
                "poll" "ppoll" "__poll_chk" "__ppoll_chk" "select" "pselect" "epoll_wait" "epoll_pwait" "epoll_pwait2"
                "sleep" "usleep" "nanosleep" "clock_nanosleep" "thrd_sleep" "pause" "sigsuspend"
                "sigwait" "sigwaitinfo" "sigtimedwait" "wait" "waitpid" "waitid" "wait3" "wait4"
                "accept" "accept4" "connect" "send" "sendto" "sendmsg" "sendmmsg"
                "recv" "recvfrom" "recvmsg" "recvmmsg" "__recv_chk" "__recvfrom_chk" "semop" "semtimedop";
            Blocks::Anywhere =>
                "fopen" "fopen64" "system" "pclose" "getaddrinfo"
                "pthread_join" "pthread_timedjoin_np" "pthread_clockjoin_np" "thrd_join" "pthread_barrier_wait"
                "pthread_cond_clockwait" "cnd_wait" "cnd_timedwait" "sem_wait" "sem_timedwait" "sem_clockwait";
        }
    };
}

macro_rules! list {
    ($($blocks:expr => $($name:literal)*;)*) => {
        /// The payload exports the two condition waits in two versions each, and sees `futex` through `syscall`.
        pub const FUNCTIONS: &[Function] = &[
            $($(Function::new($name, Version::Default, $blocks),)*)*
            Function::new("pthread_cond_wait", Version::Default, Blocks::Anywhere),
            Function::new("pthread_cond_timedwait", Version::Default, Blocks::Anywhere),
            Function::new("pthread_cond_wait", Version::Old, Blocks::Anywhere),
            Function::new("pthread_cond_timedwait", Version::Old, Blocks::Anywhere),
            Function::new("futex", Version::Default, Blocks::InSyscall),
        ];
    };
}
with_osrt_functions!(list);

/// The place of the one function that is no symbol of libc's.
pub const FUTEX: usize = FUNCTIONS.len() - 1;

impl Function {
    const fn new(name: &str, version: Version, blocks: Blocks) -> Self {
        Self { name: Name::new(name), version, blocks }
    }
}

/// A call that has yet to return, in one word: when it began, to 256 ticks, and which function it is. 0 is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct InFlight(pub u64);

impl InFlight {
    const FUNCTION_MASK: u64 = 0xff;

    #[inline(always)]
    pub fn new(function: usize, tick: u64) -> Self {
        const { assert!(FUNCTIONS.len() as u64 <= Self::FUNCTION_MASK) };
        Self(tick & !Self::FUNCTION_MASK | function as u64)
    }

    pub fn function(self) -> u32 {
        (self.0 & Self::FUNCTION_MASK) as u32
    }

    /// Rounded up, so that it follows the thread's previous call.
    pub fn tick(self) -> u64 {
        self.0 | Self::FUNCTION_MASK
    }
}
