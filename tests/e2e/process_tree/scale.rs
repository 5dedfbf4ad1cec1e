//! Many processes, threads or open ranges at once, and what happens past the limits on those.

use crate::support::Lab;

/// At this size the tracer asks for most reports by name.
#[test]
fn a_crowd_of_processes_or_threads_loses_nothing() {
    let lab = Lab::new().with("crowds");
    let recorded = lab.undisturbed("prlimit --nofile=1024 ./crowds live 1500");
    assert_eq!((recorded.counts(), recorded.lost()), (vec!["child|1500|1500".to_owned()], 0));
    assert_eq!(recorded.rows("SELECT exitCode, count(*) FROM FORKLINE_PROCESSES GROUP BY 1"), ["0|1501"]);
    let recorded = lab.undisturbed("./crowds threads 1500");
    assert_eq!(recorded.rows("SELECT count(*), count(DISTINCT tid) FROM ranges"), ["1500|1500"]);
}

#[test]
fn threads_that_find_no_lane_have_their_events_counted() {
    let recorded = Lab::new().with("crowds").undisturbed_with("--buffer-size 16k", "./crowds threads 60");
    let ranges = recorded.one::<u32>("SELECT count(*) FROM ranges");
    assert!(ranges < 60 && u64::from(ranges) + recorded.lost() == 60, "{ranges} and {} lost", recorded.lost());
    assert!(recorded.findings("events-dropped")[0].contains("no lane"));
}

#[test]
fn ranges_that_nest_too_deeply_are_counted_and_later_ones_recorded() {
    const LIMIT: u64 = forkline_formats::assemble::MAX_OPEN_RANGES as u64;
    let lab = Lab::new().with("crowds");
    lab.sh(&format!("forkline profile -o run ./crowds nested {}", LIMIT + 7)).ok();
    let explanation: serde_json::Value = serde_json::from_str(&lab.sh("forkline explain --json run").stdout).unwrap();
    let process = &explanation["processes"][0];
    assert_eq!((&process["events"], &process["lost"]), (&(LIMIT + 1).into(), &7.into()));
    assert!(process["findings"][0]["message"].as_str().unwrap().contains("open at once"), "{process}");
}
