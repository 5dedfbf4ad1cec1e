//! PSS and `memory_sum`, against programs whose memory is known.

use serde_json::Value;

use crate::support::{Lab, wait_until};

fn megabytes(row: &Value, heading: &str) -> f64 {
    row[heading].as_f64().unwrap_or(0.0) / 1e6
}

/// The report on a recording that may still be growing.
fn rows(lab: &Lab, scope: &str) -> Vec<Value> {
    lab.report("memory_sum").into_iter().filter(|row| row["Scope"] == scope).collect()
}

#[test]
fn forked_workers_add_up_and_the_one_that_leaks_is_named_with_its_line() {
    let lab = Lab::new().with("grows.py");
    // The leak's line runs for only a few hundredths of a second on a fast machine.
    let mut job = lab.start("exec forkline profile -o run --python-sampling-frequency 500 python grows.py 200 300");
    assert_eq!(job.line(), "forked");
    wait_until("each idle worker has its fifth of the memory", || {
        let has_a_fifth = |row: &&Value| megabytes(row, "Peak PSS (bytes)") > 38.0;
        rows(&lab, "process").iter().filter(has_a_fifth).count() == 5
    });
    let peak = megabytes(&rows(&lab, "tree")[0], "Peak PSS (bytes)");
    assert!((200.0..240.0).contains(&peak), "{peak}");

    job.send("leak\n");
    let leaker: u32 = job.line().parse().unwrap();
    wait_until("the leak is in the tree's peak", || megabytes(&rows(&lab, "tree")[0], "Peak PSS (bytes)") > 500.0);
    job.finish().ok();
    let all = lab.report("memory_sum");
    assert!(megabytes(&all[0], "Peak PSS (bytes)") < 550.0, "{all:#?}");
    let at = all.iter().position(|row| row["PID"] == leaker).unwrap();
    assert!((290.0..320.0).contains(&megabytes(&all[at], "Growth (bytes)")), "{all:#?}");
    assert!(at == 1 && all[2]["What"].as_str().unwrap().starts_with("remember (grows.py:21) < leak"), "{all:#?}");

    let sql = "SELECT count(DISTINCT globalPid) FROM FORKLINE_USAGE WHERE pss > 38e6";
    assert_eq!(lab.open("run").one::<u32>(sql), 5);
}

#[test]
fn pss_that_cannot_be_read_is_unknown() {
    let lab = Lab::new().with("uses_resources");
    // Nobody may look into a program that they may run but not read.
    lab.sh("chmod 111 uses_resources").ok();
    let lab = lab.unprivileged();
    let job = lab.start("exec forkline profile -o run ./uses_resources 50 0");
    assert_eq!(job.line(), "used");
    let is_sampled = |row: &Value| megabytes(row, "Peak RSS (bytes)") > 50.0;
    wait_until("it has been sampled", || rows(&lab, "tree").iter().any(is_sampled));
    job.finish().ok();
    assert!(lab.report("memory_sum").iter().all(|row| row["Peak PSS (bytes)"].is_null()));
}
