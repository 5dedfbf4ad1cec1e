//! The timeline page: one HTML file that holds its own style, script and data. docs/timeline-page.md describes it.
//!
//! Each part of the data has a fixed share of the page's size, and is gathered in bounded memory.

mod about;
mod bins;
mod causes;
mod counters;
mod events;
mod family;
mod gpu;
mod json;
mod memory;
mod packing;
mod processes;
mod tables;
mod timelines;
mod top_events;

use std::io::{BufWriter, Write};

use self::causes::Causes;
use self::processes::ProcessList;
use self::tables::Tables;
use self::timelines::Timelines;
use crate::analysis::Selection;
use crate::export::Error;
use crate::file::Recording;

/// No page is larger than this.
pub const MAX_BYTES: usize = 20_000_000;

/// How every page begins.
pub const SIGNATURE: &str = "<!doctype html>\n<!-- A forkline timeline -->";

const MARKUP: &str = include_str!("page/page.html");
const STYLE: &str = include_str!("page/page.css");
/// The scripts share one scope, and each uses only those before it while it loads.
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

/// Room for the title, the notices, the captured stretches, the kinds' shapes and the punctuation between the parts.
const SPARE_BYTES: usize = 50_000;
const _: () = {
    let data = processes::BYTES + timelines::BYTES + tables::BYTES + causes::BYTES + SPARE_BYTES;
    assert!(MARKUP.len() + STYLE.len() + SCRIPTS.len() + data < MAX_BYTES);
};

/// Writes the selection as one page. `out` needs no buffering.
pub fn write(
    recording: &Recording,
    selection: &Selection,
    out: impl Write,
    progress: &mut dyn FnMut(u64),
) -> Result<(), Error> {
    let mut omissions = Vec::new();
    let causes = Causes::gather(recording, selection)?;
    let mut tables = Tables::gather(recording, selection, &mut omissions)?;
    tables.notable.splice(..0, causes.culprits);
    let chosen = ProcessList::choose(recording, selection, &tables, &mut omissions);
    let mut timelines = Timelines::new(recording, selection);
    for process in selection.processes(recording) {
        if chosen.has(process.id) {
            timelines.read(process, progress)?;
        } else {
            progress(process.events);
        }
    }
    let mut parts = timelines.finish(&mut omissions);
    parts.extend([("processes", chosen.into_json()), ("tables", tables.json), ("why", causes.json)]);
    parts.push(("about", json::to_script_json(&about::describe(recording, selection, &omissions))));
    parts.push(("shapes", events::shapes()));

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
