//! A perf event that copies one thread's registers and stack as it uses CPU time.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use forkline_tracer::{Pid, UnwindRegisters};
use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit};
use perf_event_open_sys::bindings::{self as perf, perf_event_attr, perf_event_header};

use super::CpuSample;
use super::ring::{Body, Ring, Unread};

/// The period is this much of what was asked for, so that it drifts through work that repeats at a round interval.
const DETUNING: f64 = 0.9873;
/// More than a sample takes besides its stack.
const SAMPLE_OVERHEAD_BYTES: usize = 512;

#[derive(Clone, Copy)]
struct Sizes {
    ring: usize,
    stack_copy: u32,
}

/// In order of preference. The first has room for the samples between any two rounds, so that it need not wake the
/// sampler. Rings count as locked memory, of which a user has 516 kB for each CPU and then `ulimit -l`.
const LARGE: [Sizes; 2] =
    [Sizes { ring: 512 << 10, stack_copy: 16 << 10 }, Sizes { ring: 256 << 10, stack_copy: 16 << 10 }];
/// Threads that outnumber the CPUs fill their rings more slowly, and get these.
const SMALL: Sizes = Sizes { ring: 64 << 10, stack_copy: 8 << 10 };

/// For a thread whose stack has outgrown its copies. A record's size has 16 bits.
const DEEP: [Sizes; 2] = [Sizes { ring: 1 << 20, stack_copy: 65_000 }, Sizes { ring: 256 << 10, stack_copy: 32 << 10 }];

static OPEN_EVENTS: AtomicUsize = AtomicUsize::new(0);
pub static CPUS: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
/// The rest of the descriptors are left to the tracer.
static MAX_EVENTS: LazyLock<usize> =
    LazyLock::new(|| getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(soft, _)| (soft / 4).min(1024) as usize));

pub struct PerfRecords<'a> {
    unread: Unread<'a>,
    /// The ring was full, or the kernel throttled the event.
    pub has_lost_any: bool,
    pub has_mapped_code: bool,
    /// The thread has made an exec. The samples are those from before it.
    pub has_execed: bool,
}

impl PerfRecords<'_> {
    pub fn samples(&self) -> impl Iterator<Item = CpuSample<'_>> {
        let before_exec = self.unread.iter().take_while(|(header, _)| !is_exec(header));
        let samples = before_exec.filter(|(header, _)| header.type_ == perf::PERF_RECORD_SAMPLE);
        samples.map(|(header, body)| read_sample(header.misc.into(), body))
    }
}

fn is_exec(header: &perf_event_header) -> bool {
    header.type_ == perf::PERF_RECORD_COMM && u32::from(header.misc) & perf::PERF_RECORD_MISC_COMM_EXEC != 0
}

pub struct PerfEvent {
    fd: OwnedFd,
    ring: Ring,
    /// The CPU time that each sample stands for.
    pub period_ns: u64,
    pub sees_kernel: bool,
    stack_copy: u32,
    may_deepen: bool,
}

pub(super) fn clock_attributes(period_ns: u64, with_kernel: bool) -> perf_event_attr {
    let mut attributes = perf_event_attr {
        type_: perf::PERF_TYPE_SOFTWARE,
        size: perf::PERF_ATTR_SIZE_VER5,
        config: perf::PERF_COUNT_SW_TASK_CLOCK.into(),
        ..Default::default()
    };
    attributes.sample_period = period_ns;
    attributes.set_exclude_kernel((!with_kernel).into());
    attributes.set_exclude_hv(1);
    attributes
}

