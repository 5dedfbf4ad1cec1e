//! The tables of `stats`, and their agreement with the exports.

mod agreement;
mod hostile_text;
mod usage;

use crate::support::Lab;
use serde_json::Value;

/// The rows of one report.
fn stats(lab: &Lab, arguments: &str) -> Vec<Value> {
    serde_json::from_str(&lab.sh(&format!("forkline stats -f json {arguments} run")).ok().stdout).unwrap()
}

fn number(row: &Value, heading: &str) -> f64 {
    row[heading].as_f64().unwrap_or_else(|| panic!("no {heading} in {row}"))
}
