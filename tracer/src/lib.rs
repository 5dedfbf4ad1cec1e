//! Follows a process tree under ptrace, and injects the payload into each program that it runs.
//!
//! [`PendingRoot`] starts the root. [`Tracer`] follows the root or attaches to running processes, and tells an
//! [`Observer`] what happens. A tracee stops only to fork, exec, exit, take a signal or be sampled. System calls are
//! stepped only briefly, in the cases that `inject::exec::memfd_injection`, `inject::attach`, `follow::setuid` and
//! `ptrace::restart` describe.
//!
//! Each module uses only those to its right: `follow` → `inject` → `ptrace` → `proc` → `arch`.

#![warn(missing_docs)]

mod arch;
mod follow;
mod inject;
pub mod proc;
mod ptrace;

pub use arch::machine_code;
pub use arch::{COUNTER_CLOCK_SOURCE, PTHREAD_TID_OFFSETS, UnwindRegisters, cpu_ticks};
pub use follow::Tracer;
pub use follow::deaths::hold::Hold;
pub use follow::deaths::sender::Sender;
pub use follow::event::{AttachedProcess, Birth, Dying, Event, Exec, FatalSignal, Observer, ReleaseReason, Snapshot};
pub use follow::launch::{PendingRoot, Root};
pub use follow::requests::{RequestReceiver, ThreadRef, TracerHandle};
pub use follow::sampling::copy::StackCopy;
pub use forkline_payload::abi::{
    CUDA_VARIABLE, CUPTI_PATH_BYTES, INJECTION_VARIABLES, MAX_PATTERNS, NVTX_NAMES_BYTES, NVTX_VARIABLE, PATTERN_BYTES,
};
pub use inject::failed_execs::FailedExec;
pub use inject::hooks::Hooks;
pub use inject::injector::Injector;
pub use inject::payload::Payload;
pub use inject::payload::options::{Domains, PayloadOptions, Trigger};
pub use inject::report::PayloadReport;
pub use nix::unistd::Pid;
pub use ptrace::attach_error::AttachError;
pub use ptrace::denial::PtraceDenial;