pub(super) fn open(mut attributes: perf_event_attr, tid: Pid) -> io::Result<OwnedFd> {
    let flags = perf::PERF_FLAG_FD_CLOEXEC.into();
    // SAFETY: `attributes` is at least as large as its `size` says.
    let fd =
        Errno::result(unsafe { perf_event_open_sys::perf_event_open(&mut attributes, tid.as_raw(), -1, -1, flags) })?;
    // SAFETY: the kernel has just made this descriptor, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

impl PerfEvent {
    /// `has_deep_stack` says that the thread's stack is known to outgrow the usual copies.
    pub fn open(tid: Pid, frequency: u32, with_kernel: bool, has_deep_stack: bool) -> io::Result<Self> {
        let open_events = OPEN_EVENTS.load(Relaxed);
        if open_events >= *MAX_EVENTS {
            return Err(io::Error::other(format!(
                "{open_events} other threads were being sampled, which is the limit"
            )));
        }
        let period_ns = (DETUNING * 1e9 / f64::from(frequency)) as u64;
        if has_deep_stack && let Some(event) = Self::deep(tid, period_ns, with_kernel, open_events) {
            return Ok(event);
        }
        // The first few threads get the largest rings, and leave room for the rest.
        let skipped = if open_events < CPUS.div_ceil(2) { 0 } else { open_events / (2 * *CPUS) + 1 };
        for sizes in LARGE.into_iter().skip(skipped) {
            if let Ok(event) = Self::with_sizes(tid, period_ns, with_kernel, sizes) {
                return Ok(event);
            }
        }
        Self::with_sizes(tid, period_ns, with_kernel, SMALL)
    }

    /// `others` is how many other threads have an event. The largest ring is for as many threads as there are CPUs.
    fn deep(tid: Pid, period_ns: u64, sees_kernel: bool, others: usize) -> Option<Self> {
        let mut choices = DEEP.into_iter().skip(usize::from(others >= *CPUS));
        choices.find_map(|sizes| Self::with_sizes(tid, period_ns, sees_kernel, sizes).ok())
    }

    fn with_sizes(tid: Pid, period_ns: u64, sees_kernel: bool, sizes: Sizes) -> io::Result<Self> {
        let mut attributes = clock_attributes(period_ns, sees_kernel);
        attributes.sample_type =
            perf::PERF_SAMPLE_TIME as u64 | perf::PERF_SAMPLE_REGS_USER as u64 | perf::PERF_SAMPLE_STACK_USER as u64;
        attributes.sample_regs_user = UnwindRegisters::PERF_MASK;
        attributes.sample_stack_user = sizes.stack_copy;
        attributes.set_use_clockid(1);
        attributes.clockid = libc::CLOCK_MONOTONIC;
        attributes.set_watermark(1);
        attributes.__bindgen_anon_2.wakeup_watermark = (sizes.ring / 8 * 5) as u32;
        attributes.set_comm(1);
        attributes.set_mmap(1);
        let fd = open(attributes, tid).map_err(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => io::Error::other("it is not dumpable, or has changed its user"),
            _ => error,
        })?;
        let ring = Ring::map(&fd, sizes.ring).map_err(|error| match error.raw_os_error() {
            Some(libc::EPERM) => io::Error::other("no locked memory was left for its samples; raise `ulimit -l`"),
            _ => error,
        })?;
        OPEN_EVENTS.fetch_add(1, Relaxed);
        Ok(Self {
            fd,
            ring,
            period_ns,
            sees_kernel,
            stack_copy: sizes.stack_copy,
            may_deepen: sizes.stack_copy <= LARGE[0].stack_copy,
        })
    }

    /// Copies more of the stack from now on, if there is room for that. The records that are yet to be taken are lost.
    pub fn deepen(&mut self, tid: Pid) {
        if std::mem::take(&mut self.may_deepen)
            && let Some(event) = Self::deep(tid, self.period_ns, self.sees_kernel, OPEN_EVENTS.load(Relaxed) - 1)
        {
            *self = event;
        }
    }

    /// The records since the last call, which are there even after the thread has ended.
    pub fn take_records(&mut self) -> PerfRecords<'_> {
        let unread = self.ring.unread();
        let has = |kind| unread.iter().any(|(header, _)| header.type_ == kind);
        // The kernel's own record of a loss comes only with the next sample that fits.
        let is_full = unread.free_bytes() < self.stack_copy as usize + SAMPLE_OVERHEAD_BYTES;
        let has_lost_any = is_full || has(perf::PERF_RECORD_THROTTLE);
        let has_mapped_code = has(perf::PERF_RECORD_MMAP);
        let has_execed = unread.iter().any(|(header, _)| is_exec(&header));
        PerfRecords { unread, has_lost_any, has_mapped_code, has_execed }
    }
}

/// The fields are the time; the ABI and, unless that is 0, the registers; and the room for the stack, the stack and how
/// much of the room it fills.
fn read_sample(misc: u32, body: Body) -> CpuSample {
    const REGISTERS_AT: usize = 16;
    let (monotonic, abi) = (Duration::from_nanos(body.word(0)), body.word(8));
    let is_in_kernel = misc & perf::PERF_RECORD_MISC_CPUMODE_MASK == perf::PERF_RECORD_MISC_KERNEL;
    if abi != perf::PERF_SAMPLE_REGS_ABI_64 as u64 {
        return CpuSample { monotonic, registers: None, stack: Default::default(), is_in_kernel };
    }
    let offset_of =
        |number: u32| REGISTERS_AT + 8 * (UnwindRegisters::PERF_MASK & ((1 << number) - 1)).count_ones() as usize;
    let registers = UnwindRegisters::from_perf(|number| body.word(offset_of(number)));
    let room_at = REGISTERS_AT + 8 * UnwindRegisters::PERF_MASK.count_ones() as usize;
    let room = body.word(room_at) as usize;
    let filled = if room == 0 { 0 } else { room.min(body.word(room_at + 8 + room) as usize) };
    CpuSample { monotonic, registers: Some(registers), stack: body.bytes(room_at + 8, filled), is_in_kernel }
}

/// It is readable when the ring is five eighths full.
impl AsFd for PerfEvent {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl Drop for PerfEvent {
    fn drop(&mut self) {
        OPEN_EVENTS.fetch_sub(1, Relaxed);
    }
}
