//! What `stats` prints by default: the answer, and then the top of the most telling reports, in two screens.

use std::io::{self, BufWriter, Write};

use super::stats::{self, Query, Table};
use super::{reports, why};
use crate::file::Recording;
use crate::model::Process;

const LINES: usize = 48;
/// The width of its tables in a pipe.
const PIPE_WIDTH: usize = 140;
const MAX_TABLES: usize = 6;
const MIN_ROWS: usize = 3;
const MAX_ROWS: usize = 10;
/// A title, headings and an empty line.
const LINES_PER_TABLE: usize = 3;
const FOOTER_LINES: usize = 3;
const MAX_ANSWERS: usize = 2;

/// The reports that may be shown, the most telling first. What the user asked to have recorded leads.
const ORDER: [&str; 16] = [
    "python_call_sum",
    "nvtx_sum",
    "nvtx_stragglers",
    "gpu_idle_sum",
    "cuda_gpu_kern_sum",
    "gpu_usage_sum",
    "call_sum",
    "opengl_frame_sum",
    "event_loop_sum",
    "await_sum",
    "python_sum",
    "process_sum",
    "parallelism",
    "cpu_sum",
    "memory_sum",
    "cuda_api_sum",
];

/// Lines are made to fit `max_width`, if that is given.
pub fn write(recording: &Recording, query: &Query, out: impl Write, max_width: Option<usize>) -> io::Result<()> {
    let (mut out, width) = (BufWriter::new(out), max_width.unwrap_or(PIPE_WIDTH));
    let answers = why::answers(recording, &query.selection)?;
    let lines = answers.iter().take(MAX_ANSWERS).flat_map(why::headlines);
    let answer = String::from_iter(lines.map(|line| why::wrapped(&line, max_width.unwrap_or(usize::MAX)) + "\n"));
    out.write_all(answer.as_bytes())?;
    let tables = reports::all_with_data(recording, query)?;
    let mut shown = Vec::from_iter(ORDER.iter().filter_map(|&name| tables.iter().find(|it| it.report.name == name)));
    if !has_much_python(recording, query) {
        shown.sort_by_key(|table| table.report.name == "python_sum");
    }
    shown.truncate(MAX_TABLES);
    let room = LINES.saturating_sub(answer.lines().count() + FOOTER_LINES + LINES_PER_TABLE * shown.len());
    let lines_with = |rows: usize| shown.iter().map(|table| stats::top_rows(table, rows).len()).sum::<usize>();
    let rows = (MIN_ROWS..=MAX_ROWS).rfind(|&rows| lines_with(rows) <= room).unwrap_or(MIN_ROWS);
    for table in &shown {
        writeln!(out)?;
        stats::write_brief(table, rows, &mut out, width)?;
    }
    let is_other = |table: &&Table| shown.iter().all(|it| it.report.name != table.report.name);
    let others = Vec::from_iter(tables.iter().filter(is_other).map(|table| table.report.name));
    let also = if others.is_empty() { String::new() } else { format!(" Also here: {}.", others.join(", ")) };
    writeln!(out, "\n{}", textwrap::fill(&format!("-r REPORT shows more of one, and --all everything.{also}"), width))?;
    out.flush()
}

/// Whether Python has a quarter of the CPU time. If not, it only runs a few steps of a build or a script.
fn has_much_python(recording: &Recording, query: &Query) -> bool {
    let cpu_ns = |process: &Process| process.snapshot.cpu_ns.unwrap_or(0) as f64;
    let processes = || query.selection.processes(recording);
    4.0 * processes().filter(|it| it.has_python_samples).map(cpu_ns).sum::<f64>() >= processes().map(cpu_ns).sum()
}
