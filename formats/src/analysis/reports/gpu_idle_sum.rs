//! Each device's idle time, by cause and by the user's function.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use crate::analysis::stats::{Cell, Owner, OwnerColumns, Query, Report, ReportScope, Row, Rows, Source};
use crate::analysis::waits::Threads;
use crate::analysis::why::gpu_idle::{self, Idleness};
use crate::file::Recording;

pub(super) const REPORT: Report = Report {
    name: "gpu_idle_sum",
    title: "Why each GPU was idle",
    tab: "GPU idle",
    if_empty: "Record a CUDA job with cuda in -t, as by default.",
    details: &["Device", "Program"],
    scope: ReportScope::Samples,
    source: Source::Custom { columns: COLUMNS, appended: &[], owner_columns: OwnerColumns::All, rows },
};

const COLUMNS: &[&str] = &["Idle (%)", "Idle Time (ns)", "Phase", "Cause", "Device", "Program", "Function"];
/// A row is minor if it has less than one part in this many of its phase's idle time.
const MINOR_SHARE: u64 = 50;

fn rows<'a>(recording: &'a Recording, query: &Query) -> io::Result<Rows<'a>> {
    let mut phases = BTreeMap::<(bool, String), BTreeMap<_, u64>>::new();
    for threads in Threads::of_each_part(recording) {
        for (device, idle) in gpu_idle::of_each_device(&threads, &query.selection)? {
            for (Idleness { is_start_up, cause, thread, function }, ns) in idle {
                let life = thread.map(|thread| threads.life(thread));
                let program = life.map_or("", |life| recording.main_program_of(life.process));
                let owner = life.map(|life| query.by.owner(life.process, Some(life.thread.tid)));
                let phase = phases.entry((is_start_up, device.clone())).or_default();
                *phase.entry((cause, program, function.unwrap_or_default(), owner)).or_default() += ns;
            }
        }
    }
    let mut rows = Vec::new();
    for ((is_start_up, device), causes) in phases {
        let whole: u64 = causes.values().sum();
        let mut causes = Vec::from_iter(causes);
        causes.sort_by_key(|&(_, ns)| Reverse(ns));
        for ((cause, program, function, owner), ns) in causes {
            let mut cells = vec![Cell::percent(ns as f64, whole as f64), Cell::Nanoseconds(ns)];
            let phase = if is_start_up { "start-up" } else { "steady" };
            cells.extend([phase, cause, &device, program, &function].map(|words| Cell::Text(words.to_owned())));
            cells.extend(owner.map_or_else(|| Owner::unknown_cells(query.by), |owner| owner.cells(recording)));
            let weight = if is_start_up { ns / MINOR_SHARE } else { ns };
            rows.push(Row { weight, is_minor: ns < whole / MINOR_SHARE, ..cells.into() });
        }
    }
    Ok(Rows::from_iter(rows))
}
