//! A stack as lines, innermost first. Each Python frame has a line, and the native frames between them share lines.
//! Frames that only start or dispatch others are left to the JSON.

use std::sync::Arc;

use forkline_formats::model::{CodeOrigin, Frame, Language, text};

use crate::sources::stacks::dump::model::ThreadDump;

const MAX_NAME_CHARS: usize = 100;
const INDENT: &str = "    ";
const SEPARATOR: &str = " < ";
const SYSTEM_MODULES: [&str; 6] = ["[", "ld-", "libc.", "libc-", "libpthread", "libstdc++"];
/// The parts of Python that start workers and modules.
const MACHINERY: [&str; 4] = ["multiprocessing/", "concurrent/", "threading.py", "<frozen "];
/// Of a run of such frames at the top of a stack, this many say what the thread is doing.
const TELLING_FRAMES: usize = 5;

/// The user's own frames are marked.
pub fn lines(stack: &[Arc<Frame>], width: usize) -> Vec<String> {
    let start = stack.iter().rposition(|frame| frame.function.starts_with("__libc_start_"));
    let frames = Vec::from_iter(stack[start.map_or(0, |at| at + 1)..].iter().rev().map(Arc::as_ref));
    let (mut lines, mut is_innermost) = (Vec::new(), true);
    for run in frames.chunk_by(|a, b| a.language == b.language) {
        if run[0].language == Language::Python {
            lines.extend(python_lines(run, std::mem::take(&mut is_innermost)));
        } else {
            let shown = run.iter().filter(|frame| !frame.function.to_ascii_lowercase().contains("_vectorcall"));
            let wrapped = wrap(without_repeats(shown.map(|frame| name(frame))), width.saturating_sub(INDENT.len()));
            lines.extend(wrapped.iter().map(|line| format!("{INDENT}{line}")));
        }
    }
    lines
}

fn python_lines(frames: &[&Frame], is_innermost: bool) -> Vec<String> {
    let is_machinery = |frame: &Frame| !is_own(frame) && MACHINERY.iter().any(|start| frame.file.starts_with(start));
    let line = |frame: &&Frame| format!("{} {}", if is_own(frame) { '*' } else { ' ' }, name(frame));
    let mut lines = Vec::new();
    for run in frames.chunk_by(|a, b| is_machinery(a) && is_machinery(b)) {
        let kept = if is_innermost && lines.is_empty() { TELLING_FRAMES } else { 1 };
        match run.split_at_checked(kept) {
            Some((first, [hidden @ .., last])) if hidden.len() > 1 => {
                lines.extend(first.iter().map(line));
                lines.extend([format!("  … {} more of the standard library's", hidden.len()), line(last)]);
            }
            _ => lines.extend(run.iter().map(line)),
        }
    }
    without_repeats(lines.into_iter())
}

/// The innermost frame that the user is likely to know.
pub fn own_frame(thread: &ThreadDump) -> Option<&Frame> {
    let frames = || thread.stack.iter().rev().map(Arc::as_ref);
    let is_system = |frame: &Frame| SYSTEM_MODULES.iter().any(|start| frame.module.starts_with(start));
    let own = frames().find(|frame| is_own(frame));
    let python = || frames().find(|frame| frame.language == Language::Python);
    own.or_else(python).or_else(|| frames().find(|frame| !is_system(frame) && !frame.is_unnamed()))
}

/// A native function that has no name is shown by its module alone.
pub fn name(frame: &Frame) -> String {
    match frame.language {
        Language::Python => frame.name_with_line(),
        Language::Native if frame.is_unnamed() => format!("[{}]", frame.module),
        Language::Native => text::shorten(&frame.function, MAX_NAME_CHARS).into_owned(),
    }
}

/// Code from a string most often only starts a library's worker.
fn is_own(frame: &Frame) -> bool {
    frame.language == Language::Python && frame.origin == CodeOrigin::Own && frame.file != "<string>"
}

fn without_repeats(names: impl Iterator<Item = String>) -> Vec<String> {
    let once = |same: &[String]| match same {
        [name, _, ..] if !name.starts_with('[') => format!("{name}, {} times", same.len()),
        _ => same[0].clone(),
    };
    Vec::from_iter(names).chunk_by(|a, b| a == b).map(once).collect()
}

fn wrap(names: Vec<String>, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for name in names {
        match lines.last_mut() {
            Some(line) if line.len() + SEPARATOR.len() + name.len() <= width => line.extend([SEPARATOR, &name]),
            Some(_) => lines.push(format!("< {name}")),
            None => lines.push(name),
        }
    }
    lines
}
