//! What can be had from a recording: tables, exports, and the command line around them.

#[path = "../support/mod.rs"]
mod support;

mod agreement;
mod command_line;
mod culprits;
mod hostile_text;
mod merge;
mod released;

use serde_json::Value;
use support::Lab;

/// The rows of one report.
fn stats(lab: &Lab, arguments: &str) -> Vec<Value> {
    serde_json::from_str(&lab.sh(&format!("forkline stats -f json {arguments} run")).ok().stdout).unwrap()
}

fn number(row: &Value, heading: &str) -> f64 {
    row[heading].as_f64().unwrap_or_else(|| panic!("no {heading} in {row}"))
}
