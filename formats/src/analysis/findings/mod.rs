//! Why a process's events are missing, from the evidence in a recording. docs/missing-events.md has an entry for each.

mod calls;
mod capture;
mod clocks;
mod code;
mod cuda;
mod losses;
mod programs;
mod python;
mod tracing;

use std::collections::BTreeSet;

use serde::Serialize;

pub use self::code::Code;
use crate::capture::Scope;
use crate::process::{Origin, Tally};
use crate::{Process, Progress, Recording, Session};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub code: Code,
    /// What is missing, the evidence, and what to do.
    pub message: String,
    /// Whether it is worth a user's attention unasked. A shell with no annotations is not.
    #[serde(skip)]
    pub matters: bool,
}

impl Finding {
    /// The first sentence, without its full stop.
    pub fn headline(&self) -> &str {
        self.message.split(". ").next().unwrap_or_default().trim_end_matches('.')
    }

    /// The rest, which many processes have in common.
    pub fn advice(&self) -> &str {
        self.message.split_once(". ").map_or("", |(_, rest)| rest)
    }
}

/// The gravest first.
pub fn findings_in(recording: &Recording, process: &Process) -> Vec<Finding> {
    find(recording.session_of(process), recording.progress_of(process), process)
}

/// The same for a recording that is known to be finished.
pub fn findings(session: &Session, process: &Process) -> Vec<Finding> {
    find(session, Progress::Finished, process)
}

fn find(session: &Session, progress: Progress, process: &Process) -> Vec<Finding> {
    let mut found = Findings::default();
    found.about_capture(session, process);
    // After an attach, a pop may well end a range that was pushed before it.
    let stray_pops = if session.scope == Scope::Attach { 0 } else { process.tally.stray_pops };
    found.about_losses(&Tally { stray_pops, ..process.tally }, process.end);
    found.about_clocks(&process.tally);
    found.about_tracing(session, process);
    for (index, image) in process.images.iter().enumerate().filter(|(_, image)| !image.inherited) {
        let previous = process.images[..index].last().map_or("its parent", |image| image.program.name());
        found.about_exec(previous, &image.program, index == 0 && process.birth.origin == Origin::Attached);
    }
    if let Some(program) = process.program() {
        found.about_last_program(session, process, program);
    }
    process.cuda.iter().for_each(|cuda| found.about_cuda(cuda, process.end.is_some()));
    found.about_calls(process);
    process.python_gap.iter().for_each(|gap| found.about_python(gap));
    found.about_end(session, progress, process);
    let mut seen = BTreeSet::new();
    found.0.retain(|finding| seen.insert((finding.code, finding.message.clone())));
    found.0.sort_by_key(|finding| finding.code);
    found.0
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn add(&mut self, code: Code, matters: bool, message: impl Into<String>) {
        self.0.push(Finding { code, message: message.into(), matters });
    }
}
