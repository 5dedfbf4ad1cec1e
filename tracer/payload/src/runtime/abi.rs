//! The binary interface between the tracer and the payload: variables, symbols and shared structs.

use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

/// NVTX loads the library that this variable names.
pub const NVTX_VARIABLE: &str = "NVTX_INJECTION64_PATH";
/// The CUDA driver loads the library that this variable names.
pub const CUDA_VARIABLE: &str = "CUDA_INJECTION64_PATH";
/// Both variables, in the order of [`Mailbox::injection_paths`].
pub const INJECTION_VARIABLES: [&str; 2] = [NVTX_VARIABLE, CUDA_VARIABLE];

/// The auxiliary vector entry that holds the address of the [`Mailbox`]. Loaders skip types that they do not know.
pub const AT_MAILBOX: u64 = 0x666f_726b_6c69;

/// The room for the path of CUPTI, with its NUL.
pub const CUPTI_PATH_BYTES: usize = 1024;
/// The room for all the patterns of `--hook` together, and for those of `--python-functions`.
pub const PATTERN_BYTES: usize = 4096;
/// The most patterns of either option. Each has a bit in one word.
pub const MAX_PATTERNS: usize = 64;
/// The room for a trigger's name, or for the list of domains.
pub const NVTX_NAMES_BYTES: usize = 1024;

/// What holds the gate open.
#[repr(u8)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TriggerKind {
    /// There is no trigger.
    None,
    /// The NVTX range that [`Config::trigger_name`] names.
    NvtxRange,
    /// The time from `cuProfilerStart` to `cuProfilerStop`.
    CudaProfiler,
}

/// The user's options. The tracer finds this struct in the payload's bytes by its marker, and fills it in. Text ends
/// with a NUL.
#[repr(C)]
pub struct Config {
    /// Occurs nowhere else in the payload.
    pub marker: [u8; 17],
    /// Whether to time blocking calls.
    pub osrt: bool,
    /// Whether to record OpenGL.
    pub opengl: bool,
    /// Whether to record NVTX.
    pub nvtx: bool,
    /// Whether to record CUDA.
    pub cuda: bool,
    /// Whether to record its allocations too.
    pub cuda_memory: bool,
    /// What opens a window.
    pub trigger: TriggerKind,
    /// Whether a window stays open after its trigger has ended.
    pub trigger_never_ends: bool,
    /// Whether `domains` are the only ones to record, rather than those to leave out.
    pub includes_domains: bool,
    /// A blocking call that returns sooner than this is not recorded.
    pub osrt_threshold_ns: u64,
    /// Where the arena can be opened, or empty if the tracer hands it over.
    pub arena_path: [u8; 64],
    /// The device, inode and owner of the file at that path. Once forkline has gone, the path may be anybody's.
    pub arena_identity: [u64; 3],
    /// The patterns of `--hook`, one on each line.
    pub patterns: [u8; PATTERN_BYTES],
    /// The patterns of `--python-functions`, one on each line.
    pub python_patterns: [u8; PATTERN_BYTES],
    /// The CUPTI library to load, or empty to search for one.
    pub cupti_path: [u8; CUPTI_PATH_BYTES],
    /// The name of the NVTX range that is the trigger.
    pub trigger_name: [u8; NVTX_NAMES_BYTES],
    /// The domain of that range, or empty for any.
    pub trigger_domain: [u8; NVTX_NAMES_BYTES],
    /// The NVTX domains to include or leave out, one on each line.
    pub domains: [u8; NVTX_NAMES_BYTES],
}

impl Config {
    /// The marker, with everything off.
    pub const BLANK: Self = Self {
        marker: *b"<forkline config>",
        osrt: false,
        opengl: false,
        nvtx: false,
        cuda: false,
        cuda_memory: false,
        trigger: TriggerKind::None,
        trigger_never_ends: false,
        includes_domains: false,
        osrt_threshold_ns: 0,
        arena_path: [0; _],
        arena_identity: [0; _],
        patterns: [0; _],
        python_patterns: [0; _],
        cupti_path: [0; _],
        trigger_name: [0; _],
        trigger_domain: [0; _],
        domains: [0; _],
    };
}

/// The function that the tracer calls, with a [`LateRequest`], in a process that it has attached to.
pub const LATE_ENTRY: &str = "InitializeInjectionLate";

/// What the tracer gives a process that it has attached to.
#[repr(C)]
pub struct LateRequest {
    /// See [`Mailbox::identity`].
    pub identity: u64,
    /// See [`Mailbox::outer_pid`].
    pub outer_pid: u64,
    /// The address at which the tracer has mapped the new arena's control page.
    pub control_page: u64,
    /// See [`Mailbox::has_raw_seccomp`].
    pub has_raw_seccomp: u64,
    /// From the payload: the address of its mailbox. It stays 0 if another forkline is still recording the process.
    pub mailbox: u64,
    /// The options of this recording.
    pub config: Config,
}

