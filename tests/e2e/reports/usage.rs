//! The reports and samples that say who was slow or large.

use super::{number, stats};
use crate::support::{Lab, needs, wait_until};

#[test]
fn cpu_and_memory_are_sampled_while_a_process_runs_and_totalled_at_its_end() {
    needs!(["nodejs"]);
    let lab = Lab::new().with("uses_resources");
    let job = lab.start("exec forkline profile -o run sh -c './uses_resources 80 200; true'");
    assert_eq!(job.line(), "used");
    wait_until("the growing file shows it large and idle", || {
        let sql =
            "SELECT coalesce(max(rss) > 80e6 AND min(cpuPercent) = 0 AND max(cpuPercent) > 0, 0) FROM FORKLINE_USAGE
                   JOIN PROCESSES USING (globalPid) WHERE name = 'uses_resources'";
        lab.path("run.forkline").metadata().is_ok_and(|file| file.len() > 0) && lab.open("run").one(sql)
    });
    job.finish().ok();

    let rows = stats(&lab, "-r process_sum");
    let of = |name: &str| rows.iter().find(|row| row["Program"] == name).unwrap();
    assert!((80e6..100e6).contains(&number(of("uses_resources"), "Peak RSS (bytes)")), "{rows:?}");
    assert!(number(of("uses_resources"), "CPU Time (ns)") >= 200e6, "{rows:?}");
    assert!(
        number(of("sh"), "CPU Time (ns)") < 200e6 && number(of("sh"), "Peak RSS (bytes)") < 80e6,
        "a child's use is its own: {rows:?}"
    );

    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/trace-query.cjs");
    let tracks =
        "SELECT substr(t.name, 1, 3), max(value) > 0 FROM counter JOIN process_counter_track t ON t.id = track_id
                  JOIN process p USING (upid) WHERE p.name LIKE 'uses_resources%' GROUP BY 1 ORDER BY 1";
    for format in ["perfetto", "json"] {
        let query = format!(
            r#"forkline export -t {format} -o trace run && node '{script}' "$FORKLINE_TEST_PERFETTO" trace "{tracks}""#
        );
        assert_eq!(lab.sh(&query).ok().stdout, "[[\"CPU\",1],[\"PSS\",1],[\"RSS\",1]]\n", "{format}");
    }
}

#[test]
fn a_process_that_outlives_the_recording_has_its_use_so_far() {
    let lab = Lab::new().with("uses_resources");
    let script = "exec 3<&0; mkfifo said; ./uses_resources 30 20 <&3 >said & read word <said";
    let mut job = lab.start(&format!("exec forkline profile --wait primary -o run sh -c '{script}'"));
    assert!(job.wait().success());
    let sql = "SELECT cpuTime >= 20e6, peakRss >= 30e6 FROM FORKLINE_PROCESSES WHERE end IS NULL";
    assert_eq!(lab.open("run").rows(sql), ["1|1"]);
    job.finish().ok();
}

#[test]
fn the_critical_path_of_a_parallel_build_goes_through_the_job_that_ended_last() {
    needs!(["make"]);
    let lab = Lab::new();
    let makefile =
        "all: late after\n\tsh awaited.sh\nearly:\n\t/bin/true\nafter: early\n\techo $$$$ >gate\nlate:\n\tsh late.sh\n";
    // A child that ends before its parent has begun to wait is not on the path.
    let awaited = "until read pid name state rest </proc/$PPID/stat && [ $state = S ]; do :; done";
    // It outlasts `after`, which follows `early`. It spins, since a wait would put those on the path.
    let late = "until [ -s gate ]; do :; done; read pid <gate; while [ -e /proc/$pid ]; do :; done
                . ./awaited.sh; sh -c '. ./awaited.sh; exec sleep 0.2'; true";
    for (name, text) in [("Makefile", makefile), ("awaited.sh", awaited), ("late.sh", late)] {
        std::fs::write(lab.path(name), text).unwrap();
    }
    let (_, recorded) = lab.profile("make -j2");
    let path = stats(&lab, "-r critical_path");
    let commands = Vec::from_iter(path.iter().map(|row| &row["Command"]));
    assert_eq!(commands, ["make -j2", "sh late.sh", "sleep 0.2", "sh awaited.sh"]);
    let wall: f64 = recorded.one("SELECT max(end) - min(start) FROM FORKLINE_PROCESSES");
    assert_eq!(path.iter().map(|row| number(row, "Own Time (ns)")).sum::<f64>(), wall);
}
