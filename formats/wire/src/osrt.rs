//! The libc functions that `-t osrt` times. A record calls one by its place in the list.

/// Passes the names to a macro. The payload exports a symbol for each.
#[macro_export]
macro_rules! with_osrt_functions {
    ($take:ident) => {
        $take! {
            // The payload knows these first ones by their places.
            "pthread_mutex_lock" "pthread_mutex_timedlock" "pthread_mutex_clocklock"
            "pthread_rwlock_rdlock" "pthread_rwlock_wrlock"
            "fread" "fgets" "getline" "getdelim" "__getdelim"

            "read" "readv" "pread" "pread64" "preadv" "preadv64" "__read_chk" "__pread_chk" "__pread64_chk"
            "write" "writev" "pwrite" "pwrite64" "pwritev" "pwritev64" "sendfile" "sendfile64" "splice"
            "copy_file_range" "fsync" "fdatasync" "msync" "flock" "lockf" "lockf64"
            "open" "open64" "openat" "openat64" "creat" "creat64" "fopen" "fopen64"
            "__open_2" "__open64_2" "__openat_2" "__openat64_2"
            "poll" "ppoll" "__poll_chk" "__ppoll_chk" "select" "pselect" "epoll_wait" "epoll_pwait" "epoll_pwait2"
            "sleep" "usleep" "nanosleep" "clock_nanosleep" "pause" "sigsuspend" "sigwait" "sigwaitinfo" "sigtimedwait"
            "wait" "waitpid" "waitid" "wait3" "wait4" "system" "pclose"
            "accept" "accept4" "connect" "getaddrinfo" "send" "sendto" "sendmsg" "sendmmsg"
            "recv" "recvfrom" "recvmsg" "recvmmsg" "__recv_chk" "__recvfrom_chk"
            "pthread_join" "pthread_timedjoin_np" "pthread_barrier_wait" "pthread_cond_clockwait"
            "sem_wait" "sem_timedwait" "sem_clockwait" "semop" "semtimedop"
        }
    };
}

macro_rules! list {
    ($($name:literal)*) => {
        /// The payload exports the two condition waits in two versions each, and sees `futex` through `syscall`.
        pub const FUNCTIONS: &[&str] = &[
            $($name,)*
            "pthread_cond_wait", "pthread_cond_timedwait", "pthread_cond_wait", "pthread_cond_timedwait", "futex",
        ];
    };
}
with_osrt_functions!(list);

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
