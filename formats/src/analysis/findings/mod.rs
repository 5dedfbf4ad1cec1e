//! Why a process's events are missing, from the evidence in a recording. docs/missing-events.md describes each code.

mod calls;
mod capture;
mod clocks;
mod code;
mod cuda;
mod daemon_clients;
pub(super) mod failed_execs;
mod finding;
pub(super) mod killed;
mod losses;
mod programs;
mod python;
mod sampling;
mod tracing;

use std::collections::BTreeSet;

pub use self::code::Code;
pub use self::finding::Finding;
use self::finding::Findings;
use crate::file::{Progress, Recording};
use crate::model::{LossCounters, Origin, Process, Scope, Session};

/// The findings on one process of `recording`, the gravest first.
pub fn findings_in(recording: &Recording, process: &Process) -> Vec<Finding> {
    find(recording.session_of(process), recording.progress_of(process), process)
}

/// The findings on a process whose recording is known to be finished, the gravest first.
pub fn findings(session: &Session, process: &Process) -> Vec<Finding> {
    find(session, Progress::Finished, process)
}

fn find(session: &Session, progress: Progress, process: &Process) -> Vec<Finding> {
    let mut found = Findings::default();
    capture::check_capture(&mut found, session, process);
    // After an attach, a pop may well end a range that was pushed before it.
    let stray_pops = if session.scope == Scope::Attach { 0 } else { process.losses.stray_pops };
    losses::check_losses(&mut found, &LossCounters { stray_pops, ..process.losses }, process.end);
    clocks::check_clocks(&mut found, &process.losses);
    tracing::check_tracing(&mut found, session, process);
    for (index, image) in process.images.iter().enumerate().filter(|(_, image)| !image.inherited) {
        let previous = process.images[..index].last().map_or("its parent", |image| image.program.name());
        programs::check_exec(
            &mut found,
            previous,
            &image.program,
            index == 0 && process.birth.origin == Origin::Attached,
        );
    }
    if let Some(program) = process.program() {
        programs::check_last_program(&mut found, session, process, program);
    }
    failed_execs::check_failed_execs(&mut found, process);
    if let Some(cuda) = &process.cuda {
        cuda::check_cuda(&mut found, cuda, process.end.is_some());
    }
    calls::check_calls(&mut found, process);
    python::check_python_calls(&mut found, session, process);
    if let Some(gap) = &process.python_gap {
        python::check_python(&mut found, gap);
    }
    if let Some(totals) = &process.sampling {
        sampling::check_sampling(&mut found, totals);
    }
    tracing::check_end(&mut found, session, progress, process);
    let mut seen = BTreeSet::new();
    found.0.retain(|finding| seen.insert((finding.code, finding.message.clone())));
    found.0.sort_by_key(|finding| finding.code);
    found.0
}
