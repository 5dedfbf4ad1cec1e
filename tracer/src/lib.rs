//! Follows a process tree under ptrace, and injects the payload into each program that it runs.
//!
//! [`launch::Held`] starts the root, and [`Tracer`] follows it or attaches to running processes, telling an [`Observer`]
//! what happens. A tracee stops only to fork, exec, exit or take a signal. System calls are stepped just for a moment,
//! and only in the odd cases that `inject::smuggle`, `inject::late`, `follow::privilege` and `repeat` describe.

mod arch;
pub mod denial;
mod event;
mod follow;
mod inject;
pub mod launch;
mod memory;
pub mod proc;
mod refusal;
mod remote_call;
mod repeat;
mod stop;
mod trampoline;

pub use event::{Arrival, Birth, Event, Examination, Exec, Hooks, Observer, PayloadReport, ReleaseReason};
pub use follow::{Inbox, Remote, Subject, Tracer};
pub use forkline_payload::cpu_ticks;
pub use forkline_payload::handoff::{
    CUDA_VARIABLE, CUPTI_PATH_BYTES, INJECTION_VARIABLES, MAX_PATTERNS, NVTX_NAMES_BYTES, NVTX_VARIABLE, PATTERN_BYTES,
};
pub use inject::{Domains, Injector, Payload, PayloadOptions, Trigger};
pub use nix::unistd::Pid;
pub use refusal::Refusal;
