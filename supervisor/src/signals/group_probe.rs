//! Tells a signal that was sent to our whole process group, which the target has had already, from one that was sent
//! to us alone, which it has not. The kernel does not say. So an idle child stays in the group and reports what it
//! gets.

use std::ffi::CStr;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use forkline_tracer::Pid;
use nix::fcntl::OFlag;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, fork, getpid, getppid, pipe2};

use crate::logging::OrLog;
use crate::sys::clock::monotonic_now;

pub const PROBE_NAME: &CStr = c"signal-probe";
/// A sender that goes through a group or a cgroup reaches both of us within this time.
const SAME_SENDING_MS: u8 = 50;
/// We may be this slow to wake for a signal, so the probe's report of it is kept this long.
const REPORT_LIFETIME_MS: i64 = 250;
/// For kernels before 5.9, which cannot close a range.
const MOST_DESCRIPTORS: i32 = 4096;

pub struct GroupProbe {
    pid: Pid,
    reports: File,
    /// Each accounts for one signal of ours.
    recent: Vec<Report>,
}

/// A signal that the probe has had. It crosses the pipe as these three words.
struct Report {
    signal: i64,
    sender: i64,
    time_ms: i64,
}

fn now_ms() -> i64 {
    monotonic_now().as_millis() as i64
}

impl GroupProbe {
    /// It lives no longer than the calling thread, which must have every signal blocked.
    pub fn start() -> nix::Result<Self> {
        let (reports, writer) = pipe2(OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)?;
        let stat = procfs::process::Process::myself().and_then(|process| process.stat()).ok();
        let (parent, arguments) = (getpid(), stat.and_then(|stat| Some(stat.arg_start?..stat.arg_end?)));
        // SAFETY: the child neither allocates nor takes a lock, which another thread may have held at the fork. So it
        // cannot log the calls that fail.
        match unsafe { fork() }? {
            ForkResult::Parent { child } => Ok(Self { pid: child, reports: reports.into(), recent: Vec::new() }),
            ForkResult::Child => {
                hide_name(arguments);
                report_signals(&writer, parent)
            }
        }
    }

    fn collect_reports(&mut self) {
        let mut bytes = [0; size_of::<[i64; 3]>()];
        while self.reports.read_exact(&mut bytes).is_ok() {
            let [signal, sender, time_ms] = std::array::from_fn(|index| i64::from_ne_bytes(bytes.as_chunks().0[index]));
            self.recent.push(Report { signal, sender, time_ms });
        }
    }

    /// Call it when we have had no signal waiting until just now, so that none of ours can match an old report.
    pub fn forget_old_reports(&mut self) {
        self.collect_reports();
        let now = now_ms();
        self.recent.retain(|report| now - report.time_ms < REPORT_LIFETIME_MS);
    }

    /// Whether the probe got this signal from this sender too.
    pub fn also_got(&mut self, signal: i32, sender: i32) -> bool {
        let asked = now_ms();
        let is_same = |report: &Report| report.signal == i64::from(signal) && report.sender == i64::from(sender);
        loop {
            self.collect_reports();
            if let Some(index) = self.recent.iter().position(is_same) {
                self.recent.remove(index);
                return true;
            }
            if now_ms() - asked >= SAME_SENDING_MS.into() && !self.is_behind() {
                return false;
            }
            let mut reports = [PollFd::new(self.reports.as_fd(), PollFlags::POLLIN)];
            poll(&mut reports, SAME_SENDING_MS / 5).or_log("wait for the signal probe");
        }
    }

    /// On a busy machine the probe may have had no CPU yet.
    fn is_behind(&self) -> bool {
        let is_running = forkline_tracer::proc::Dir::of(self.pid).status().is_ok_and(|it| it.state() == Some('R'));
        let mut pending = [PollFd::new(self.reports.as_fd(), PollFlags::POLLIN)];
        is_running || (poll(&mut pending, 0u8) == Ok(1) && pending[0].revents() == Some(PollFlags::POLLIN))
    }
}

impl Drop for GroupProbe {
    fn drop(&mut self) {
        kill(self.pid, Signal::SIGKILL).and_then(|()| waitpid(self.pid, None)).or_log("stop the signal probe");
    }
}

/// `pkill forkline` must not look like a signal to the group. `arguments` is where the kernel says that ours are.
fn hide_name(arguments: Option<Range<u64>>) {
    let _ = prctl::set_name(PROBE_NAME);
    if let Some(range) = arguments {
        // SAFETY: the arguments lie on the stack, and the child never reads its copy.
        unsafe { (range.start as *mut u8).write_bytes(0, (range.end - range.start) as usize) };
    }
}

fn report_signals(writer: &OwnedFd, parent: Pid) -> ! {
    let _ = prctl::set_pdeathsig(Signal::SIGKILL);
    // SAFETY: this never returns, so no owner of these descriptors will use one again.
    unsafe {
        libc::dup2(writer.as_raw_fd(), 0);
        if libc::syscall(libc::SYS_close_range, 1, u32::MAX, 0) != 0 {
            for fd in 1..MOST_DESCRIPTORS {
                libc::close(fd);
            }
        }
    }
    while getppid() == parent {
        // SAFETY: zeros are a valid `siginfo_t`, and each call stays within the value that it is given.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            let signal = libc::sigwaitinfo(SigSet::all().as_ref(), &mut info);
            let report = [signal.into(), info.si_pid().into(), now_ms()];
            libc::write(0, report.as_ptr().cast(), size_of_val(&report));
        }
    }
    // SAFETY: it runs none of the parent's exit handlers.
    unsafe { libc::_exit(0) }
}
