//! The tree for people.

use std::io::{self, BufWriter, Write};

use rustc_hash::FxHashMap;

use super::Options;
use super::filter::{Kept, Subtree, has_failed};
use super::highlights::Highlights;
use super::outline::{self, Line};
use crate::analysis::findings::failed_execs;
use crate::file::Recording;
use crate::model::{Process, Program, text};

/// With no option, the tree has lines for this many processes or groups of them.
const MAX_ENTRIES: usize = 36;
/// A tree of more processes than this is not taken in at a glance, so it says first what matters.
const FEW_PROCESSES: usize = 12;
/// Deeper processes state their depth instead, which keeps the output linear in their number.
const MAX_INDENT: usize = 24;
/// The room that a terminal's lines keep for a label, at the cost of the indent.
const LABEL_CHARS: usize = 24;
const MAX_FAILED_EXECS: usize = 3;
const MAX_REST_NAMES: usize = 3;
const FOOTER: &str = "--full lists every process. --failed, --min-duration and --depth choose some.";
const FAILURE_MARK: &str = "✗ ";

const HEADINGS: [&str; 7] = ["HOST", "PID", "START", "DURATION", "EVENTS", "LOST", "STATUS"];
const HOST: usize = 0;
const DURATION: usize = 3;
const EVENTS: usize = 4;
const LOST: usize = 5;
const STATUS: usize = 6;
type Cells = [String; HEADINGS.len()];

/// Lines are made to fit `max_width` characters, if that is given, unless they are to be full. `out` needs no
/// buffering.
pub fn write(recording: &Recording, options: &Options, out: impl Write, max_width: Option<usize>) -> io::Result<()> {
    let (kept, mut out) = (Kept::new(recording, options), BufWriter::new(out));
    let width = max_width.filter(|_| !options.is_full).unwrap_or(usize::MAX);
    if kept.len() == 0 && !recording.tree().is_empty() {
        let what = if options.failed_only { "failed" } else { "lived" };
        let how_long = options.min_duration_ns.map(|ns| format!(" for {} or more", text::duration(ns)));
        let how_long = how_long.map(|words| if options.failed_only { format!(" after living{words}") } else { words });
        return writeln!(out, "No process {what}{}.", how_long.unwrap_or_default());
    }
    let has_summary = !options.is_full && recording.tree().len() > FEW_PROCESSES;
    let highlights = if has_summary { Highlights::find(&kept, !options.failed_only)? } else { Highlights::default() };
    let is_filtered = options.failed_only || options.min_duration_ns.is_some() || options.depth.is_some();
    let lines = match options.is_full {
        true => outline::full(&kept),
        false => outline::folded(&kept, &highlights.pinned, if is_filtered { usize::MAX } else { MAX_ENTRIES }),
    };
    if has_summary {
        let total = format!(
            "{} in {}",
            text::counted(recording.tree().len() as u64, "process"),
            text::duration(recording.end())
        );
        let wrapping = textwrap::Options::new(width).subsequent_indent("         ");
        for line in [&total].into_iter().chain(&highlights.lines) {
            writeln!(out, "{}", textwrap::fill(&text::printable(line), &wrapping))?;
        }
        writeln!(out)?;
    }
    Table::new(&kept, &lines, width).write(&lines, options.is_full, &mut out)?;
    if lines.iter().any(|line| line.entry.len() > 1 || !line.left_out.is_empty()) {
        writeln!(out, "\n{}", textwrap::fill(FOOTER, width))?;
    }
    out.flush()
}

struct Table<'a> {
    kept: &'a Kept<'a>,
    /// The columns that are shown, each with its width.
    columns: Vec<(usize, usize)>,
    width: usize,
}

impl<'a> Table<'a> {
    fn new(kept: &'a Kept<'a>, lines: &[Line], width: usize) -> Self {
        let (mut widths, mut is_used) = (HEADINGS.map(str::len), [false; HEADINGS.len()]);
        for line in lines {
            for (column, cell) in cells(kept, line).iter().enumerate() {
                widths[column] = cell.chars().count().max(widths[column]);
                is_used[column] |= !cell.is_empty();
            }
        }
        let is_shown = |&(column, _): &(usize, usize)| match column {
            HOST => kept.recording.hosts().len() > 1,
            // A narrow terminal needs the room for labels.
            EVENTS => width >= 100 || is_used[LOST],
            LOST => is_used[LOST],
            _ => true,
        };
        Self { kept, columns: widths.into_iter().enumerate().filter(is_shown).collect(), width }
    }