/// Words that the tracer and the payload write for each other. The tracer writes those that are not marked otherwise.
///
/// It lies on a program's initial stack, where the tracer put it at the exec, so a forked child has its own copy at the
/// same address. A program that started with no tracer has none until one attaches, and then it is in the payload.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Mailbox<W = AtomicU64> {
    /// The serial number of this run of this program, with the pid that it was meant for in the high half.
    /// The tracer writes it anew in each forked child.
    pub identity: W,
    /// From the payload: events that had no ring to go to.
    pub lost: W,
    /// From the payload: whether it has left a blocking call untimed, for want of a ring.
    pub skipped_calls: W,
    /// How many seccomp filters the process had at its fork, beyond those that forkline itself has.
    pub filters_at_birth: W,
    /// Whether the payload's fork handler has yet to run for that fork.
    pub is_newborn: W,
    /// The same count as `filters_at_birth`, at the program's exec.
    pub filters_at_exec: W,
    /// Whether the program, or a library that it has loaded, may install a filter without going through libc.
    pub may_filter_unseen: W,
    /// Whether the program's own code seems to have an instruction that does so.
    pub has_raw_seccomp: W,
    /// The process's pid as the tracer sees it, if that is not the pid in `identity`. Otherwise 0.
    pub outer_pid: W,
    /// The pid of the latest child to share this process's memory, as after `vfork`.
    pub clone_vm_child: W,
    /// From the payload: the offset of each thread's [`ThreadNotes`] from its thread pointer.
    pub thread_notes: W,
    /// From the payload: the address of its trampoline.
    pub trampoline: W,
    /// From the payload: the address of the code that gets a forked child its ring at once.
    pub newborn_entry: W,
    /// From the payload: the start and end of its code.
    pub code: [W; 2],
    /// From the payload: the address and size of its latest ring.
    pub ring: [W; 2],
    /// From the payload: the address and size of what must be zeroed in a forked child, if the kernel will not do it.
    pub to_wipe: [W; 2],
    /// From the payload: the address of `environ`, which also says that it has loaded.
    pub environ: W,
    /// From the payload: whether the program has called NVTX.
    pub called_nvtx: W,
    /// The address of an arena's control page, if the tracer mapped one because the usual path leads nowhere here.
    pub control_page: W,
    /// The address of the `LD_PRELOAD=` string that the tracer put in the environment.
    pub preload_entry: W,
    /// The address of the user's own `LD_PRELOAD=` string. If 0, the tracer's entry is there twice, and both go.
    pub displaced_entry: W,
    /// The addresses of the values of the [`INJECTION_VARIABLES`], or 0 for one that `-t` left out.
    pub injection_paths: [W; INJECTION_VARIABLES.len()],
    /// From the payload: the address of its [`Doorbell`], once the program has started CUDA.
    pub cuda_doorbell: W,
    /// From the payload: the address of its [`FailedExec`] slots, once an exec has failed.
    pub exec_slots: W,
    /// For each slot: 0 if it is free, and else the thread pointer of its owner plus a [`SlotState`]. The tracer frees
    /// those that it has read.
    pub exec_slot_owners: [W; EXEC_SLOTS],
    /// From the payload: how many failed execs it has only counted.
    pub omitted_execs: W,
    /// An [`ExecReports`].
    pub exec_reports: W,
}

/// How many failed execs a process can hold for the tracer.
pub const EXEC_SLOTS: usize = 8;
/// The signals, ignored by default, with which a thread may stop itself to have its failed execs read: SIGURG and
/// SIGWINCH.
pub const EXEC_SIGNALS: [i32; 2] = [23, 28];
/// A fourth argument to `tgkill`, by which the tracer knows such a signal.
pub const EXEC_SIGNAL_MARKER: u64 = 0x666f_726b_6578;

/// What the tracer wants of a process's failed execs.
#[repr(u64)]
#[derive(Clone, Copy)]
pub enum ExecReports {
    /// Each of them.
    All,
    /// Only their number, since it has had many.
    Count,
    /// Nothing, since it has detached.
    None,
}

/// The low bits of a word of [`Mailbox::exec_slot_owners`].
#[repr(u64)]
#[derive(Clone, Copy)]
pub enum SlotState {
    /// The owner is filling the slot in.
    Writing,
    /// The owner is in its next try at the same program. If that succeeds in a vfork child, the slot stays so.
    Retrying,
    /// The exec has failed, but may be one try of a search.
    Tentative,
    /// The exec has failed for good.
    Final,
}

