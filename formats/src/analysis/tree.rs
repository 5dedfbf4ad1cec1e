//! Who started what, as an indented tree.

use std::io::{self, BufWriter, Write};

use crate::file::Recording;
use crate::model::{Process, Tree, text};

/// Deeper processes state their depth instead, which keeps the output linear in their number.
const MAX_INDENT: usize = 24;
const HEADINGS: [&str; 7] = ["HOST", "PID", "START", "DURATION", "EVENTS", "LOST", "STATUS"];
const HOST: usize = 0;
const LOST: usize = 5;
const STATUS: usize = 6;

/// Writes a line for each process. Lines are cut to `max_width` characters, if that is given. `out` needs no buffering.
pub fn write(recording: &Recording, out: impl Write, max_width: Option<usize>) -> io::Result<()> {
    let tree = recording.tree();
    let mut widths = HEADINGS.map(str::len);
    for process in tree.iter() {
        for (width, cell) in widths.iter_mut().zip(cells(recording, process)) {
            *width = cell.chars().count().max(*width);
        }
    }
    let shows_lost = tree.iter().any(|process| process.losses.lost() > 0 || process.losses.has_uncounted_loss());
    let mut out = BufWriter::new(out);
    let mut write_line = |cells: [String; 7], command: &str| {
        let mut line = String::new();
        for (column, (cell, width)) in cells.iter().zip(widths).enumerate() {
            match column {
                LOST if !shows_lost => {}
                HOST if recording.hosts().len() == 1 => {}
                HOST | STATUS => line += &format!("{cell:<width$}  "),
                _ => line += &format!("{cell:>width$}  "),
            }
        }
        line += command;
        writeln!(out, "{}", text::shorten(&line, max_width.unwrap_or(usize::MAX)))
    };
    write_line(HEADINGS.map(str::to_owned), "COMMAND")?;
    depth_first(tree, |process, has_later_sibling| {
        write_line(
            cells(recording, process),
            &(branches(has_later_sibling) + &text::printable(&command(recording, process))),
        )
    })?;
    out.flush()
}

/// Calls `visit` with each process, and for each level below its root whether a later sibling follows at that level.
fn depth_first(tree: &Tree, mut visit: impl FnMut(&Process, &[bool]) -> io::Result<()>) -> io::Result<()> {
    let children = tree.children();
    let children_of = |parent| children.get(&parent).map_or(&[][..], Vec::as_slice).iter();
    let mut levels = vec![children_of(None)];
    let mut has_later_sibling = Vec::new();
    while let Some(siblings) = levels.last_mut() {
        let Some(process) = siblings.next() else {
            levels.pop();
            continue;
        };
        let is_followed = siblings.len() > 0;
        has_later_sibling.truncate(levels.len() - 1);
        has_later_sibling.push(is_followed);
        visit(process, &has_later_sibling[1..])?;
        levels.push(children_of(Some(process.id)));
    }
    Ok(())
}

fn branches(has_later_sibling: &[bool]) -> String {
    let Some((&is_followed, ancestors)) = has_later_sibling.split_last() else { return String::new() };
    let trunks = ancestors.iter().take(MAX_INDENT - 1).map(|&goes_on| if goes_on { "│  " } else { "   " });
    let drawn: String = trunks.chain([if is_followed { "├─ " } else { "└─ " }]).collect();
    match has_later_sibling.len() {
        ..=MAX_INDENT => drawn,
        depth => format!("{drawn}(depth {depth}) "),
    }
}

fn cells(recording: &Recording, process: &Process) -> [String; 7] {
    let lost = match (process.losses.lost(), process.losses.has_uncounted_loss()) {
        (0, false) => String::new(),
        (0, true) => "some".to_owned(),
        (lost, false) => text::grouped(lost),
        (lost, true) => format!("{}+", text::grouped(lost)),
    };
    [
        text::printable(recording.host_of(process)).into_owned(),
        process.pid().to_string(),
        text::duration(process.birth.time),
        text::duration(recording.end_of(process) - process.birth.time),
        text::grouped(process.events),
        lost,
        process.outcome(),
    ]
}

/// `sh → env → python app.py`
fn command(recording: &Recording, process: &Process) -> String {
    let mut chain: Vec<_> = process.execs().map(|image| image.program.name()).collect();
    let label = recording.label_without_host(process);
    chain.pop();
    chain.push(&label);
    chain.join(" → ")
}
