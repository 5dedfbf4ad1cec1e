//! Python stacks and calls. Most targets wait for their input, and the test lets them go once the growing recording has
//! them.

mod asyncio;
mod calls;
mod exports;
mod failures;
mod trees;
mod truth;

use crate::support::{Job, Lab, Recorded, wait_until};
use serde_json::Value;

/// Those that have timed calls and sampled tasks.
const VERSIONS: [&str; 8] = ["3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15"];
const NO_PYTHONS: &str = "it needs the Pythons that tests/setup gets with micromamba";

fn sample(lab: &Lab, command: &str) -> Job {
    let _ = std::fs::remove_file(lab.path("run.forkline"));
    lab.start(&format!("exec forkline profile -o run {command}"))
}

/// The rows of `python_sum`. There are none before the recording exists.
fn functions(lab: &Lab, options: &str) -> Vec<Value> {
    lab.report(&format!("python_sum {options}"))
}

fn is_of(row: &Value, function: &str) -> bool {
    row["Name"].as_str().is_some_and(|name| name.starts_with(&format!("{function} (")))
}

fn ns(row: &Value, heading: &str) -> u64 {
    row[format!("{heading} (ns)")].as_u64().unwrap()
}

#[track_caller]
fn await_function(lab: &Lab, function: &str) {
    wait_until(&format!("{function} is sampled"), || functions(lab, "").iter().any(|row| is_of(row, function)));
}

#[track_caller]
fn await_output(lab: &Lab, command: &str, wanted: &str) {
    wait_until(&format!("`{command}` has {wanted}"), || lab.sh(command).stdout.contains(wanted));
}

/// Adds the view `frames(name, pid, tid, thread, start, end, depth, running, unfinished)`.
fn open(lab: &Lab) -> Recorded {
    let recorded = lab.open("run");
    recorded.rows(
        "CREATE TEMP VIEW frames AS
         SELECT value AS name, globalTid >> 24 & 0xffffff AS pid, tid, t.name AS thread, f.start, f.end, depth, running,
                unfinished
         FROM FORKLINE_PYTHON_FRAMES f JOIN StringIds ON id = nameId JOIN FORKLINE_THREADS t USING (globalTid)",
    );
    recorded
}