    fn write(&self, lines: &[Line], is_full: bool, out: &mut impl Write) -> io::Result<()> {
        let room = self.width.saturating_sub(self.columns.iter().map(|(_, width)| width + 2).sum());
        let deepest = lines.iter().map(|line| line.depth).max().unwrap_or(0);
        let indent = Indent::fitting(deepest, room.saturating_sub(LABEL_CHARS));
        self.write_line(out, &HEADINGS.map(str::to_owned), "COMMAND")?;
        let mut is_followed = Vec::new();
        for line in lines {
            is_followed.truncate(line.depth);
            is_followed.push(line.is_followed);
            let branch = indent.branch(&is_followed[1..]);
            let (words, note) = words(self.kept, line, is_full);
            let words = text::printable(&words);
            let words =
                text::shorten_label(&words, room.saturating_sub(branch.chars().count() + note.chars().count()).max(1));
            self.write_line(out, &cells(self.kept, line), &format!("{branch}{words}{note}"))?;
            let lead = indent.trunks(&is_followed[1..]) + "  ";
            let wrapping = textwrap::Options::new(room.max(LABEL_CHARS + lead.len()))
                .initial_indent(&lead)
                .subsequent_indent(&lead);
            for note in line.entry.first().map(|first| failed_exec_notes(first, is_full)).unwrap_or_default() {
                for part in textwrap::wrap(&text::printable(&note), &wrapping) {
                    self.write_line(out, &Cells::default(), &part)?;
                }
            }
        }
        Ok(())
    }

    fn write_line(&self, out: &mut impl Write, cells: &Cells, command: &str) -> io::Result<()> {
        let mut line = String::new();
        for &(column, width) in &self.columns {
            let cell = &cells[column];
            line += &if matches!(column, HOST | STATUS) {
                format!("{cell:<width$}  ")
            } else {
                format!("{cell:>width$}  ")
            };
        }
        writeln!(out, "{}", text::shorten(&(line + command), self.width))
    }
}

/// How the branches are drawn.
struct Indent {
    /// The width of a level.
    step: usize,
    max_levels: usize,
}

impl Indent {
    fn fitting(deepest: usize, room: usize) -> Self {
        let step = (room / deepest.clamp(1, MAX_INDENT)).clamp(1, 3);
        Self { step, max_levels: (room / step).clamp(4, MAX_INDENT) }
    }

    /// `is_followed` says for each level below the root whether a sibling follows at that level.
    fn trunks(&self, is_followed: &[bool]) -> String {
        let trunk = |&goes_on: &bool| if goes_on { "│  " } else { "   " }.chars().take(self.step);
        is_followed.iter().take(self.max_levels).flat_map(trunk).collect()
    }

    fn branch(&self, is_followed: &[bool]) -> String {
        let Some((&goes_on, above)) = is_followed.split_last() else { return String::new() };
        let corner = if goes_on { "├" } else { "└" };
        let drawn = self.trunks(&above[..above.len().min(self.max_levels - 1)])
            + corner
            + if self.step == 3 { "─ " } else { " " };
        if is_followed.len() <= self.max_levels { drawn } else { format!("{drawn}(depth {}) ", is_followed.len()) }
    }
}

/// Those of several processes are the first start, and sums.
fn cells(kept: &Kept, Line { entry, left_out, .. }: &Line) -> Cells {
    let processes = if entry.is_empty() { left_out } else { entry };
    let sum = |of: &dyn Fn(&Process) -> u64| processes.iter().map(|process| of(process)).fold(0, u64::saturating_add);
    let duration = text::duration(sum(&|process| kept.life_ns(process)));
    if entry.is_empty() {
        let mut cells = Cells::default();
        cells[DURATION] = duration;
        return cells;
    }
    let lost = match (sum(&|process| process.losses.lost()), entry.iter().any(|it| it.losses.has_uncounted_loss())) {
        (0, false) => String::new(),
        (0, true) => "some".to_owned(),
        (lost, false) => text::grouped(lost),
        (lost, true) => format!("{}+", text::grouped(lost)),
    };
    [
        text::printable(kept.recording.host_of(entry[0])).into_owned(),
        if entry.len() == 1 { entry[0].pid().to_string() } else { String::new() },
        text::duration(entry.iter().map(|process| process.birth.time).min().unwrap_or(0)),
        duration,
        text::grouped(sum(&|process| process.events)),
        lost,
        entry[0].outcome(),
    ]
}

