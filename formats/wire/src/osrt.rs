//! The libc functions that `-t osrt` times.

use crate::symbol::{Name, gnu_hash};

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
    /// If a reader or a writer has the read-write lock in its first argument.
    OnAnyHolder,
    /// If the `FILE` in the argument with this index has an empty buffer.
    OnStream(u8),
}

/// The symbol under which the payload exports its hook for a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Export {
    /// The version that newly linked programs get.
    Default,
    /// An incompatible earlier version, which glibc keeps for old programs.
    Old,
    /// libc has no such function, so there is no symbol.
    None,
}

/// Describes one blocking function.
pub struct Function {
    /// The name of its symbol.
    pub name: Name,
    /// How to tell that a call cannot block.
    pub blocks: Blocks,
    /// Which version of the symbol it is.
    pub export: Export,
}

/// Passes the table of blocking functions to a macro: one builds [`FUNCTIONS`], and one the payload's symbols.
///
/// A row is the name and its [`Blocks`], followed by whichever of these apply:
///
/// - `since`: the glibc version that added the symbol, unless every CPU's oldest glibc has it;
/// - `moved`: the second version that the symbol got when it moved to libc from libpthread or librt;
/// - `export`: its [`Export`], unless that is the default.
///
/// The payload's `arch` makes symbols of the rows, and leaves out the versions that predate its CPU's first glibc.
#[macro_export]
macro_rules! with_osrt_functions {
    ($take:path) => {
        $take! {
            "pthread_mutex_lock": OnMutex;
            "pthread_mutex_timedlock": OnMutex, moved "2.34";
            "pthread_mutex_clocklock": OnMutex, since "2.30", moved "2.34";
            "mtx_lock": OnMutex, since "2.28", moved "2.34";
            "mtx_timedlock": OnMutex, since "2.28", moved "2.34";
            "pthread_rwlock_rdlock": OnWriter, moved "2.34";
            "pthread_rwlock_timedrdlock": OnWriter, moved "2.34";
            "pthread_rwlock_clockrdlock": OnWriter, since "2.30", moved "2.34";
            "pthread_rwlock_wrlock": OnAnyHolder, moved "2.34";
            "pthread_rwlock_timedwrlock": OnAnyHolder, moved "2.34";
            "pthread_rwlock_clockwrlock": OnAnyHolder, since "2.30", moved "2.34";
            "fgets": OnStream(2);
            "fgets_unlocked": OnStream(2);
            "getline": OnStream(2);
            "fread": OnStream(3);
            "fread_unlocked": OnStream(3);
            "getdelim": OnStream(3);
            "__getdelim": OnStream(3);
            "__fgets_chk": OnStream(3), since "2.4";
            "__fgets_unlocked_chk": OnStream(3), since "2.4";
            "__fread_chk": OnStream(4), since "2.7";
            "__fread_unlocked_chk": OnStream(4), since "2.7";
            "read": InSyscall;
            "readv": InSyscall;
            "pread": InSyscall;
            "pread64": InSyscall;
            "preadv": InSyscall, since "2.10";
            "preadv64": InSyscall, since "2.10";
            "preadv2": InSyscall, since "2.26";
            "preadv64v2": InSyscall, since "2.26";
            "__read_chk": InSyscall, since "2.4";
            "__pread_chk": InSyscall, since "2.4";
            "__pread64_chk": InSyscall, since "2.4";
            "write": InSyscall;
            "writev": InSyscall;
            "pwrite": InSyscall;
            "pwrite64": InSyscall;
            "pwritev": InSyscall, since "2.10";
            "pwritev64": InSyscall, since "2.10";
            "pwritev2": InSyscall, since "2.26";
            "pwritev64v2": InSyscall, since "2.26";
            "sendfile": InSyscall;
            "sendfile64": InSyscall, since "2.3";
            "splice": InSyscall, since "2.5";
            "copy_file_range": InSyscall, since "2.27";
            "fsync": InSyscall;
            "fdatasync": InSyscall;
            "msync": InSyscall;
            "flock": InSyscall;
            "lockf": InSyscall;
            "lockf64": InSyscall;
            "open": InSyscall;
            "open64": InSyscall;
            "openat": InSyscall, since "2.4";
            "openat64": InSyscall, since "2.4";
            "creat": InSyscall;
            "creat64": InSyscall;
            "__open_2": InSyscall, since "2.7";
            "__open64_2": InSyscall, since "2.7";
            "__openat_2": InSyscall, since "2.7";
            "__openat64_2": InSyscall, since "2.7";
            "poll": InSyscall;
            "ppoll": InSyscall, since "2.4";
            "__poll_chk": InSyscall, since "2.16";
            "__ppoll_chk": InSyscall, since "2.16";
            "select": InSyscall;
            "pselect": InSyscall;
            "epoll_wait": InSyscall, since "2.3.2";
            "epoll_pwait": InSyscall, since "2.6";
            "epoll_pwait2": InSyscall, since "2.35";
            "sleep": InSyscall;
            "usleep": InSyscall;
            "nanosleep": InSyscall;
            "clock_nanosleep": InSyscall, moved "2.17";
            "thrd_sleep": InSyscall, since "2.28";
            "pause": InSyscall;
            "sigsuspend": InSyscall;
            "sigwait": InSyscall;
            "sigwaitinfo": InSyscall;
            "sigtimedwait": InSyscall;
            "wait": InSyscall;
            "waitpid": InSyscall;
            "waitid": InSyscall;
            "wait3": InSyscall;
            "wait4": InSyscall;
            "accept": InSyscall;
            "accept4": InSyscall, since "2.10";
            "connect": InSyscall;
            "send": InSyscall;
            "sendto": InSyscall;
            "sendmsg": InSyscall;
            "sendmmsg": InSyscall, since "2.14";
            "recv": InSyscall;
            "recvfrom": InSyscall;
            "recvmsg": InSyscall;
            "recvmmsg": InSyscall, since "2.12";
            "__recv_chk": InSyscall, since "2.4";
            "__recvfrom_chk": InSyscall, since "2.4";
            "semop": InSyscall;
            "semtimedop": InSyscall, since "2.3.3";
            "fopen": Anywhere;
            "fopen64": Anywhere;
            "system": Anywhere;
            "pclose": Anywhere;
            "getaddrinfo": Anywhere;
            "pthread_join": Anywhere, moved "2.34";
            "pthread_timedjoin_np": Anywhere, since "2.3.3", moved "2.34";
            "pthread_clockjoin_np": Anywhere, since "2.31", moved "2.34";
            "thrd_join": Anywhere, since "2.28", moved "2.34";
            "pthread_barrier_wait": Anywhere, moved "2.34";
            "pthread_cond_clockwait": Anywhere, since "2.30", moved "2.34";
            "cnd_wait": Anywhere, since "2.28", moved "2.34";
            "cnd_timedwait": Anywhere, since "2.28", moved "2.34";
            "sem_wait": Anywhere, moved "2.34";
            "sem_timedwait": Anywhere, moved "2.34";
            "sem_clockwait": Anywhere, since "2.30", moved "2.34";
            "pthread_cond_wait": Anywhere, since "2.3.2";
            "pthread_cond_timedwait": Anywhere, since "2.3.2";
            // A condition variable had another layout before glibc 2.3.2, and programs still link against both.
            "pthread_cond_wait": Anywhere, export Old;
            "pthread_cond_timedwait": Anywhere, export Old;
            // The hook on `syscall` sees these waits.
            "futex": InSyscall, export None;
        }
    };
}

