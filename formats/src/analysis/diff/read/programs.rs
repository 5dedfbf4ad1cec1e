//! Adds up the runs of each program, and of each program on each file.

use super::{Run, intervals};
use crate::analysis::diff::item::{Amount, Key, Kind};
use crate::analysis::diff::names;
use crate::file::Recording;
use crate::model::Process;

/// What a process costs the kernel to start and to end differs by about this much between runs.
const SPAWN_SLACK_NS: f64 = 0.3e6;

/// One run of one program.
struct Cost<'a> {
    name: &'a str,
    arguments: &'a [String],
    cpu_ns: Option<u64>,
    queued_ns: f64,
}

/// What each program that the process ran has cost.
fn costs(process: &Process) -> impl Iterator<Item = Cost<'_>> {
    let queued_ns = process.threads.iter().filter_map(|thread| Some(thread.times?.queued_ns as f64)).sum();
    let arguments = process.argv().get(1..).unwrap_or_default();
    std::iter::once(Cost { name: name(process), arguments, cpu_ns: process.snapshot.cpu_ns, queued_ns })
}

/// The program that the process's samples count towards.
pub(super) fn name(process: &Process) -> &str {
    process.name()
}

pub(super) fn read(recording: &Recording, process: &Process, run: &mut Run) {
    let slices = intervals::slices(process.birth.time, recording.end_of(process), recording.end());
    for Cost { name, arguments, cpu_ns, queued_ns } in costs(process) {
        let cpu = Amount::of_cpu(cpu_ns.unwrap_or(0) as f64);
        let amount = Amount { count: 1, queued: queued_ns, slack: SPAWN_SLACK_NS.min(cpu.time / 4.0), slices, ..cpu };
        run.add(Key::new(Kind::Program, name, ""), amount);
        run.add(Key::new(Kind::Command, file_of(arguments).unwrap_or_default(), name), amount);
        if cpu_ns.is_some() {
            *run.cpu.get_or_insert_default() += amount;
        }
    }
}

/// The name of the first file that the arguments seem to name, of those that are not temporary.
fn file_of(arguments: &[String]) -> Option<&str> {
    const MAX_NAME_BYTES: usize = 255;
    let has_extension = |name: &str| {
        let (stem, extension) = name.rsplit_once('.').unwrap_or_default();
        !stem.is_empty()
            && (1..=5).contains(&extension.len())
            && extension.starts_with(|c: char| c.is_ascii_alphabetic())
    };
    // These take a file that is beside the point.
    let is_side_file = |at: usize| {
        at > 0 && ["-MD", "-MMD", "-MF", "-MT", "-MQ", "-include", "-plugin"].contains(&&*arguments[at - 1])
    };
    let words = arguments
        .iter()
        .enumerate()
        .filter(|&(at, word)| !word.starts_with('-') && !word.contains([' ', '\n', '=']) && !is_side_file(at));
    let mut files = words.filter_map(|(_, word)| word.rsplit('/').next());
    files.find(|name| name.len() <= MAX_NAME_BYTES && has_extension(name) && !names::is_temporary(name))
}
