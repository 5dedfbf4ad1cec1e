//! The system call that a thread is blocked in, and what its arguments ask to wait for.

use forkline_tracer::UnwindRegisters;
use forkline_tracer::proc::Dir;
use syscalls::Sysno;

/// No address is lower.
const FIRST_PAGE: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SystemCall {
    pub number: u32,
    pub arguments: [u64; 6],
}

/// Where a blocked thread is.
#[derive(Clone, Copy)]
pub struct BlockedAt {
    /// A page fault blocks with no call.
    pub call: Option<SystemCall>,
    stack_pointer: u64,
    program_counter: u64,
}

impl BlockedAt {
    /// `None` if the thread is running, or may not be examined.
    pub fn read(dir: &Dir) -> Option<Self> {
        Self::parse(str::from_utf8(&dir.read("syscall").ok()?).ok()?)
    }

    pub fn registers(&self) -> UnwindRegisters {
        let registers = UnwindRegisters::at(self.stack_pointer, self.program_counter);
        self.call.map_or(registers, |call| registers.with_syscall_arguments(call.arguments))
    }

    /// The line is the call's number and six arguments, or else -1; and then the stack pointer and the program counter.
    fn parse(line: &str) -> Option<Self> {
        let mut words = line.split_whitespace();
        let number = words.next()?.parse::<i64>().ok()?;
        let values = words.map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
        let values: Vec<_> = values.collect::<Option<_>>()?;
        let (arguments, &[stack_pointer, program_counter]) = values.split_last_chunk()?;
        // A 32-bit program numbers its calls differently, and cannot be unwound.
        let is_32_bit = (stack_pointer | program_counter) <= u32::MAX.into();
        let call = u32::try_from(number).ok().zip(arguments.try_into().ok());
        let call = call.map(|(number, arguments)| SystemCall { number, arguments });
        (!is_32_bit).then_some(Self { call, stack_pointer, program_counter })
    }
}

/// A descriptor, and whether the call wants room in it rather than data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interest {
    pub fd: u32,
    pub is_for_room: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    Descriptor(Interest),
    /// A call that moves data between two descriptors, and may be waiting for either.
    Copy {
        from: u32,
        to: u32,
    },
    Connect {
        fd: u32,
        address: u64,
        len: u64,
    },
    Open {
        folder: i32,
        path: u64,
        is_for_room: bool,
    },
    Poll {
        address: u64,
        count: u32,
    },
    /// `sets` are the addresses of those for reading, writing and exceptions.
    Select {
        count: u32,
        sets: [u64; 3],
    },
    Epoll(u32),
    /// The pid, or 0 for any child.
    Child(u32),
    Sleep,
    Signal,
    FileLock(u32),
    SystemVSemaphore(u32),
    Futex {
        address: u64,
        operation: i32,
        expected: u32,
    },
    Unknown,
}

