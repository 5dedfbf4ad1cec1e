//! The timeline page: one HTML file that holds its own style, script and data. docs/timeline-page.md describes it.
//!
//! Each part of the data has a fixed share of the page's size, and is gathered in bounded memory.

mod bins;
mod counters;
mod events;
mod gpu;
mod json;
mod kinds;
mod packing;
mod processes;
mod sieve;
mod tables;
mod timelines;

use std::io::{BufWriter, Write};

use serde_json::json;

use self::json::shown;
use self::processes::Cast;
use self::tables::Tables;
use self::timelines::Timelines;
use super::Error;
use crate::{Recording, Selection, Time};

/// No page is larger than this.
pub const MAX_BYTES: usize = 20_000_000;

/// How every page begins.
pub const SIGNATURE: &str = "<!doctype html>\n<!-- A forkline timeline -->";

const MARKUP: &str = include_str!("page/page.html");
const STYLE: &str = include_str!("page/page.css");
/// They share one scope, and each uses only those before it while it loads.
const SCRIPTS: &str = concat!(
    include_str!("page/text.js"),
    include_str!("page/model.js"),
    include_str!("page/tracks.js"),
    include_str!("page/gpu.js"),
    include_str!("page/culprit.js"),
    include_str!("page/rows.js"),
    include_str!("page/canvas.js"),
    include_str!("page/draw.js"),
    include_str!("page/details.js"),
    include_str!("page/view.js"),
    include_str!("page/search.js"),
    include_str!("page/panels.js"),
    include_str!("page/input.js"),
);

const MAX_STRETCHES: usize = 500;
/// For the title, the notices, the captured stretches and the punctuation between the parts.
const SPARE_BYTES: usize = 50_000;
const _: () = {
    let data = processes::BYTES + timelines::BYTES + tables::BYTES + SPARE_BYTES;
    assert!(MARKUP.len() + STYLE.len() + SCRIPTS.len() + data < MAX_BYTES);
};

/// `out` needs no buffering.
pub fn write(
    recording: &Recording,
    selection: &Selection,
    out: impl Write,
    progress: &mut dyn FnMut(u64),
) -> Result<(), Error> {
    let mut omissions = Vec::new();
    let tables = Tables::gather(recording, selection, &mut omissions)?;
    let cast = Cast::choose(recording, selection, &tables, &mut omissions);
    let mut timelines = Timelines::new(recording, selection);
    for process in selection.processes(recording) {
        match cast.has(process.id) {
            true => timelines.read(process, progress)?,
            false => progress(process.events),
        }
    }
    let mut parts = timelines.finish(&mut omissions);
    parts.extend([("processes", cast.into_json()), ("tables", tables.json)]);
    parts.push(("about", json::inert(&about(recording, selection, &omissions))));

    let mut out = BufWriter::new(out);
    let (head, rest) = MARKUP.split_once("/*style*/").expect("the markup has a place for the style");
    let (body, rest) = rest.split_once("/*data*/").expect("then one for the data");
    let (between, tail) = rest.split_once("/*scripts*/").expect("then one for the scripts");
    write!(out, "{head}{STYLE}{body}")?;
    for (index, (name, part)) in parts.iter().enumerate() {
        write!(out, "{}\n\"{name}\":{part}", if index == 0 { '{' } else { ',' })?;
    }
    write!(out, "}}{between}\n\"use strict\";\n{SCRIPTS}{tail}")?;
    Ok(out.flush()?)
}

/// What was captured of the selection. Of more stretches than there is room for, those nearest together count as one.
fn captured(recording: &Recording, selection: &Selection) -> Vec<(Time, Time)> {
    let (from, to) = selection.window().into_inner();
    let selected = recording.captured().into_iter().filter(|&(start, end)| selection.overlaps(start, end));
    let mut stretches = Vec::from_iter(selected.map(|(start, end)| (start.max(from), end.min(to))));
    let mut gaps = Vec::from_iter(stretches.windows(2).map(|pair| pair[1].0.saturating_sub(pair[0].1)));
    gaps.sort_unstable();
    if let Some(&widest_closed) = gaps.iter().nth_back(MAX_STRETCHES - 1) {
        stretches.dedup_by(|(start, end), (_, earlier_end)| {
            let is_near = start.saturating_sub(*earlier_end) <= widest_closed;
            *earlier_end = if is_near { *end } else { *earlier_end };
            is_near
        });
    }
    stretches
}

fn about(recording: &Recording, selection: &Selection, omissions: &[String]) -> serde_json::Value {
    let to = recording.end().min(*selection.window().end());
    let root = recording.tree().iter().next();
    let roots = recording.tree().iter().filter(|process| recording.tree().parent(process).is_none());
    json!({
        "command": root.map(|root| match root.execs().next() {
            Some(image) => processes::command(image),
            None => shown(&root.label()),
        }),
        "startedMs": recording.session().start_realtime_ns / 1_000_000,
        "from": to.min(*selection.window().start()),
        "to": to,
        "captured": captured(recording, selection),
        "roots": roots.count(),
        "hosts": recording.hosts().len(),
        "isFiltered": *selection != Selection::default(),
        "processes": selection.processes(recording).count(),
        "omissions": omissions,
        "warnings": Vec::from_iter(recording.damage().warnings()),
    })
}
