//! The libc functions that `-t osrt` hooks: those that block, and those that tell what a wait was on or who ended it.

use crate::action::Action;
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
    /// If its second argument is a command that waits for a file lock.
    OnLockCommand,
    /// It is never timed.
    Never,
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

/// Describes one hooked function.
pub struct Function {
    /// The name of its symbol.
    pub name: Name,
    /// How to tell that a call cannot block.
    pub blocks: Blocks,
    /// What it does.
    pub action: Action,
    /// Which version of the symbol it is.
    pub export: Export,
}

/// Passes the table of functions to a macro: one builds [`FUNCTIONS`], and one the payload's symbols.
///
/// A row is the name, its [`Blocks`] and its [`Action`], followed by whichever of these apply:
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
            "pthread_mutex_lock": OnMutex, LockMutex;
            "pthread_mutex_timedlock": OnMutex, LockMutex, moved "2.34";
            "pthread_mutex_clocklock": OnMutex, LockMutex, since "2.30", moved "2.34";
            "mtx_lock": OnMutex, LockMutex, since "2.28", moved "2.34";
            "mtx_timedlock": OnMutex, LockMutex, since "2.28", moved "2.34";
            "pthread_rwlock_rdlock": OnWriter, LockRw, moved "2.34";
            "pthread_rwlock_timedrdlock": OnWriter, LockRw, moved "2.34";
            "pthread_rwlock_clockrdlock": OnWriter, LockRw, since "2.30", moved "2.34";
            "pthread_rwlock_wrlock": OnAnyHolder, LockRw, moved "2.34";
            "pthread_rwlock_timedwrlock": OnAnyHolder, LockRw, moved "2.34";
            "pthread_rwlock_clockwrlock": OnAnyHolder, LockRw, since "2.30", moved "2.34";
            "fgets": OnStream(2), ReadStream(2);
            "fgets_unlocked": OnStream(2), ReadStream(2);
            "getline": OnStream(2), ReadStream(2);
            "fread": OnStream(3), ReadStream(3);
            "fread_unlocked": OnStream(3), ReadStream(3);
            "getdelim": OnStream(3), ReadStream(3);
            "__getdelim": OnStream(3), ReadStream(3);
            "__fgets_chk": OnStream(3), ReadStream(3), since "2.4";
            "__fgets_unlocked_chk": OnStream(3), ReadStream(3), since "2.4";
            "__fread_chk": OnStream(4), ReadStream(4), since "2.7";
            "__fread_unlocked_chk": OnStream(4), ReadStream(4), since "2.7";
            "read": InSyscall, Read;
            "readv": InSyscall, Read;
            "pread": InSyscall, Read;
            "pread64": InSyscall, Read;
            "preadv": InSyscall, Read, since "2.10";
            "preadv64": InSyscall, Read, since "2.10";
            "preadv2": InSyscall, Read, since "2.26";
            "preadv64v2": InSyscall, Read, since "2.26";
            "__read_chk": InSyscall, Read, since "2.4";
            "__pread_chk": InSyscall, Read, since "2.4";
            "__pread64_chk": InSyscall, Read, since "2.4";
            "write": InSyscall, Write;
            "writev": InSyscall, Write;
            "pwrite": InSyscall, Write;
            "pwrite64": InSyscall, Write;
            "pwritev": InSyscall, Write, since "2.10";
            "pwritev64": InSyscall, Write, since "2.10";
            "pwritev2": InSyscall, Write, since "2.26";
            "pwritev64v2": InSyscall, Write, since "2.26";
            "sendfile": InSyscall, Transfer(1, 0);
            "sendfile64": InSyscall, Transfer(1, 0), since "2.3";
            "splice": InSyscall, Transfer(0, 2), since "2.5";
            "copy_file_range": InSyscall, Transfer(0, 2), since "2.27";
            "fsync": InSyscall, Sync;
            "fdatasync": InSyscall, Sync;
            "msync": InSyscall, SyncMemory;
            "flock": InSyscall, Flock;
            "lockf": InSyscall, Lockf;
            "lockf64": InSyscall, Lockf;
            "open": InSyscall, Open(0);
            "open64": InSyscall, Open(0);
            "openat": InSyscall, Open(1), since "2.4";
            "openat64": InSyscall, Open(1), since "2.4";
            "creat": InSyscall, Open(0);
            "creat64": InSyscall, Open(0);
            "__open_2": InSyscall, Open(0), since "2.7";
            "__open64_2": InSyscall, Open(0), since "2.7";
            "__openat_2": InSyscall, Open(1), since "2.7";
            "__openat64_2": InSyscall, Open(1), since "2.7";
            "poll": InSyscall, Poll;
            "ppoll": InSyscall, Ppoll, since "2.4";
            "__poll_chk": InSyscall, Poll, since "2.16";
            "__ppoll_chk": InSyscall, Ppoll, since "2.16";
            "select": InSyscall, Select;
            "pselect": InSyscall, Pselect;
            "epoll_wait": InSyscall, EpollWait, since "2.3.2";
            "epoll_pwait": InSyscall, EpollWait, since "2.6";
            "epoll_pwait2": InSyscall, EpollWait2, since "2.35";
            "sleep": InSyscall, PlainSleep;
            "usleep": InSyscall, Sleep;
            "nanosleep": InSyscall, Sleep;
            "clock_nanosleep": InSyscall, ClockSleep, moved "2.17";
            "thrd_sleep": InSyscall, PlainSleep, since "2.28";
            "pause": InSyscall, WaitSignal;
            "sigsuspend": InSyscall, WaitSignal;
            "sigwait": InSyscall, WaitSignal;
            "sigwaitinfo": InSyscall, WaitSignal;
            "sigtimedwait": InSyscall, WaitSignal;
            "wait": InSyscall, Wait;
            "waitpid": InSyscall, WaitPid;
            "waitid": InSyscall, WaitId;
            "wait3": InSyscall, Wait3;
            "wait4": InSyscall, WaitPid;
            "accept": InSyscall, Accept;
            "accept4": InSyscall, Accept, since "2.10";
            "connect": InSyscall, Connect;
            "send": InSyscall, Write;
            "sendto": InSyscall, SendTo;
            "sendmsg": InSyscall, SendMessage;
            "sendmmsg": InSyscall, Write, since "2.14";
            "recv": InSyscall, Read;
            "recvfrom": InSyscall, Read;
            "recvmsg": InSyscall, ReceiveMessage;
            "recvmmsg": InSyscall, Read, since "2.12";
            "__recv_chk": InSyscall, Read, since "2.4";
            "__recvfrom_chk": InSyscall, Read, since "2.4";
            "semop": InSyscall, Semop;
            "semtimedop": InSyscall, TimedSemop, since "2.3.3";
            "fopen": Anywhere, OpenStream;
            "fopen64": Anywhere, OpenStream;
            "system": Anywhere, System;
            "pclose": Anywhere, Pclose;
            "getaddrinfo": Anywhere, Lookup;
            "pthread_join": Anywhere, Join, moved "2.34";
            "pthread_timedjoin_np": Anywhere, Join, since "2.3.3", moved "2.34";
            "pthread_clockjoin_np": Anywhere, Join, since "2.31", moved "2.34";
            "thrd_join": Anywhere, Join, since "2.28", moved "2.34";
            "pthread_barrier_wait": Anywhere, Barrier, moved "2.34";
            "pthread_cond_clockwait": Anywhere, WaitCondition, since "2.30", moved "2.34";
            "cnd_wait": Anywhere, WaitCondition, since "2.28", moved "2.34";
            "cnd_timedwait": Anywhere, WaitCondition, since "2.28", moved "2.34";
            "sem_wait": Anywhere, TakeSemaphore, moved "2.34";
            "sem_timedwait": Anywhere, TakeSemaphore, moved "2.34";
            "sem_clockwait": Anywhere, TakeSemaphore, since "2.30", moved "2.34";
            "pthread_cond_wait": Anywhere, WaitCondition, since "2.3.2";
            "pthread_cond_timedwait": Anywhere, WaitCondition, since "2.3.2";
            // A condition variable had another layout before glibc 2.3.2, and programs still link against both.
            "pthread_cond_wait": Anywhere, WaitCondition, export Old;
            "pthread_cond_timedwait": Anywhere, WaitCondition, export Old;
            // The hook on `syscall` sees these waits.
            "futex": InSyscall, Futex, export None;
            "eventfd_read": InSyscall, Read, since "2.7";
            "eventfd_write": InSyscall, Write, since "2.7";
            "fcntl": OnLockCommand, Fcntl;
            "fcntl64": OnLockCommand, Fcntl, since "2.28";
            // These end waits.
            "pthread_mutex_unlock": Never, UnlockMutex;
            "mtx_unlock": Never, UnlockMutex, since "2.28", moved "2.34";
            "pthread_rwlock_unlock": Never, UnlockRw, moved "2.34";
            "pthread_cond_signal": Never, Notify, since "2.3.2";
            "pthread_cond_broadcast": Never, Notify, since "2.3.2";
            "pthread_cond_signal": Never, NotifyOld, export Old;
            "pthread_cond_broadcast": Never, NotifyOld, export Old;
            "cnd_signal": Never, Notify, since "2.28", moved "2.34";
            "cnd_broadcast": Never, Notify, since "2.28", moved "2.34";
            "sem_post": Never, PostSemaphore, moved "2.34";
            "sigqueue": Never, SignalProcess;
            // The earlier version answers differently for a thread that has ended, and is left alone.
            "pthread_kill": Never, SignalThread, since "2.34";
            "shutdown": Never, Shutdown;
            "close": Never, Close;
            "fclose": Never, CloseStream;
            "closedir": Never, CloseDirectory;
            "close_range": Never, CloseRange, since "2.34";
            "closefrom": Never, CloseFrom, since "2.34";
            // These say what a semaphore or a descriptor is.
            "sem_trywait": Never, TakeSemaphore, moved "2.34";
            "sem_init": Never, InitSemaphore, moved "2.34";
            "sem_open": Never, OpenSemaphore, moved "2.34";
            "pipe": Never, Pipe;
            "pipe2": Never, Pipe, since "2.9";
            "socketpair": Never, SocketPair;
            "popen": Never, Popen;
            "freopen": Never, ReopenStream;
            "freopen64": Never, ReopenStream;
            "bind": Never, Bind;
            "listen": Never, Bind;
            "setsockopt": Never, SetSocketOption;
            "dup": Never, Dup;
            "dup2": Never, Dup;
            "dup3": Never, Dup, since "2.9";
            "eventfd": Never, CreateEventFd, since "2.7";
            "signalfd": Never, CreateSignalFd, since "2.7";
            "timerfd_create": Never, CreateTimer, since "2.8";
            "epoll_create": Never, CreateEpoll, since "2.3.2";
            "epoll_create1": Never, CreateEpoll, since "2.9";
            "epoll_ctl": Never, EpollControl, since "2.3.2";
        }
    };
}

macro_rules! define_functions {
    ($(
        $name:literal: $blocks:ident $(($argument:literal))?, $action:ident $(($($index:literal),*))?
        $(, since $since:literal)? $(, moved $moved:literal)? $(, export $export:ident)?;
    )*) => {
        /// Every hooked function. Its index here is its id in records; a recording stores only the name.
        pub const FUNCTIONS: &[Function] = &[
            $(
                Function::new($name, Blocks::$blocks $(($argument))?, Action::$action $(($($index),*))?)
                    $(.exported_as(Export::$export))?,
            )*
        ];
    };
}
with_osrt_functions!(define_functions);

impl Function {
    const fn new(name: &str, blocks: Blocks, action: Action) -> Self {
        Self { name: Name::new(name), blocks, action, export: Export::Default }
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