/// What the line is about, and a note on what is left out under it.
fn words(kept: &Kept, Line { entry, left_out, .. }: &Line, is_full: bool) -> (String, String) {
    let Subtree { processes, failures, .. } =
        left_out.iter().map(|it| kept.subtree(it)).fold(Subtree::default(), Subtree::with);
    let failed = if failures > 0 { format!(", {} failed", text::grouped(failures)) } else { String::new() };
    let count = text::grouped(processes);
    let Some(first) = entry.first() else {
        return (format!("… {count} more{failed}: {}", main_programs(kept, left_out)), String::new());
    };
    let mark = if has_failed(kept.recording, first) { FAILURE_MARK } else { "" };
    let what = if is_full && first.execs().next().is_some() {
        whole_commands(kept.recording, first)
    } else {
        label(kept.recording, entry)
    };
    (format!("{mark}{what}"), if processes > 0 { format!(" [+{count} below{failed}]") } else { String::new() })
}

fn label(recording: &Recording, entry: &[&Process]) -> String {
    let first = entry[0];
    let count = if entry.len() > 1 { format!("{} × ", text::grouped(entry.len() as u64)) } else { String::new() };
    let is_copy = |process: &&Process| {
        let Some(parent) = recording.tree().parent(process) else { return false };
        let has_own_name =
            process.worker_name.is_some() || process.title != parent.title || process.rank() != parent.rank();
        !has_own_name
            && process.execs().next().is_none()
            && process.program().map(Program::name) == Some(process.name())
    };
    if entry.iter().all(is_copy) {
        return format!("{count}fork of {}", first.name());
    }
    let labels = entry.iter().map(|process| recording.label_with_execs(process));
    count + &text::common_start(labels).unwrap_or_else(|| format!("{} …", first.name()))
}

/// `[rank 1] sh -c 'exec python app.py' → python app.py (ForkPoolWorker-1)`
fn whole_commands(recording: &Recording, process: &Process) -> String {
    let mut commands = Vec::from_iter(process.execs().map(|image| image.program.command_line()));
    if let (Some(last), Some(given)) = (commands.last_mut(), process.title.as_ref().or(process.worker_name.as_ref())) {
        *last += &format!(" ({given})");
    }
    recording.rank_of(process).map(|rank| format!("[rank {rank}] ")).unwrap_or_default() + &commands.join(" → ")
}

/// The programs that took longest, as in `sed, rm, cat, …`.
fn main_programs(kept: &Kept, rest: &[&Process]) -> String {
    let mut times = FxHashMap::<&str, u64>::default();
    for process in rest {
        let ns = times.entry(process.name()).or_default();
        *ns = ns.saturating_add(kept.life_ns(process));
    }
    let mut names = Vec::from_iter(times);
    names.sort_by_key(|&(name, ns)| (std::cmp::Reverse(ns), name));
    let listed = Vec::from_iter(names.iter().take(MAX_REST_NAMES).map(|&(name, _)| name)).join(", ");
    listed + if names.len() > MAX_REST_NAMES { ", …" } else { "" }
}

fn failed_exec_notes(process: &Process, is_full: bool) -> Vec<String> {
    let failures = process.failed_execs.iter().take(if is_full { usize::MAX } else { MAX_FAILED_EXECS });
    let mut notes = Vec::from_iter(failures.map(failed_execs::describe_with_count));
    let omitted = process.failed_execs.last().map_or(0, |last| last.omitted);
    let more = omitted.saturating_add((process.failed_execs.len() - notes.len()) as u64);
    notes.extend((more > 0).then(|| format!("and {} failed", text::counted(more, "other exec"))));
    notes
}
