//! Recordings from released versions. Each must open with the same totals for good, so never make one again.

use crate::support::Lab;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

/// `table|rows|their total duration`
const TOTALS: &[&str] = &[
    "NVTX_EVENTS|1141|2509700",
    "OSRT_API|38|515552902",
    "OPENGL_API|28|166137405",
    "FORKLINE_CALLS|10|7592",
    "FORKLINE_PROCESSES|10|715053486",
    "FORKLINE_THREADS|18|779116061",
    "FORKLINE_PYTHON_FRAMES|7|164501461",
    "CUPTI_ACTIVITY_KIND_RUNTIME|20|12738",
    "CUPTI_ACTIVITY_KIND_KERNEL|20|191",
    "FORKLINE_GL_FRAMES|6|612266",
    "FORKLINE_GL_GROUPS|12|1032328",
];

/// A script's tree with every family of events, execs and unfinished ranges. CUDA's are a stand-in's.
#[test]
fn a_recording_in_format_1_opens_whole() {
    let lab = Lab::new();
    std::fs::copy(format!("{FIXTURES}/format-1.forkline"), lab.path("run.forkline")).unwrap();
    lab.sh("forkline merge -o merged run").ok();
    for name in ["run", "merged"] {
        let recorded = lab.open(name);
        let events: u64 = recorded.processes.iter().map(|process| process["events"].as_u64().unwrap()).sum();
        assert_eq!((recorded.processes.len(), events, recorded.lost()), (10, 1225, 0));
        for line in TOTALS {
            let table = line.split('|').next().unwrap();
            assert_eq!(recorded.rows(&format!("SELECT '{table}', count(*), sum(end - start) FROM {table}")), [*line]);
        }
    }
    assert_every_command_reads_it(&lab);
}

fn assert_every_command_reads_it(lab: &Lab) {
    let exports = ["perfetto", "json", "html", "folded"].map(|format| format!("export -t {format} -o -"));
    for command in ["why", "tree", "stats", "explain"].into_iter().chain(exports.iter().map(String::as_str)) {
        assert_eq!(lab.sh(&format!("forkline {command} run >/dev/null")).ok().stderr, "", "{command}");
    }
}

/// Each query, after `SELECT`, and its one row.
const SAMPLED_TOTALS: &[(&str, &str)] = &[
    ("count(*), sum(end - start) FROM FORKLINE_PROCESSES", "7|2266795223"),
    ("count(*), sum(queuedTime) FROM FORKLINE_THREADS", "12|35512466"),
    ("count(*), sum(end - start) FROM OSRT_API", "65|2963759796"),
    ("count(*), sum(end - start) FROM FORKLINE_WALL_SAMPLES", "43|3180253189"),
    ("count(*), sum(cpuTime) FROM FORKLINE_CPU_SAMPLES", "221|252854397"),
    ("count(*), sum(end - start) FROM FORKLINE_PYTHON_CALLS", "14|300840678"),
    ("count(*), sum(end - start) FROM FORKLINE_PYTHON_SPANS", "2|176843200"),
    ("count(*), sum(end - start) FROM CUPTI_ACTIVITY_KIND_KERNEL", "5|60"),
    ("count(pss), max(pss) FROM FORKLINE_USAGE", "14|20787200"),
    ("count(*), sum(value) FROM FORKLINE_GPU_COUNTERS", "33|43910"),
    ("path, cause FROM FORKLINE_FAILED_EXECS", "./job.py|not-executable"),
];

/// A report, and the start of one of its rows.
const SAMPLED_ROWS: &[(&str, &str)] = &[
    ("wait_sum", "3.1,91918075,1,91918075,seen,a pipe,8115,Process-2,8101"),
    ("event_loop_sum", "100.0,75309898,80342330,1,80342330,259216388,,stall (job.py:30)"),
    ("await_sum", "110093333,110093333,1,110093333,sleep,stall (job.py:31)"),
    ("gpu_usage_sum", "4000,4000,memory used (bytes)"),
];

/// A Python tree with each kind that the first fixture lacks: samples, links, timed Python calls, a stalled event loop,
/// PSS, a stand-in GPU's memory and readings, a deadlock, a crash and a failed exec.
#[test]
fn a_recording_in_format_1_with_samples_opens_whole() {
    let lab = Lab::new();
    std::fs::copy(format!("{FIXTURES}/format-1-samples.forkline"), lab.path("run.forkline")).unwrap();
    lab.sh("forkline merge -o merged run").ok();
    for name in ["run", "merged"] {
        let recorded = lab.open(name);
        for (query, row) in SAMPLED_TOTALS {
            assert_eq!(recorded.rows(&format!("SELECT {query}")), [*row], "{query}");
        }
        for (report, row) in SAMPLED_ROWS {
            let csv = lab.sh(&format!("forkline stats -r {report} -f csv {name}")).ok().stdout;
            assert!(csv.lines().any(|line| line.starts_with(row)), "{csv}");
        }
        let crashed = recorded.processes.last().unwrap();
        assert_eq!(crashed["signal_source"]["sender"]["address"], 8);
        assert_eq!(crashed["crash_stack"]["frames"].as_array().unwrap().len(), 17);
        assert!(lab.sh(&format!("forkline why {name}")).ok().stdout.contains("deadlock: 2 threads"));
    }
    assert_every_command_reads_it(&lab);
}

/// The fixtures above are from x86-64, and `tests/platforms/run` opens those on aarch64.
#[test]
fn a_recording_from_aarch64_opens_on_any_cpu() {
    let lab = Lab::new();
    std::fs::copy(format!("{FIXTURES}/aarch64.forkline"), lab.path("run.forkline")).unwrap();
    assert_eq!(lab.open("run").counts(), ["a|100|1", "b|20|1"]);
    let times = Vec::from_iter(lab.report("nvtx_sum").iter().map(|row| row["Total Time (ns)"].as_u64().unwrap()));
    assert_eq!(times, [326_912, 9024]);
    assert!(lab.report("cpu_sum").iter().any(|row| row["Name"] == "heavy"));
}
