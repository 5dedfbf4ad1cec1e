//! `--python-sampling`. Each target waits for its input, and the test lets it go once the growing recording has it.

mod exports;
mod failures;
mod trees;

use crate::support::{Job, Lab, Recorded, wait_until};
use serde_json::Value;

fn sample(lab: &Lab, command: &str) -> Job {
    let _ = std::fs::remove_file(lab.path("run.forkline"));
    lab.start(&format!("exec forkline profile -o run --python-sampling {command}"))
}

/// The rows of `python_sum`. There are none before the recording exists.
fn functions(lab: &Lab, options: &str) -> Vec<Value> {
    serde_json::from_str(&lab.sh(&format!("forkline stats -r python_sum -f json {options} run")).stdout)
        .unwrap_or_default()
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

/// The processes that forkline has started as readers.
fn readers(job: &Job) -> Vec<i32> {
    let threads = procfs::process::Process::new(job.pid().as_raw()).unwrap().tasks().unwrap().flatten();
    let samplers = threads.filter(|thread| thread.stat().is_ok_and(|stat| stat.comm == "python"));
    samplers.flat_map(|thread| thread.children().unwrap_or_default()).map(|pid| pid as i32).collect()
}
