//! Frames and groups in the report and the exports.

use std::collections::BTreeMap;

use serde_json::Value;

use super::MESA;
use crate::support::{Lab, needs};

#[test]
fn the_report_has_a_row_for_each_side_of_frames_and_of_each_group() {
    needs!(MESA);
    let lab = Lab::with_scene();
    lab.profile("./gl_scene create 7 draw").0.ok();
    let csv = lab.sh("forkline stats -r opengl_frame_sum -f csv run").ok().stdout;
    let (header, rows) = csv.split_once('\n').unwrap();
    assert_eq!(
        header,
        "Time (%),Total Time (ns),Instances,Avg (ns),Med (ns),Min (ns),Max (ns),StdDev (ns),Side,Kind,Name"
    );
    let name_and_count = |row: &str| {
        let cells = Vec::from_iter(row.split(','));
        format!("{} {}", cells[8..].join(" "), cells[2])
    };
    let mut rows = Vec::from_iter(rows.lines().map(name_and_count));
    rows.sort();
    let of_side = |side| ["Frame frame 7", "Group clear 8", "Group scene 8"].map(|row| format!("{side} {row}"));
    assert_eq!(rows, ["CPU", "GPU"].map(of_side).concat());
}

#[test]
fn a_gpu_span_has_the_number_of_its_cpu_span_and_starts_no_sooner() {
    needs!(MESA);
    let recorded = Lab::with_scene().undisturbed("./gl_scene create 20");
    for (table, number, count) in [("FORKLINE_GL_FRAMES", "frameId", 20), ("FORKLINE_GL_GROUPS", "groupId", 40)] {
        let pairs = format!("SELECT count(*) FROM {table} cpu JOIN {table} gpu USING ({number})");
        assert_eq!(recorded.one::<u32>(&format!("{pairs} WHERE gpu.onGpu > cpu.onGpu AND gpu.end > cpu.start")), count);
    }
    assert_eq!(recorded.one::<u32>("SELECT count(*) FROM NVTX_EVENTS"), 0);
}

#[test]
fn the_slices_of_each_row_nest_though_contexts_interleave() {
    needs!(MESA);
    let lab = Lab::with_scene();
    lab.profile("./gl_scene create 2 push create 3 push switch pop 1 switch pop").0.ok();
    lab.sh("forkline export -t json -o run.json run").ok();
    let trace: Value = serde_json::from_slice(&std::fs::read(lab.path("run.json")).unwrap()).unwrap();
    let is_span = |it: &&Value| it["cat"].as_str().is_some_and(|it| it.starts_with("opengl.") && it != "opengl.call");
    let mut rows = BTreeMap::<_, Vec<_>>::new();
    for slice in trace["traceEvents"].as_array().unwrap().iter().filter(is_span) {
        let [start, length] = ["ts", "dur"].map(|key| (slice[key].as_f64().unwrap() * 1000.0).round() as u64);
        rows.entry(slice["tid"].as_u64()).or_default().push((start, start + length));
    }
    assert_eq!(rows.len(), 7, "one for frames, and three for each context");
    for slices in rows.values() {
        let crosses = |a: &(u64, u64)| slices.iter().any(|b| a.0 < b.0 && b.0 <= a.1 && a.1 <= b.1);
        assert!(!slices.iter().any(crosses), "{slices:?}");
    }
}
