//! A stack as lines, innermost first. Each Python frame has a line, and the native frames between them share lines.

use forkline_formats::model::{Frame, Language, text};

use crate::sources::stacks::dump::model::{ProcessDump, ThreadDump};

const MAX_NAME_CHARS: usize = 100;
const INDENT: &str = "    ";
const SYSTEM_MODULES: [&str; 6] = ["[", "ld-", "libc.", "libc-", "libpthread", "libstdc++"];
const SEPARATOR: &str = " < ";

/// The user's own frames are marked.
pub fn lines(process: &ProcessDump, thread: &ThreadDump, width: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for run in thread.stack.chunk_by(|a, b| a.language == b.language).rev() {
        let frames = run.iter().rev();
        if run[0].language == Language::Python {
            let mark = |frame: &Frame| if process.own_files.contains(&frame.file) { '*' } else { ' ' };
            lines.extend(without_repeats(frames.map(|frame| format!("{} {}", mark(frame), name(frame)))));
        } else {
            let names = without_repeats(frames.map(|frame| name(frame)));
            lines.extend(wrap(names, width.saturating_sub(INDENT.len())).iter().map(|line| format!("{INDENT}{line}")));
        }
    }
    lines
}

/// The innermost frame that the user is likely to know.
pub fn own_frame<'a>(process: &ProcessDump, thread: &'a ThreadDump) -> Option<&'a Frame> {
    let frames = || thread.stack.iter().rev().map(|frame| &**frame);
    let is_system = |frame: &Frame| SYSTEM_MODULES.iter().any(|start| frame.module.starts_with(start));
    let own = frames().find(|frame| process.own_files.contains(&frame.file));
    let python = || frames().find(|frame| frame.language == Language::Python);
    own.or_else(python)
        .or_else(|| frames().find(|frame| !is_system(frame) && !is_unnamed(frame) && !frame.module.is_empty()))
}

/// A native function that has no name is shown by its module alone.
pub fn name(frame: &Frame) -> String {
    match frame.language {
        Language::Python => frame.name_with_line(),
        Language::Native if is_unnamed(frame) => format!("[{}]", frame.module.trim_matches(['[', ']'])),
        Language::Native => text::shorten(&frame.function, MAX_NAME_CHARS).into_owned(),
    }
}

fn is_unnamed(frame: &Frame) -> bool {
    frame.function.strip_prefix(&frame.module).is_some_and(|rest| rest.starts_with("+0x"))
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