impl SlotState {
    /// The bits that hold the state. A thread pointer is aligned to more than this.
    pub const MASK: u64 = 3;

    /// Whether the slot with this word has a failure that the tracer may take.
    pub const fn is_ready(word: u64) -> bool {
        word & Self::MASK >= Self::Tentative as u64
    }

    /// The word for a slot that the thread with this thread pointer has in this state.
    pub const fn of(self, thread_pointer: u64) -> u64 {
        thread_pointer | self as u64
    }
}

/// The room for the last part of a program's path, or for all of a path that has no directory.
pub const EXEC_NAME_BYTES: usize = 1024;
/// The room for the directories in which a program was looked for.
pub const EXEC_DIRECTORIES_BYTES: usize = 7104;

/// One program that a thread could not start.
#[repr(C)]
pub struct FailedExec {
    /// The CPU's counter at the last try, or 0.
    pub ticks: u64,
    /// The error that says most, of all the tries.
    pub errno: u64,
    /// How many times it failed. A search is once.
    pub count: u64,
    /// The descriptor that a relative path starts from, or `AT_FDCWD`.
    pub directory_fd: u64,
    /// Whether `directories` is a list like `PATH`. Otherwise it is the start of the path, and `name` is the rest.
    pub is_search: u64,
    /// Whether some text had no room.
    pub is_cut: u64,
    /// How many tries the search has taken.
    pub tries: u64,
    /// How much of `name` is used.
    pub name_len: u64,
    /// How much of `directories` is used.
    pub directories_len: u64,
    /// The program's file name.
    pub name: [u8; EXEC_NAME_BYTES],
    /// See `is_search`.
    pub directories: [u8; EXEC_DIRECTORIES_BYTES],
}

/// A `posix_spawn` that is under way. Its child shares the caller's memory and `errno`, so if it exits with no exec,
/// the tracer can read there what it failed to start.
#[repr(C)]
pub struct Spawn<W = AtomicUsize> {
    /// The address of the program's path, or 0. The tracer zeroes it once it has reported the failure.
    pub path: W,
    /// The address of the list of directories to search, or 0 if there is no search.
    pub directories: W,
    /// The address of `errno`.
    pub errno: W,
}

/// The size of a [`Mailbox`].
pub const MAILBOX_WORDS: usize = size_of::<Mailbox>() / 8;

/// A copy, as the tracer has it.
impl Mailbox<u64> {
    /// Reads the words as a mailbox.
    pub fn from_words(words: [u64; MAILBOX_WORDS]) -> Self {
        // SAFETY: a mailbox is nothing but words.
        unsafe { core::mem::transmute(words) }
    }

    /// The mailbox as it lies in memory.
    pub fn into_words(self) -> [u64; MAILBOX_WORDS] {
        // SAFETY: a mailbox is nothing but words.
        unsafe { core::mem::transmute(self) }
    }
}

/// A signal handler that interrupts a write uses its thread's next lane, and so does a handler that interrupts that
/// one.
pub const LANES_PER_THREAD: usize = 3;

/// The part of a thread's own storage that the tracer looks at.
#[repr(C)]
pub struct ThreadNotes<W = AtomicUsize> {
    /// For each lane, the stack pointer of the call that is writing to it, or 0.
    pub held_at: [W; LANES_PER_THREAD],
    /// From the tracer: whether a `CLONE_VM` child runs beside the thread with this same storage.
    pub is_shared: W,
    /// The stack pointer of the blocking call that the thread is in, or 0.
    pub called_at: W,
    /// The CPU's counter when that call began, if it is one system call. Otherwise 0.
    pub syscall_began: W,
    /// The `posix_spawn` that the thread is in.
    pub spawn: Spawn<W>,
}

/// How a caller asks the thread that flushes CUPTI for a full flush.
#[repr(C)]
pub struct Doorbell<W = AtomicU32> {
    /// A caller adds one, and wakes the thread.
    pub rung: W,
    /// What `rung` was when the last flush began.
    pub answered: W,
    /// The id of the flushing thread, in its own PID namespace.
    pub tid: W,
}

impl Doorbell {
    /// Whether a caller who made `rung` equal to `ticket` has had its flush.
    pub fn covers(answered: u32, ticket: u32) -> bool {
        answered.wrapping_sub(ticket) as i32 >= 0
    }
}

/// The value of [`Mailbox::identity`].
pub const fn pack_identity(serial: u32, pid: u32) -> u64 {
    serial as u64 | (pid as u64) << 32
}

/// The value of [`Mailbox::outer_pid`] for a process that the tracer knows as `pid`.
pub const fn outer_pid(identity: u64, pid: u32) -> u64 {
    if identity >> 32 == pid as u64 { 0 } else { pid as u64 }
}
