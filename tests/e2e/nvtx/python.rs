//! Python's multiprocessing, with the `nvtx` package as it is published.

use crate::support::{Lab, needs};

#[test]
fn a_terminated_pool_keeps_its_ranges_under_each_start_method() {
    let lab = Lab::new().with("pool_workers.py");
    for method in ["fork", "spawn", "forkserver"] {
        let (finished, recorded) = lab.profile(&format!("python pool_workers.py {method}"));
        finished.ok();
        assert_eq!(recorded.counts(), ["pool|1|1", "step|12|3", "task|12|3"], "{method}");
        let own = "SELECT count(*) FROM NVTX_EVENTS JOIN StringIds ON id = domainId
                   WHERE value = 'app' AND eventType = 59 AND int64Value = globalTid >> 24";
        assert_eq!(recorded.one::<u32>(own), 24, "{method}");
    }
}

#[test]
fn forked_workers_go_by_rank_and_title() {
    let (finished, recorded) = Lab::new().with("labelled_workers.py").profile("python labelled_workers.py");
    finished.ok();
    let emitters = "SELECT label, name FROM NVTX_EVENTS e JOIN FORKLINE_THREADS USING (globalTid)
                    JOIN FORKLINE_PROCESSES p ON p.id = processId WHERE text = 'load' ORDER BY e.start";
    assert_eq!(recorded.rows(emitters), ["[rank 0] trainer 0|loader", "[rank 1] trainer 1|loader"]);
}

#[test]
fn perfetto_finds_each_range_under_its_own_pid() {
    needs!(["nodejs"]);
    let lab = Lab::new().with("pool_workers.py");
    lab.sh("forkline profile -o run -- python pool_workers.py fork").ok();
    let tree = lab.sh("forkline tree --full run.forkline").ok().stdout;
    assert_eq!(tree.lines().count(), 5, "{tree}");
    lab.sh("forkline export -t perfetto -o run.pftrace run.forkline").ok();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/trace-query.cjs");
    let complaints = "SELECT name FROM stats WHERE severity IN ('error', 'data_loss') AND value > 0";
    let ranges = "SELECT s.name, s.depth, count(*), count(DISTINCT pid) FROM slice s
                  JOIN args USING (arg_set_id) JOIN track t ON t.id = track_id
                  LEFT JOIN thread_track tt ON tt.id = t.id LEFT JOIN thread USING (utid) JOIN process USING (upid)
                  WHERE dur > 0 AND int_value = pid AND s.name IN ('task', 'step') GROUP BY 1, 2";
    let query = format!(r#"node '{script}' "$FORKLINE_TEST_PERFETTO" run.pftrace "{complaints}" "{ranges}""#);
    assert_eq!(lab.sh(&query).ok().stdout, "[]\n[[\"step\",1,12,3],[\"task\",0,12,3]]\n");
}
