//! `forkline why` on real jobs. Other tests load the machine, so these check a planted cause's time and not its rank.

mod faults;
mod slowness;

use serde_json::Value;

use crate::support::Lab;

fn causes(lab: &Lab, options: &str) -> Vec<Value> {
    let answer: Value =
        serde_json::from_str(&lab.sh(&format!("forkline why --json {options} run")).ok().stdout).unwrap();
    answer["causes"].as_array().unwrap().clone()
}

/// The seconds of the causes that are of one of `kinds`, and have `word` in their stack or their text.
fn seconds(causes: &[Value], kinds: &[&str], word: &str) -> f64 {
    let is_it = |cause: &&Value| {
        kinds.contains(&cause["kind"].as_str().unwrap())
            && format!("{} {}", cause["stack"], cause["text"]).contains(word)
    };
    causes.iter().filter(is_it).map(|cause| cause["time_ns"].as_f64().unwrap() / 1e9).sum()
}

fn shown(lab: &Lab) -> String {
    lab.sh("forkline why run; forkline stats -r wait_sum,critical_path run").stdout
}
