//! A diff for a terminal, a spreadsheet or a script.

use std::io::{self, BufWriter, Write};

use serde_json::Value as Json;

use super::Diff;
use super::change::{Change, Verdict};
use super::item::Kind;
use crate::analysis::kernel_name;
use crate::analysis::stats::{Cell, csv_field};
use crate::model::text;

/// Output for people has this many changes, and this many of the differences that are none.
const TOP_CHANGES: usize = 10;
const TOP_NOISE: usize = 3;
const MIN_NAME_CHARS: usize = 30;
const MAX_NAME_CHARS: usize = 120;
const LISTED: usize = 4;

const HEADINGS: [&str; 15] = [
    "Kind",
    "Name",
    "Verdict",
    "Before (ns)",
    "After (ns)",
    "Change (ns)",
    "Change (%)",
    "Net Change (%)",
    "Noise (ns)",
    "Before Count",
    "After Count",
    "Before Queued (ns)",
    "After Queued (ns)",
    "Mostly In",
    "Former Name",
];

/// Writes the answer and the largest changes for people, in lines of at most `max_width` if that is given.
pub fn write_columns(diff: &Diff, out: impl Write, max_width: Option<usize>) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    let wrap = |words: &str| textwrap::fill(&text::printable(words), max_width.unwrap_or(usize::MAX));
    writeln!(out, "{}\n", wrap(&headline(diff)))?;
    let changed = diff.changes.partition_point(|change| change.verdict.is_change());
    let is_notable = |it: &&Change| it.verdict != Verdict::Indirect && it.difference().abs() > it.noise / 10.0;
    let others = diff.changes[changed..].iter().filter(is_notable);
    let shown = Vec::from_iter(diff.changes[..changed.min(TOP_CHANGES)].iter().chain(others.take(TOP_NOISE)));
    write_table(&[&shown, &Vec::from_iter(&diff.totals)], &mut out, max_width)?;
    if diff.changes.len() > shown.len() {
        let rest = text::counted((diff.changes.len() - shown.len()) as u64, "more row");
        let beyond_noise = match changed.saturating_sub(TOP_CHANGES) {
            0 => String::new(),
            hidden => format!(", {} of them beyond noise", text::grouped(hidden as u64)),
        };
        writeln!(out, "\n  (and {rest}{beyond_noise}, which -f csv lists)")?;
    }
    let notes = Vec::from_iter(small_differences(diff).into_iter().chain(diff.notes.iter().cloned()));
    for (index, note) in notes.iter().enumerate() {
        writeln!(out, "{}{}", if index == 0 { "\n" } else { "" }, wrap(note))?;
    }
    out.flush()
}

fn headline(diff: &Diff) -> String {
    if !diff.has_verdicts() {
        return "These recordings cover different parts of a job, so their differences may mean nothing.".to_owned();
    }
    let changed = diff.totals.iter().filter(|total| total.verdict.is_change());
    let totals = Vec::from_iter(changed.map(|total| format!("{} {}{}", total.name, percent(total), net(total))));
    let totals = totals.join(", ");
    let Some(first) = diff.changes.first().filter(|change| change.verdict.is_change()) else {
        return match totals.is_empty() {
            true => "No change beyond noise.".to_owned(),
            false => format!("The job's time has changed, though no one part of it stands out: {totals}."),
        };
    };
    let (name, time) = (short_name(first, MAX_NAME_CHARS), text::duration(first.difference().abs() as u64));
    let name = if first.kind.is_sampled() { name } else { format!("The {} {name}", first.kind.name()) };
    let more = if first.difference() > 0.0 { "more" } else { "less" };
    let what = match (first.verdict, first.kind) {
        (Verdict::New, Kind::Wait) => format!("now waits, for {time}"),
        (Verdict::Gone, Kind::Wait) => format!("no longer waits, which saves {time}"),
        (Verdict::New, _) => format!("is new, and takes {time}"),
        (Verdict::Gone, _) => format!("is gone, which saves {time}"),
        (_, Kind::Wait) => format!("waits {time} {more} ({})", percent(first)),
        (_, Kind::Function | Kind::Command | Kind::Program) => {
            format!("takes {time} {more} CPU time ({})", percent(first))
        }
        _ => format!("takes {time} {more} ({})", percent(first)),
    };
    match totals.is_empty() {
        true => format!("{name} {what}. The job's totals are within noise."),
        false => format!("{name} {what}. The job: {totals}."),
    }
}

/// One table, with an empty line between its sections.
fn write_table(sections: &[&[&Change]], out: &mut impl Write, max_width: Option<usize>) -> io::Result<()> {
    const FIRST_TEXT_COLUMN: usize = 5;
    let figures = |change: &Change| {
        let [before, after] = change.times().map(|ns| Cell::Nanoseconds(ns as u64).for_people());
        let sign = if change.difference() < 0.0 { "-" } else { "+" };
        [
            format!("{sign}{}", text::duration(change.difference().abs() as u64)),
            percent(change),
            change.before.map_or_else(|| "-".to_owned(), |_| before),
            change.after.map_or_else(|| "-".to_owned(), |_| after),
            count(change),
            change.verdict.name().to_owned(),
            change.kind.name().to_owned(),
        ]
    };
    let headings = ["Change", "%", "Before", "After", "Count", "Verdict", "Kind"].map(str::to_owned);
    let mut widths = headings.each_ref().map(String::len);
    for line in sections.iter().copied().flatten().map(|change| figures(change)) {
        for (width, cell) in widths.iter_mut().zip(line) {
            *width = cell.chars().count().max(*width);
        }
    }
    let used = widths.iter().map(|width| width + 2).sum::<usize>() + 2;
    let room =
        max_width.map_or(MAX_NAME_CHARS, |width| width.saturating_sub(used).clamp(MIN_NAME_CHARS, MAX_NAME_CHARS));
    let line = |cells: [String; 7], name: &str| {
        let padded = cells.iter().zip(widths).enumerate().map(|(column, (cell, width))| match column {
            ..FIRST_TEXT_COLUMN => format!("  {cell:>width$}"),
            _ => format!("  {cell:<width$}"),
        });
        format!("{}  {}", String::from_iter(padded), text::shorten(&text::printable(name), room))
    };
    writeln!(out, "{}", line(headings, "Name"))?;
    for (index, section) in sections.iter().filter(|section| !section.is_empty()).enumerate() {
        out.write_all(if index == 0 { b"" } else { b"\n" })?;
        for change in *section {
            let callee = change.callee.as_ref().map(|callee| format!(", in {callee}")).unwrap_or_default();
            let former = change.former_name.as_ref().map(|name| format!(", was {name}")).unwrap_or_default();
            writeln!(out, "{}", line(figures(change), &(short_name(change, room) + &callee + &former + &net(change))))?;
        }
    }
    Ok(())
}