impl SystemCall {
    /// What the call waits for, and whether it has a timeout. `None` for a call that is not one that waits.
    ///
    /// Calls go by name, since not every CPU has each.
    pub fn request(&self) -> Option<(Request, bool)> {
        let [first, second, third, fourth, fifth, _] = self.arguments;
        let (fd, has_milliseconds) = (first as u32, |timeout: u64| timeout as i32 >= 0);
        let on_descriptor = |fd, is_for_room| (Request::Descriptor(Interest { fd, is_for_room }), false);
        let open = |folder, path, flags: u64| {
            (Request::Open { folder, path, is_for_room: flags as i32 & libc::O_ACCMODE == libc::O_WRONLY }, false)
        };
        Some(match Sysno::new(self.number as usize)?.name() {
            "futex" => {
                (Request::Futex { address: first, operation: second as i32, expected: third as u32 }, fourth != 0)
            }
            "read" | "readv" | "pread64" | "preadv" | "preadv2" | "recvfrom" | "recvmsg" | "recvmmsg" | "accept"
            | "accept4" | "getdents64" | "ioctl" | "fsync" | "fdatasync" | "sync_file_range" | "fallocate"
            | "ftruncate" => on_descriptor(fd, false),
            "write" | "writev" | "pwrite64" | "pwritev" | "pwritev2" | "sendto" | "sendmsg" | "sendmmsg"
            | "vmsplice" => on_descriptor(fd, true),
            "splice" | "copy_file_range" => (Request::Copy { from: fd, to: third as u32 }, false),
            "tee" => (Request::Copy { from: fd, to: second as u32 }, false),
            "sendfile" => (Request::Copy { from: second as u32, to: fd }, false),
            "connect" => (Request::Connect { fd, address: second, len: third }, false),
            "open" => open(libc::AT_FDCWD, first, second),
            "creat" => open(libc::AT_FDCWD, first, libc::O_WRONLY as u64),
            "openat" => open(first as i32, second, third),
            "poll" => (Request::Poll { address: first, count: second as u32 }, has_milliseconds(third)),
            // This is `pause` on a CPU that has no such call.
            "ppoll" if second == 0 && third == 0 => (Request::Signal, false),
            "ppoll" => (Request::Poll { address: first, count: second as u32 }, third != 0),
            "select" | "pselect6" => (Request::Select { count: fd, sets: [second, third, fourth] }, fifth != 0),
            "epoll_wait" | "epoll_pwait" => (Request::Epoll(fd), has_milliseconds(fourth)),
            "epoll_pwait2" => (Request::Epoll(fd), fourth != 0),
            "wait4" => (Request::Child((first as i32).max(0) as u32), false),
            "waitid" if first as u32 == libc::P_PIDFD => on_descriptor(second as u32, false),
            "waitid" => (Request::Child(if first as u32 == libc::P_PID { second as u32 } else { 0 }), false),
            "nanosleep" | "clock_nanosleep" => (Request::Sleep, true),
            "pause" | "rt_sigsuspend" => (Request::Signal, false),
            "rt_sigtimedwait" => (Request::Signal, third != 0),
            "flock" => (Request::FileLock(fd), false),
            "fcntl" if matches!(second as i32, libc::F_SETLKW | libc::F_OFD_SETLKW) => (Request::FileLock(fd), false),
            "semop" => (Request::SystemVSemaphore(fd), false),
            "semtimedop" => (Request::SystemVSemaphore(fd), fourth != 0),
            "restart_syscall" => self.restarted_request(),
            "msgrcv" | "msgsnd" | "mq_timedreceive" | "mq_timedsend" | "io_getevents" | "io_pgetevents"
            | "io_uring_enter" | "futex_waitv" | "futex_wait" => (Request::Unknown, false),
            _ => return None,
        })
    }

    /// After a signal that runs no handler, the kernel resumes a sleep, a timed futex wait or any `poll` in this way.
    /// The number is lost, but the arguments are still those of the first call, and differ in shape.
    fn restarted_request(&self) -> (Request, bool) {
        const FUTEX_FLAGS: u64 = (libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME) as u64;
        let [first, second, third, ..] = self.arguments;
        let may_be_futex = matches!((second & !FUTEX_FLAGS) as i32, libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET);
        if first < FIRST_PAGE || second >= FIRST_PAGE {
            (Request::Sleep, true)
        } else if !may_be_futex {
            (Request::Poll { address: first, count: second as u32 }, third as i32 >= 0)
        } else if second & FUTEX_FLAGS != 0 {
            (Request::Futex { address: first, operation: second as i32, expected: third as u32 }, true)
        } else {
            (Request::Unknown, true)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_the_syscall_file_is_read() {
        let in_call = BlockedAt::parse("202 0x7f10 0x80 0x0 0x0 0x0 0x0 0x7ffd00000010 0x401000\n").unwrap();
        assert_eq!(in_call.call, Some(SystemCall { number: 202, arguments: [0x7f10, 0x80, 0, 0, 0, 0] }));
        assert_eq!(in_call.program_counter, 0x401000);
        assert_eq!(BlockedAt::parse("-1 0x7ffd00000010 0x401000\n").unwrap().call, None);
        for line in ["running\n", "", "3 0x0 0x0 0x0 0x0 0x0 0x0 0xffd00010 0xf7f01000\n", "-1 0x0 0x0\n"] {
            assert!(BlockedAt::parse(line).is_none(), "{line}");
        }
    }

    #[test]
    fn a_restarted_call_is_told_by_its_arguments() {
        let request = |[first, second, third]: [u64; 3]| {
            let arguments = [first, second, third, 0, 0, 0];
            SystemCall { number: Sysno::restart_syscall.id() as u32, arguments }.request().unwrap()
        };
        assert_eq!(request([0x7000, 2, u32::MAX.into()]), (Request::Poll { address: 0x7000, count: 2 }, false));
        assert_eq!(request([0x7000, 2, 500]), (Request::Poll { address: 0x7000, count: 2 }, true));
        assert_eq!(request([1, 0, 0x7000]), (Request::Sleep, true));
        assert_eq!(request([0x7000, 137, 0]), (Request::Futex { address: 0x7000, operation: 137, expected: 0 }, true));
        assert_eq!(request([0x7000, 9, u64::MAX]), (Request::Unknown, true));
    }
}
