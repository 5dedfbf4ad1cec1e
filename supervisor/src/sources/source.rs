//! What a source hears from the recorder, and what it may hand over.

use forkline_formats::model::{Birth, Sample};
use forkline_formats::{Change, Kind, Process, ProcessId, Time, Value};
use forkline_tracer::{Dying, Pid, Snapshot};

/// The methods are called on the drain's thread, and only [`Self::take_last_look`] and [`Self::settle`] may block. So a
/// source reads `/proc` on a thread of its own.
pub trait Source: Send {
    fn on_birth(&mut self, id: ProcessId, pid: Pid, birth: &Birth);

    /// The process has a new program as of `time`. For one that was not forked, this also follows its birth.
    fn on_exec(&mut self, _id: ProcessId, _pid: Pid, _time: Time) {}

    /// The process is dying of a signal. A source that takes `dying` keeps the thread stopped until it drops that.
    fn on_dying(&mut self, _id: ProcessId, _dying: &mut Option<Dying>) {}

    /// The process has left the recording. `exit` is when it exited, or `None` if it lives on.
    fn on_end(&mut self, id: ProcessId, exit: Option<Time>, sink: &mut dyn Sink);

    /// Whether samples or notes are yet to come for a process that has left the recording.
    fn has_more_of(&self, _id: ProcessId) -> bool {
        false
    }

    /// The births, execs and ends that the tracer had reported have all been told.
    fn on_caught_up(&mut self) {}

    /// Samples are wanted only while a window is open. At first none is.
    fn on_window(&mut self, is_open: bool);

    /// A new recording begins, of processes that are running already.
    fn on_recording_start(&mut self) {}

    /// Hands over the counters and notes so far. It is called at each flush, and before a process or a window ends.
    fn poll(&mut self, _sink: &mut dyn Sink) {}

    /// Hands over the stacks that were seen up to `until`. Later ones must wait, since they may be of threads and
    /// programs that the tracer has yet to report.
    fn poll_stacks(&mut self, _until: Time, _sink: &mut dyn Sink) {}

    /// The last recording is about to end. The processes that remain have yet to be ended, signalled or detached from.
    fn take_last_look(&mut self, _sink: &mut dyn Sink) {}

    /// Waits for all that the source has seen so far, and hands it over. It is called when a recording ends.
    fn settle(&mut self, _sink: &mut dyn Sink) {}
}

/// A process that has left the recording takes samples and changes while some source [has more](Source::has_more_of).
/// Anything else that is said of it is dropped.
pub trait Sink {
    /// What is known so far of a process.
    fn process(&self, id: ProcessId) -> Option<&Process>;

    fn change(&mut self, id: ProcessId, change: Change);

    /// The process's title, CPU time and peak memory at `time`.
    fn snapshot(&mut self, id: ProcessId, time: Time, snapshot: &Snapshot);

    fn counter(&mut self, id: ProcessId, kind: Kind, time: Time, value: Value);

    /// A reading of a whole GPU, which is stored with the process.
    fn gpu_metric(&mut self, id: ProcessId, device: String, name: &'static str, time: Time, value: u64);

    fn sample(&mut self, id: ProcessId, sample: &Sample);
}
