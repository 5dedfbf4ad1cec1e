//! Folded stacks, which flame graph tools read: a line for each stack, with its time in microseconds.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};

use super::error::Error;
use crate::analysis::Selection;
use crate::analysis::call_tree::{Builder, Forest};
use crate::file::Recording;
use crate::model::{Kind, text};

/// The innermost frame of a sampled thread that was not running.
const WAITING: &str = ";[waiting]";

/// Writes each process's sampled stacks, or its push/pop ranges if it has none. A host's processes of one program are
/// added up.
pub fn write(
    recording: &Recording,
    selection: &Selection,
    out: impl Write,
    progress: &mut dyn FnMut(u64),
) -> Result<(), Error> {
    let mut programs: BTreeMap<_, Forest> = BTreeMap::new();
    for process in selection.processes(recording) {
        let kind = process.sampled_frame_kind().unwrap_or(Kind::PushPop);
        let mut builder = Builder::new(kind, selection.window());
        recording.read_window(process, selection.window(), |batch| {
            builder.add(batch);
            progress(batch.counted_events());
            io::Result::Ok(())
        })?;
        programs.entry((recording.shown_host(process), process.name())).or_default().merge(builder.finish());
    }
    if programs.values().all(|forest| forest.roots.is_empty()) {
        return Err(Error::NoStacks);
    }
    let mut out = BufWriter::new(out);
    for (&(host, program), forest) in &programs {
        let roots = Vec::from_iter(host.into_iter().chain([program]).map(frame));
        // A line that starts with `#` is a comment.
        write_forest(forest, &mut roots.join(";").replace('#', r"\x23"), &mut out)?;
    }
    Ok(out.flush()?)
}

fn write_forest(forest: &Forest, path: &mut String, out: &mut impl Write) -> io::Result<()> {
    let parent_len = path.len();
    for (name, node) in &forest.roots {
        path.extend([";", &frame(name)]);
        for (leaf, ns) in [("", node.running_ns), (WAITING, node.waiting_ns)] {
            let microseconds = ns.saturating_add(500) / 1000;
            if microseconds > 0 {
                writeln!(out, "{path}{leaf} {microseconds}")?;
            }
        }
        write_forest(&node.children, path, out)?;
        path.truncate(parent_len);
    }
    Ok(())
}

fn frame(name: &str) -> String {
    let name = text::printable(name).trim().replace(';', r"\x3b");
    match name.rsplit_once(char::is_whitespace) {
        // Two numbers at the end of a line would be read as the counts of a differential graph.
        Some((words, last)) if last.chars().all(|c| c.is_ascii_digit() || c == '.') => format!("{words}_{last}"),
        _ if name.is_empty() => "(unnamed)".to_owned(),
        _ => name,
    }
}
