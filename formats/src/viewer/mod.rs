//! The timeline page: one HTML file that holds its own style, script and data. docs/timeline-page.md describes it.
//!
//! Each part of the data has a bounded share of the page's size, and is gathered in bounded memory.

mod about;
mod bins;
mod causes;
mod counters;
mod events;
mod family;
mod findings;
mod gpu;
mod json;
mod memory;
mod packing;
mod processes;
mod samples;
mod scripts;
mod stacks;
mod tables;
mod threads;
mod timelines;
mod top_events;
mod waits;

use std::io::{BufWriter, Write};

use rustc_hash::FxHashSet;

use self::causes::Causes;
use self::findings::FindingKinds;
use self::processes::ProcessList;
use self::samples::Samples;
use self::tables::Tables;
use self::timelines::Timelines;
use self::waits::Waits;
use crate::analysis::Selection;
use crate::export::Error;
use crate::file::Recording;

/// No page is larger than this.
pub const MAX_BYTES: usize = 20_000_000;

/// How every page begins.
pub const SIGNATURE: &str = "<!doctype html>\n<!-- A forkline timeline -->";

const MARKUP: &str = include_str!("page/page.html");
const STYLE: &str = include_str!("page/page.css");

/// Room for the title, the notices, the captured stretches, the kinds of finding and of event, and punctuation.
const SPARE_BYTES: usize = 60_000;
/// The room for the parts that are gathered first, and for the timelines, which get what those leave.
const DATA_BYTES: usize = MAX_BYTES - MARKUP.len() - STYLE.len() - scripts::BYTES - threads::BYTES - SPARE_BYTES;
const _: () = {
    let first = processes::BYTES + tables::BYTES + causes::BYTES + samples::BYTES + waits::BYTES;
    assert!(first + timelines::LEAST_BYTES < DATA_BYTES);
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
    let tables = Tables::gather(recording, selection, &mut omissions)?;
    let findings = FindingKinds::gather(recording, selection);
    let notable = causes.tids.iter().map(|&(id, _)| id).chain(findings.examples).chain(tables.notable);
    let chosen = ProcessList::choose(recording, selection, notable, &mut omissions);
    let shown = Vec::from_iter(selection.processes(recording).filter(|process| chosen.has(process.id)));
    let samples = Samples::gather(recording, selection, &shown, &mut omissions)?;
    let waits = Waits::gather(recording, selection, &chosen, &mut omissions)?;
    let mut timelines = Timelines::new(recording, selection);
    for process in selection.processes(recording) {
        if chosen.has(process.id) {
            timelines.read(process, progress)?;
        } else {
            progress(process.events);
        }
    }
    let mut tids = FxHashSet::from_iter([&causes.tids, &samples.tids, &waits.tids].into_iter().flatten().copied());
    let mut parts =
        vec![("tables", tables.json), ("why", causes.json), ("waits", waits.json), ("findings", findings.json)];
    parts.extend(chosen.into_parts().into_iter().chain(samples.into_parts()));
    let room = DATA_BYTES - parts.iter().map(|(_, part)| part.len()).sum::<usize>();
    parts.extend(timelines.finish(room, &mut tids, &mut omissions));
    parts.push(("threads", threads::describe(recording, &shown, tids)?));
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
    write!(out, "}}{between}{}{tail}", scripts::import_map())?;
    Ok(out.flush()?)
}
