//! Adds up the runs of each program, and of each program on each file.

use super::{Run, intervals};
use crate::analysis::diff::item::{Amount, Key, Kind};
use crate::analysis::diff::names;
use crate::file::Recording;
use crate::model::Process;

/// What a process costs the kernel to start and to end differs by about this much between runs.
const SPAWN_SLACK_NS: f64 = 0.3e6;
const MAX_NAME_BYTES: usize = 255;

pub(super) fn read(recording: &Recording, process: &Process, run: &mut Run) {
    for program_run in recording.runs_of(process) {
        let (name, cpu_ns) = (program_run.name, program_run.cpu_ns);
        let queued_ns = program_run.queued_ns(process) as f64;
        let slices = intervals::slices(program_run.start, program_run.end, recording.end());
        let input =
            program_run.image.program.input().filter(|it| it.len() <= MAX_NAME_BYTES && !names::is_temporary(it));
        let cpu = Amount::of_cpu(cpu_ns.unwrap_or(0) as f64);
        let amount = Amount { count: 1, queued: queued_ns, slack: SPAWN_SLACK_NS.min(cpu.time / 4.0), slices, ..cpu };
        run.add(Key::new(Kind::Program, name, ""), amount);
        run.add(Key::new(Kind::Command, input.unwrap_or_default(), name), amount);
        if cpu_ns.is_some() {
            *run.cpu.get_or_insert_default() += amount;
        }
    }
}
