//! What a source hears from the recorder, and what it may hand over.

use forkline_formats::model::Birth;
use forkline_formats::{Change, Kind, Process, ProcessId, Time, Value};
use forkline_tracer::{Pid, Snapshot};

/// Every method is called on the drain's thread, and must not block. So a source reads `/proc` on a thread of its own.
pub trait Source: Send {
    fn on_birth(&mut self, id: ProcessId, pid: Pid, birth: &Birth);

    /// The process has a new program as of `time`. For one that was not forked, this also follows its birth.
    fn on_exec(&mut self, _id: ProcessId, _pid: Pid, _time: Time) {}

    /// The process has left the recording. `exit` is when it exited, or `None` if it lives on.
    fn on_end(&mut self, id: ProcessId, exit: Option<Time>, sink: &mut dyn Sink);

    /// Samples are wanted only while a window is open. At first none is.
    fn on_window(&mut self, is_open: bool);

    /// A new recording begins, of processes that are running already.
    fn on_recording_start(&mut self) {}

    /// Hands over the counters and notes so far. It is called at each flush, and before a process or a window ends.
    fn poll(&mut self, _sink: &mut dyn Sink) {}

    /// Hands over the stacks that were seen up to `until`. Later ones must wait, since they may be of threads and
    /// programs that the tracer has yet to report. It is also called before a thread or a program ends.
    fn poll_stacks(&mut self, _until: Time, _sink: &mut dyn Sink) {}
}

/// Whatever is said of a process that has left the recording is dropped.
pub trait Sink {
    /// What is known so far of a live process.
    fn process(&self, id: ProcessId) -> Option<&Process>;

    fn change(&mut self, id: ProcessId, change: Change);

    /// The process's title, CPU time and peak memory at `time`.
    fn snapshot(&mut self, id: ProcessId, time: Time, snapshot: &Snapshot);

    fn counter(&mut self, id: ProcessId, kind: Kind, time: Time, value: Value);
}
