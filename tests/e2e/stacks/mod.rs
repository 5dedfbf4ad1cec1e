//! Stacks with default options: native ones, thread states and crashes. `python` has those that only Python has.

mod crashes;
mod denied;
mod native;
mod states;

use serde_json::Value;

use crate::support::{Lab, Stacks};

/// Checks that `splits_work` was measured as it ran, and that its stacks begin with `root`.
#[track_caller]
fn check_split(lab: &Lab, root: &str) {
    let rows = lab.report("cpu_sum");
    let [heavy, light] = ["heavy", "light"].map(|name| self_time(&rows, name));
    assert!((0.70..0.80).contains(&(heavy / (heavy + light))), "{rows:#?}");
    // An attach loads the hooks on top of `heavy`. Under an emulator that is long enough to count, and outgrows a copy.
    let is_in_heavy = |stack: &str| stack.trim_end_matches(";[kernel]").ends_with("heavy");
    let stacks = Stacks::of(lab).running().filter(is_in_heavy);
    assert!(stacks.with(root).with("work;heavy").total() > 0.99 * stacks.total(), "{stacks:#?}");
}

fn self_time(rows: &[Value], name: &str) -> f64 {
    rows.iter().filter(|row| row["Name"] == name).map(|row| row["Self Time (ns)"].as_f64().unwrap()).sum()
}

/// Whether an ordinary user may have perf events here.
fn has_perf() -> bool {
    Lab::new().unprivileged().sh("forkline doctor").stdout.contains("from perf events")
}

const NO_PERF: &str = "an ordinary user may have no perf events here";
