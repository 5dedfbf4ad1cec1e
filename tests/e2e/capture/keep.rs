//! `--keep`.

use nix::sys::signal::Signal;

use crate::support::{Job, Lab, wait_until};

fn events(lab: &Lab) -> u64 {
    let json = serde_json::from_str::<serde_json::Value>(&lab.sh("forkline explain --json run").stdout);
    json.ok().and_then(|all| all["processes"][0]["events"].as_u64()).unwrap_or(0)
}

/// Returns once the file has had a burst of events, and has lost it again.
fn after_a_burst(lab: &Lab) -> Job {
    let mut job = lab.start("exec forkline profile -o run --keep 1 ./on-demand");
    job.send("20000\n");
    job.line();
    let size = || lab.path("run.forkline").metadata().unwrap().len();
    wait_until("the burst is written", || size() > 50_000);
    wait_until("the burst is cut off", || size() < 20_000);
    job
}

#[test]
fn only_the_last_seconds_stay_and_they_decode_whole() {
    let lab = Lab::new().with("on-demand");
    let mut job = after_a_burst(&lab);
    job.send("7\n");
    let run = job.finish().ok();
    assert!(run.stderr.contains("1 process and 8 events"), "{run:?}");
    let recorded = lab.open("run");
    assert_eq!(recorded.rows("SELECT unfinished, start < 1e9, end > 1e9 FROM ranges WHERE name = 'outer'"), ["0|1|1"]);
    assert_eq!(recorded.processes[0]["argv"][0], "./on-demand");
    assert_eq!(lab.sh("forkline tree run").ok().stderr, "");
    assert_eq!(lab.sh("ls -A | grep -c '^.forkline'").stdout, "0\n");
}

#[test]
fn the_last_seconds_survive_the_death_of_everything() {
    let lab = Lab::new().with("on-demand");
    let mut job = after_a_burst(&lab);
    job.send("7\n");
    wait_until("they are written", || events(&lab) == 8);
    job.signal_group(Signal::SIGKILL);
    job.finish();
    assert_eq!(lab.open("run").one::<u32>("SELECT count(*) FROM ranges"), 8);
}

#[test]
fn a_stream_is_refused() {
    let run = Lab::new().sh("forkline profile --keep 5 -o /dev/null touch ran; ls");
    assert!(run.stderr.contains("regular file") && !run.stdout.contains("ran"), "{run:?}");
}
