//! Moves notes to another time axis. Durations stay as they are.

use super::capture::{Attachment, Window};
use super::cuda::{Cuda, GapCause};
use super::note::{Change, Note};
use super::part::Part;
use super::process::Process;
use super::time::Time;
use super::wait::Deadlock;

impl Note {
    /// Maps every time in the note through `new`. A session's start on the host's clocks is left to the caller.
    pub fn retime(&mut self, new: &impl Fn(Time) -> Time) {
        let mut visit = |time: &mut Time| *time = new(*time);
        match self {
            Self::Session(_) => {}
            Self::Restated(process) => visit_process(process, &mut visit),
            Self::Process(_, change) => visit_change(change, &mut visit),
            Self::Window(window) | Self::PartWindow(_, window) => visit_window(window, &mut visit),
            Self::Part(part) => part.retime(new),
            Self::Finished(time) => visit(time),
        }
    }
}

impl Part {
    pub(crate) fn retime(&mut self, new: &impl Fn(Time) -> Time) {
        let mut visit = |time: &mut Time| *time = new(*time);
        for time in self.kept_from.iter_mut().chain([&mut self.start, &mut self.end]) {
            visit(time);
        }
        for window in &mut self.windows {
            visit_window(window, &mut visit);
        }
    }
}

fn visit_window(Window { start, end }: &mut Window, visit: &mut impl FnMut(&mut Time)) {
    visit(start);
    visit_optional(end, visit);
}

fn visit_optional(time: &mut Option<Time>, visit: &mut impl FnMut(&mut Time)) {
    if let Some(time) = time {
        visit(time);
    }
}

fn visit_process(process: &mut Process, visit: &mut impl FnMut(&mut Time)) {
    visit(&mut process.birth.time);
    for image in &mut process.images {
        visit(&mut image.time);
    }
    for failure in &mut process.failed_execs {
        visit(&mut failure.time);
    }
    for thread in &mut process.threads {
        visit(&mut thread.start);
        visit_optional(&mut thread.end, visit);
    }
    if let Some(end) = &mut process.end {
        visit(&mut end.time);
    }
    if let Some(attachment) = &mut process.attachment {
        visit_optional(&mut attachment.hooked_at, visit);
    }
    if let Some(cuda) = &mut process.cuda {
        visit_cuda(cuda, visit);
    }
    for held in &mut process.descriptors {
        visit_optional(&mut held.until, visit);
    }
    for deadlock in &mut process.deadlocks {
        visit_deadlock(deadlock, visit);
    }
}

fn visit_deadlock(Deadlock { found, ended, .. }: &mut Deadlock, visit: &mut impl FnMut(&mut Time)) {
    visit(found);
    visit_optional(ended, visit);
}

fn visit_change(change: &mut Change, visit: &mut impl FnMut(&mut Time)) {
    match change {
        Change::Born(birth) => visit(&mut birth.time),
        Change::Exec(image) => visit(&mut image.time),
        Change::ExecFailed(failure) => visit(&mut failure.time),
        Change::ThreadStarted { time, .. } | Change::ThreadEnded { time, .. } => visit(time),
        Change::Cuda(cuda) => visit_cuda(cuda, visit),
        Change::Attached(Attachment { hooked_at, .. }) => visit_optional(hooked_at, visit),
        Change::Ended(end) => visit(&mut end.time),
        Change::Descriptors { time, .. } => visit(time),
        Change::Deadlock(deadlock) => visit_deadlock(deadlock, visit),
        Change::InjectionFailed(_)
        | Change::Gil(_)
        | Change::Title(_)
        | Change::WorkerName(_)
        | Change::ThreadComm { .. }
        | Change::ThreadNamed { .. }
        | Change::ThreadPythonName { .. }
        | Change::CategoryNamed(_)
        | Change::Snapshot(_)
        | Change::Losses(_)
        | Change::HooksUnmatched(_)
        | Change::PythonFunctionsUnmatched(_)
        | Change::PythonArming(_)
        | Change::NeverStarted(_)
        | Change::ThreadTimes { .. }
        | Change::Sampling(_)
        | Change::CrashStack(_)
        | Change::SignalSource(_)
        | Change::PythonSampled
        | Change::PythonGap(_)
        | Change::Released(_) => {}
    }
}

fn visit_cuda(cuda: &mut Cuda, visit: &mut impl FnMut(&mut Time)) {
    for gap in &mut cuda.gaps {
        visit(&mut gap.time);
        if let GapCause::TailLost(end) = &mut gap.cause {
            visit(end);
        }
    }
}
