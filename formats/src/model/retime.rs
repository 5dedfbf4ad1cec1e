//! Moves notes to another time axis. Durations stay as they are.

use crate::capture::{Attachment, Window};
use crate::cuda::{Cause, Cuda};
use crate::{Change, Note, Part, Process, Time};

impl Note {
    /// A session's anchors are left to the caller.
    pub fn retime(&mut self, new: &impl Fn(Time) -> Time) {
        let mut visit = |time: &mut Time| *time = new(*time);
        match self {
            Self::Session(_) => {}
            Self::Restated(process) => of_process(process, &mut visit),
            Self::Process(_, change) => of_change(change, &mut visit),
            Self::Window(window) | Self::PartWindow(_, window) => of_window(window, &mut visit),
            Self::Part(part) => part.retime(new),
            Self::Finished(time) => visit(time),
        }
    }
}

impl Part {
    pub(crate) fn retime(&mut self, new: &impl Fn(Time) -> Time) {
        let mut visit = |time: &mut Time| *time = new(*time);
        self.kept_from.iter_mut().chain([&mut self.start, &mut self.end]).for_each(&mut visit);
        self.windows.iter_mut().for_each(|window| of_window(window, &mut visit));
    }
}

fn of_window(Window { start, end }: &mut Window, visit: &mut impl FnMut(&mut Time)) {
    end.iter_mut().chain([start]).for_each(visit);
}

fn of_process(process: &mut Process, visit: &mut impl FnMut(&mut Time)) {
    visit(&mut process.birth.time);
    process.images.iter_mut().for_each(|image| visit(&mut image.time));
    process.threads.iter_mut().flat_map(|it| it.end.iter_mut().chain([&mut it.start])).for_each(&mut *visit);
    process.end.iter_mut().for_each(|end| visit(&mut end.time));
    process.attachment.iter_mut().flat_map(|it| &mut it.hooked_at).for_each(&mut *visit);
    process.cuda.iter_mut().for_each(|cuda| of_cuda(cuda, visit));
}

fn of_change(change: &mut Change, visit: &mut impl FnMut(&mut Time)) {
    match change {
        Change::Born(birth) => visit(&mut birth.time),
        Change::Exec(image) => visit(&mut image.time),
        Change::ThreadStarted { time, .. } | Change::ThreadEnded { time, .. } => visit(time),
        Change::Cuda(cuda) => of_cuda(cuda, visit),
        Change::Attached(Attachment { hooked_at, .. }) => hooked_at.iter_mut().for_each(visit),
        Change::Ended(end) => visit(&mut end.time),
        Change::InjectionFailed(_)
        | Change::Title(_)
        | Change::ThreadComm { .. }
        | Change::ThreadNamed { .. }
        | Change::ThreadPythonName { .. }
        | Change::CategoryNamed(_)
        | Change::Checkup(_)
        | Change::Tally(_)
        | Change::HooksUnmatched(_)
        | Change::NeverStarted(_)
        | Change::PythonSampled
        | Change::PythonGap(_)
        | Change::Released(_) => {}
    }
}

fn of_cuda(cuda: &mut Cuda, visit: &mut impl FnMut(&mut Time)) {
    for gap in &mut cuda.gaps {
        visit(&mut gap.time);
        if let Cause::TailLost(end) = &mut gap.cause {
            visit(end);
        }
    }
}
