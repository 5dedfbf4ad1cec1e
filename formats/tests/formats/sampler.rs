//! Builds recordings from samples at chosen times, and reads them back as text.

use std::sync::Arc;

use forkline_formats::analysis::reports;
use forkline_formats::analysis::stats::{self, Query};
use forkline_formats::assemble::SampleEncoder;
use forkline_formats::export::folded::{self, Stacks};
use forkline_formats::model::{Frame, Language, Measure, Sample, Stack, Status, ThreadState};
use forkline_formats::{ProcessId, Recording, Selection, Time};

use crate::sqlite::Export;
use crate::support::Recorder;

pub const MS: Time = 1_000_000;

/// Frames between spaces, outermost first. `f:7` is Python's `f` at line 7 of a.py, where it begins at line 1.
pub fn stack(frames: &str) -> Stack {
    let frame = |name: &str| match name.split_once(':') {
        Some((function, line)) => Frame {
            language: Language::Python,
            file: "a.py".into(),
            first_line: 1,
            line: line.parse().unwrap(),
            ..Frame::native(function, "")
        },
        None if name.starts_with("sys_") || name == Frame::KERNEL => Frame::native(name, Frame::KERNEL),
        None if name == "?" => Frame::native(Frame::NOT_SAMPLED, ""),
        None => Frame::native(name, "lib.so"),
    };
    frames.split_whitespace().map(frame).map(Arc::new).collect()
}

/// The recording of one program, `app`, with pid 100. Times are in milliseconds.
pub struct Sampler {
    pub recorder: Recorder,
    pub encoder: SampleEncoder,
}

impl Sampler {
    pub fn new() -> Self {
        let mut recorder = Recorder::new();
        recorder.root(0, 100, "app").flush_notes(0);
        Self { recorder, encoder: SampleEncoder::new(ProcessId(0), 100, 0) }
    }

    pub fn add(&mut self, tid: u32, ms: u64, measure: Measure, stack: Stack) -> &mut Self {
        self.encoder.add(&Sample { tid, time: ms * MS, measure, stack, blocked: None });
        self
    }

    pub fn wall(&mut self, tid: u32, ms: u64, state: ThreadState, frames: &str) -> &mut Self {
        self.add(tid, ms, Measure::Wall(state), stack(frames))
    }

    pub fn cpu(&mut self, tid: u32, ms: u64, weight_ms: u64, frames: &str) -> &mut Self {
        self.add(tid, ms, Measure::Cpu(weight_ms * MS), stack(frames))
    }

    pub fn end(&mut self, tid: u32, ms: u64) -> &mut Self {
        self.add(tid, ms, Measure::End, Stack::new())
    }

    pub fn restate(&mut self, ms: u64) -> &mut Self {
        self.encoder.restate(ms * MS);
        self
    }

    pub fn flush(&mut self) -> &mut Self {
        for chunk in self.encoder.flush() {
            self.recorder.append(chunk);
        }
        self
    }

    pub fn exit(&mut self, ms: u64) -> &mut Recorder {
        self.flush().recorder.ended(0, ms * MS, Status::Exited(0)).finish(ms * MS)
    }
}

pub fn between(from_ms: u64, to_ms: u64) -> Selection {
    Selection { from: Some(from_ms * MS), to: Some(to_ms * MS), ..Selection::default() }
}

/// The headings and the rows, with whole milliseconds marked as such.
pub fn csv(recording: &Recording, report: &str, query: &Query) -> Vec<String> {
    let mut out = Vec::new();
    stats::write_csv(vec![reports::find(report).unwrap().run(recording, query).unwrap()], &mut out).unwrap();
    let field = |field: &str| field.strip_suffix("000000").map_or(field.to_owned(), |ms| format!("{ms}ms"));
    String::from_utf8(out).unwrap().lines().map(|line| Vec::from_iter(line.split(',').map(field)).join(",")).collect()
}

pub fn fold(recording: &Recording, stacks: Stacks) -> Vec<String> {
    let mut out = Vec::new();
    folded::write(recording, &Selection::default(), stacks, &mut out, &mut |_| {}).unwrap();
    String::from_utf8(out).unwrap().lines().map(str::to_owned).collect()
}

/// `tid|start|end|state|innermost function`, in milliseconds.
pub fn wall_samples(recording: &Recording) -> Vec<String> {
    Export::new(recording, &Selection::default()).rows(
        "SELECT globalTid & 0xffffff, start / 1000000, end / 1000000, state, function FROM FORKLINE_WALL_SAMPLES
         LEFT JOIN FORKLINE_STACKS s ON s.id = stackId LEFT JOIN FORKLINE_FRAMES f ON f.id = frameId ORDER BY 1, 2",
    )
}
