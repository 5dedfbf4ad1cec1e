//! `stats` against the same figures from SQLite and from Perfetto's trace processor.

use super::{number, stats};
use crate::support::{Lab, needs};

fn recorded_lab() -> Lab {
    let lab = Lab::new().with("varied_ranges");
    lab.sh("forkline profile -o run ./varied_ranges").ok();
    lab
}

/// `range|instances|total|min|max`, by range.
fn figures(lab: &Lab, filter: &str) -> Vec<String> {
    let line = |row: &serde_json::Value| {
        let figures = ["Instances", "Total Time (ns)", "Min (ns)", "Max (ns)"].map(|heading| row[heading].to_string());
        format!("{}|{}", row["Range"].as_str().unwrap(), figures.join("|"))
    };
    let mut lines: Vec<_> = stats(lab, &format!("-r nvtx_sum {filter}")).iter().map(line).collect();
    lines.sort();
    lines
}

/// Everything, one process, and a window that cuts through ranges.
fn filters(lab: &Lab) -> [String; 3] {
    let recorded = lab.open("run");
    let pid: u32 = recorded.one("SELECT max(pid) FROM ranges WHERE name = 'unfinished'");
    let inside = |nth| {
        recorded
            .one::<i64>(&format!("SELECT start FROM ranges WHERE name = 'inner' ORDER BY start LIMIT 1 OFFSET {nth}"))
    };
    [String::new(), format!("--pid {pid}"), format!("--from {}ns --to {}ns", inside(51), inside(301))]
}

const SQL_RANGES: &str = "SELECT coalesce((SELECT value FROM StringIds WHERE id = domainId), '') || ':' || text AS name,
                                 end - start AS dur, globalTid >> 24 AS pid FROM NVTX_EVENTS WHERE eventType IN (59, 60)";

#[test]
fn nvtx_sum_agrees_with_sql_under_each_filter() {
    let lab = recorded_lab();
    let mut distinct = Vec::new();
    for filter in filters(&lab) {
        lab.sh(&format!("forkline export -t sqlite {filter} run")).ok();
        let database = rusqlite::Connection::open(lab.path("run.sqlite")).unwrap();
        let rows = stats(&lab, &format!("-r nvtx_sum {filter}"));
        let sql = format!("SELECT count(DISTINCT name), sum(dur) FROM ({SQL_RANGES})");
        let (names, whole): (i64, f64) = database.query_row(&sql, [], |row| row.try_into()).unwrap();
        assert_eq!(rows.len() as i64, names);
        for row in &rows {
            let mut query =
                database.prepare(&format!("SELECT dur FROM ({SQL_RANGES}) WHERE name = ? ORDER BY dur")).unwrap();
            let sorted: Vec<f64> =
                query.query_map([row["Range"].as_str()], |row| row.get(0)).unwrap().map(Result::unwrap).collect();
            let (count, total) = (sorted.len(), sorted.iter().sum::<f64>());
            let mean = total / count as f64;
            let variance = sorted.iter().map(|dur| (dur - mean).powi(2)).sum::<f64>() / (count - 1).max(1) as f64;
            for (heading, expected) in [
                ("Time (%)", 100.0 * total / whole),
                ("Total Time (ns)", total),
                ("Instances", count as f64),
                ("Avg (ns)", mean),
                ("Med (ns)", sorted[(count - 1) / 2].midpoint(sorted[count / 2])),
                ("Min (ns)", sorted[0]),
                ("Max (ns)", sorted[count - 1]),
                ("StdDev (ns)", variance.sqrt()),
            ] {
                assert!((number(row, heading) - expected).abs() < 0.051, "{heading} should be {expected} in {row}");
            }
        }
        distinct.push(whole);
    }
    assert!(distinct[1] < distinct[0] && distinct[2] < distinct[0], "the filters took nothing away");
}

#[test]
fn nvtx_sum_agrees_with_the_trace_processor_on_both_trace_formats() {
    needs!(["nodejs"]);
    let lab = recorded_lab();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/trace-query.cjs");
    let complaints = "SELECT name FROM stats WHERE severity IN ('error', 'data_loss') AND value > 0";
    let sums =
        "SELECT iif(category = 'nvtx', '', category) || ':' || name || '|' || count(*) || '|' || sum(dur) || '|' ||
                       min(dur) || '|' || max(dur)
                FROM slice WHERE category NOT IN ('forkline', 'osrt') AND dur > 0 GROUP BY category, name ORDER BY 1";
    for filter in filters(&lab) {
        let expected = serde_json::json!(Vec::from_iter(figures(&lab, &filter).into_iter().map(|line| [line])));
        for format in ["perfetto", "json"] {
            lab.sh(&format!("forkline export -t {format} -o trace {filter} run")).ok();
            let answers =
                lab.sh(&format!(r#"node '{script}' "$FORKLINE_TEST_PERFETTO" trace "{complaints}" "{sums}""#)).ok();
            assert_eq!(answers.stdout, format!("[]\n{expected}\n"), "{format} {filter}");
        }
    }
}

#[test]
fn rows_by_process_agree_with_sql() {
    let lab = recorded_lab();
    let line = |row: &serde_json::Value| {
        format!("{}|{}|{}", row["PID"], row["Range"].as_str().unwrap(), row["Total Time (ns)"])
    };
    let mut lines: Vec<_> = stats(&lab, "-r nvtx_sum --by process").iter().map(line).collect();
    let mut expected = lab.open("run").rows(&format!("SELECT pid, name, sum(dur) FROM ({SQL_RANGES}) GROUP BY 1, 2"));
    lines.sort();
    expected.sort();
    assert_eq!((lines.len(), &lines), (14, &expected));
}

#[test]
fn process_sum_agrees_with_sql() {
    let lab = Lab::new();
    let (_, recorded) = lab.profile("sh -c 'for i in 1 2 3; do /bin/true; done; ls | cat'");
    let line = |row: &serde_json::Value| {
        let figures =
            ["Count", "Wall Time (ns)", "CPU Time (ns)", "Peak RSS (bytes)"].map(|heading| row[heading].to_string());
        format!("{}|{}", row["Program"].as_str().unwrap(), figures.join("|"))
    };
    let expected = recorded.rows(
        "SELECT name, count(*), sum(end - start), sum(cpuTime), max(peakRss)
         FROM FORKLINE_PROCESSES JOIN PROCESSES USING (globalPid) GROUP BY name ORDER BY 3 DESC",
    );
    assert_eq!((expected.len(), Vec::from_iter(stats(&lab, "-r process_sum").iter().map(line))), (4, expected));
}

#[test]
fn the_median_is_exact_for_more_ranges_than_are_kept_in_memory() {
    const RANGES: usize = 4_300_001;
    let lab = Lab::new().with("emit");
    lab.sh(&format!("forkline profile -o run ./emit step {RANGES}")).ok();
    let (recording, mut durations) =
        (forkline_formats::Recording::open(&lab.path("run.forkline")).unwrap(), Vec::new());
    let gather = |batch: &forkline_formats::Batch| {
        durations.extend(batch.events.iter().filter(|it| batch.label(it).name == "step").map(|it| it.duration()));
        std::io::Result::Ok(())
    };
    recording.read_timeline(recording.tree().iter().next().unwrap(), gather).unwrap();
    let row = &stats(&lab, "-r nvtx_sum")[0];
    assert_eq!(
        (number(row, "Instances"), number(row, "Med (ns)")),
        (RANGES as f64, *durations.select_nth_unstable(RANGES / 2).1 as f64)
    );
}