fn short_name(change: &Change, max_chars: usize) -> String {
    match change.kind {
        Kind::Kernel => kernel_name::fit(&change.name, max_chars).into_owned(),
        _ => text::shorten(&change.name, max_chars).into_owned(),
    }
}

/// A total's net change, where that is far from the measured one. It is what `--fail-above` looks at.
fn net(change: &Change) -> String {
    let differs =
        change.net_percent().zip(change.percent()).is_some_and(|(net, measured)| (net - measured).abs() >= 3.0);
    match change.kind == Kind::Job && change.verdict.is_change() && differs {
        true => format!(" ({} net of the machine)", signed(change.net_percent())),
        false => String::new(),
    }
}

fn percent(change: &Change) -> String {
    signed(change.percent())
}

fn signed(percent: Option<f64>) -> String {
    match percent {
        None => "-".to_owned(),
        Some(percent) if percent.abs() < 9.95 => format!("{percent:+.1}%"),
        Some(percent) => format!("{percent:+.0}%"),
    }
}

fn counts(change: &Change) -> Option<[u64; 2]> {
    (!change.kind.is_sampled() && change.kind != Kind::Job).then(|| change.amounts().map(|amount| amount.count))
}

fn count(change: &Change) -> String {
    match counts(change) {
        None => String::new(),
        Some([before, after]) if before == after => text::grouped(after),
        Some([before, after]) => format!("{}→{}", text::grouped(before), text::grouped(after)),
    }
}

/// Counts are exact, so one that differs is worth a word even where the time is not.
fn small_differences(diff: &Diff) -> Option<String> {
    let is_recounted = |change: &&Change| {
        let differs = counts(change).is_some_and(|[before, after]| before != after);
        differs && change.verdict == Verdict::Noise && change.kind != Kind::Command
    };
    let describe = |it: &Change| format!("{} {} ({})", it.kind.name(), short_name(it, MIN_NAME_CHARS), count(it));
    let items = Vec::from_iter(diff.changes.iter().filter(is_recounted).map(describe));
    (!items.is_empty()).then(|| format!("Counts differ, with time within noise: {}.", text::listed(&items, LISTED)))
}

/// The values under [`HEADINGS`], for each item and then for each total.
fn rows(diff: &Diff) -> impl Iterator<Item = [Json; 15]> {
    diff.changes.iter().chain(&diff.totals).map(|change| {
        let ns = |ns: f64| Json::from(ns.round() as i64);
        let [before, after] = change.times().map(ns);
        let [before_count, after_count] = counts(change).map_or([None; 2], |counts| counts.map(Some));
        let [before_queued, after_queued] = change.amounts().map(|amount| ns(amount.queued));
        [
            change.kind.name().into(),
            change.name.as_str().into(),
            change.verdict.name().into(),
            before,
            after,
            ns(change.difference()),
            change.percent().map_or(Cell::Unknown, Cell::Decimal).to_json(),
            change.net_percent().map_or(Cell::Unknown, Cell::Decimal).to_json(),
            if change.verdict == Verdict::Unknown { Json::Null } else { ns(change.noise) },
            before_count.into(),
            after_count.into(),
            before_queued,
            after_queued,
            change.callee.as_deref().into(),
            change.former_name.as_deref().into(),
        ]
    })
}

/// Writes every row as CSV. The notes are left to the caller.
pub fn write_csv(diff: &Diff, out: impl Write) -> io::Result<()> {
    let field = |value| match value {
        Json::String(words) => csv_field(&Cell::Text(words)),
        Json::Null => String::new(),
        number => number.to_string(),
    };
    let mut writer = csv::Writer::from_writer(out);
    for fields in [HEADINGS.map(str::to_owned)].into_iter().chain(rows(diff).map(|row| row.map(field))) {
        // The kind of error tells a closed pipe from a failure.
        writer.write_record(fields).map_err(|error| match error.kind() {
            csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
            _ => io::Error::other(error),
        })?;
    }
    writer.flush()
}

/// Writes a JSON array with an object for each row. The notes are left to the caller.
pub fn write_json(diff: &Diff, out: impl Write) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    write!(out, "[")?;
    for (index, row) in rows(diff).enumerate() {
        let members = Vec::from_iter(HEADINGS.iter().zip(row).map(|(heading, value)| format!("\"{heading}\":{value}")));
        write!(out, "{}\n{{{}}}", if index == 0 { "" } else { "," }, text::printable_json(&members.join(",")))?;
    }
    writeln!(out, "\n]")?;
    out.flush()
}
