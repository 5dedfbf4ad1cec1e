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
    for command in ["tree", "stats", "explain", "export -t perfetto -o -", "export -t json -o -", "export -t html -o -"]
    {
        assert_eq!(lab.sh(&format!("forkline {command} run >/dev/null")).ok().stderr, "", "{command}");
    }
}

/// The fixture above is from x86-64, and `tests/platforms/run` opens that on aarch64.
#[test]
fn a_recording_from_aarch64_opens_on_any_cpu() {
    let lab = Lab::new();
    std::fs::copy(format!("{FIXTURES}/aarch64.forkline"), lab.path("run.forkline")).unwrap();
    assert_eq!(lab.open("run").counts(), ["a|100|1", "b|20|1"]);
    let times = Vec::from_iter(lab.report("nvtx_sum").iter().map(|row| row["Total Time (ns)"].as_u64().unwrap()));
    assert_eq!(times, [326_912, 9024]);
    assert!(lab.report("cpu_sum").iter().any(|row| row["Name"] == "heavy"));
}
