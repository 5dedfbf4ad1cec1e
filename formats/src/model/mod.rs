//! The data in a recording: processes, the notes that describe them, and their events. Nothing here does I/O.

mod capture;
mod crash;
pub mod cuda;
mod event;
mod failed_exec;
mod hosts;
mod kind;
mod label;
mod lifecycle;
mod losses;
mod note;
mod opengl;
mod part;
pub mod privacy;
mod process;
mod program;
mod python;
mod retime;
mod sample;
mod sample_span;
mod sampling;
mod session;
mod snapshot;
mod stack_table;
pub mod text;
mod thread;
mod time;
mod tree;
mod value;
mod wait;

pub use forkline_wire::kill::Addressee;

pub use self::capture::{Attachment, NeverStarted, Scope, Window};
pub use self::crash::{CrashStack, Sender, SignalSource};
pub use self::event::{Batch, Detail, Event};
pub use self::failed_exec::{ExecCause, FailedExec};
pub(crate) use self::hosts::Hosts;
pub use self::kind::Kind;
pub(crate) use self::kind::{OWN_CATEGORY, Row, Shape, SqlTable};
pub use self::label::{Category, Label};
pub use self::lifecycle::{Birth, End, Origin, ProcessId, Release, Status};
pub use self::losses::LossCounters;
pub use self::note::{Change, Note};
pub use self::opengl::UntimedSpans;
pub use self::part::Part;
pub use self::process::Process;
pub use self::program::{Hooks, Image, Program, UnmatchedHook, UsedBefore, VariableChange};
pub use self::python::PythonGap;
pub use self::sample::{CodeOrigin, Frame, Language, Measure, Sample, Stack, ThreadState};
pub(crate) use self::sample_span::SampleSpan;
pub use self::sampling::{NativeGap, Sampling};
pub use self::session::Session;
pub use self::snapshot::ProcessSnapshot;
pub use self::stack_table::MAX_STACK_DEPTH;
pub(crate) use self::stack_table::{FrameId, StackId, StackTable};
pub use self::thread::{Thread, ThreadTimes};
pub use self::time::{MAX_TIME, Time};
pub use self::tree::Tree;
pub use self::value::Value;
pub use self::wait::{
    Blocked, Deadlock, DeadlockMember, Descriptor, HeldDescriptor, ObjectKind, Outcome, Wait, WaitObject, Waker,
};