macro_rules! define_functions {
    ($(
        $name:literal: $blocks:ident $(($argument:literal))?
        $(, since $since:literal)? $(, moved $moved:literal)? $(, export $export:ident)?;
    )*) => {
        /// Every blocking function. Its index here is its id in records; a recording stores only the name.
        pub const FUNCTIONS: &[Function] = &[
            $(Function::new($name, Blocks::$blocks $(($argument))?) $(.exported_as(Export::$export))?,)*
        ];
    };
}
with_osrt_functions!(define_functions);

impl Function {
    const fn new(name: &str, blocks: Blocks) -> Self {
        Self { name: Name::new(name), blocks, export: Export::Default }
    }

    const fn exported_as(self, export: Export) -> Self {
        Self { export, ..self }
    }
}

/// The id of the function with this name. For constants, where an unknown name fails the build.
pub const fn id_of(name: &str) -> usize {
    let mut id = 0;
    while FUNCTIONS[id].name.gnu_hash() != gnu_hash(name.as_bytes()) {
        id += 1;
    }
    id
}

/// A call that has yet to return, in one word: when it began, to 256 ticks, and which function it is. 0 is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct InFlight(pub u64);

impl InFlight {
    const FUNCTION_MASK: u64 = 0xff;

    /// Packs a function's id with the tick at which it was called.
    #[inline(always)]
    pub fn new(function: usize, tick: u64) -> Self {
        const { assert!(FUNCTIONS.len() as u64 <= Self::FUNCTION_MASK) };
        Self(tick & !Self::FUNCTION_MASK | function as u64)
    }

    /// The function's id.
    pub fn function(self) -> u32 {
        (self.0 & Self::FUNCTION_MASK) as u32
    }

    /// When the call began. It is rounded up, so that it follows the thread's previous call.
    pub fn tick(self) -> u64 {
        self.0 | Self::FUNCTION_MASK
    }
}
