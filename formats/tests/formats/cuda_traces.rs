//! CUDA events in the Perfetto and JSON exports, as Perfetto's own trace processor sees them.

use forkline_formats::{Recording, Selection, export};
use serde_json::{Value as Json, json};
use tempfile::NamedTempFile;

use crate::cuda_sample::{self, HOSTILE_KERNEL, SCALE, record};
use crate::cupti::*;
use crate::perfetto::check_trace;
use crate::support::*;

const ARROWS: &str = "SELECT tail.name, tail.ts, head.name, head.ts FROM flow JOIN slice tail ON tail.id = slice_out
                      JOIN slice head ON head.id = slice_in WHERE tail.category GLOB 'cuda.*' ORDER BY 2, 4, head.dur";
const NO_FLOW_COMPLAINTS: &str = "SELECT name FROM stats WHERE name GLOB 'flow_*' AND value > 0";

/// Perfetto's, then JSON.
pub fn traces(recording: &Recording, selection: &Selection) -> [NamedTempFile; 2] {
    let [perfetto, json] = [(); 2].map(|()| NamedTempFile::new().unwrap());
    export::perfetto::write(recording, selection, &perfetto, &mut |_| {}).unwrap();
    export::json::write(recording, selection, &json, &mut |_| {}).unwrap();
    [perfetto, json]
}

fn check_both(recording: &Recording, selection: &Selection, expectations: &[(&str, Json)]) {
    for trace in traces(recording, selection) {
        check_trace(trace.path(), &[expectations, &[(NO_FLOW_COMPLAINTS, json!([]))]].concat());
    }
}

#[test]
fn each_event_is_on_its_track_in_its_process() {
    let (stream_7, stream_8) = ("GPU-abababab (H100) stream 7", "GPU-abababab (H100) stream 8");
    let expected = json!([
        [101, "first 101: CUDA driver", "cuda.driver", "cuLaunchKernel", 100, 20],
        [101, "first 101: CUDA runtime", "cuda.runtime", "cudaLaunchKernel", 100, 20],
        [101, stream_8, "cuda.memset", "[CUDA memset]", 110, 5],
        [101, "first 111: CUDA driver", "cuda.driver", "cuMemsetD8Async", 110, 5],
        [101, "first 101: CUDA runtime", "cuda.runtime", "cudaMemcpyAsync", 120, 10],
        [101, stream_7, "cuda.kernel", SCALE, 200, 30],
        [101, "first 101: CUDA runtime", "cuda.runtime", "cudaGraphLaunch", 200, 10],
        [101, "first 101: CUDA runtime", "cuda.runtime", "cudaStreamSynchronize", 220, 150],
        [101, "CUDA sync", "cuda.sync", "Stream sync", 221, 148],
        [101, stream_7, "cuda.memcpy", "[CUDA memcpy Host-to-Device]", 230, 40],
        [101, "CUDA sync", "cuda.sync", "Event sync", 300, 100],
        [101, stream_7, "cuda.kernel", "node", 300, 40],
        [101, stream_8, "cuda.kernel", "node", 300, 10],
        [101, stream_7, "cuda.kernel", "node", 320, 40],
        [101, "first 101: CUDA runtime", "cuda.runtime", "cudaMalloc", 400, 10],
        [102, "second 102: CUDA runtime", "cuda.runtime", "cudaLaunchKernel", 500, 40],
        [102, stream_7, "cuda.kernel", SCALE, 600, 10],
        [102, stream_7, "cuda.kernel", HOSTILE_KERNEL, 700, 1],
        [102, stream_7, "cuda.memcpy", "[CUDA memcpy Host-to-Device]", 710, 10],
    ]);
    let slices = |track: &str| {
        format!(
            "SELECT pid, {track}, category, slice.name, ts, dur FROM slice JOIN track ON track.id = track_id
             LEFT JOIN thread_track t ON t.id = track_id LEFT JOIN thread ON thread.utid = t.utid
             LEFT JOIN process_track p ON p.id = track_id JOIN process ON process.upid = coalesce(p.upid, thread.upid)
             WHERE category GLOB 'cuda.*' ORDER BY ts, 2"
        )
    };
    let [perfetto, json] = traces(&cuda_sample::recorder().open(), &Selection::default());
    let beside_thread = "coalesce(thread.name || ' ' || tid || ': ', '') || track.name";
    check_trace(perfetto.path(), &[(&slices(beside_thread), expected.clone())]);
    check_trace(json.path(), &[(&slices("thread.name"), expected)]);
}

#[test]
fn details_are_arguments() {
    let args = "SELECT group_concat(arg, ' ') FROM (
                    SELECT ts, substr(key, instr(key, '.') + 1) || '=' || display_value AS arg
                    FROM slice JOIN args USING (arg_set_id) WHERE (key GLOB 'debug.*' OR key GLOB 'args.*')
                    AND (ts IN (221, 230, 320, 400) OR name IN ('[CUDA memset]', 'Event sync')) ORDER BY 1, 2
                ) GROUP BY ts";
    let gpu = "device=0 device_uuid=GPU-abababab-abab-abab-abab-abababababab";
    let expected = json!([
        [format!("bytes=128 context=1 correlation=3 {gpu} memory=Device stream=8 value=7")],
        [format!("context=1 correlation=5 {gpu} stream=7")],
        [format!(
            "bytes=4000000 context=1 correlation=2 destination_memory=Device {gpu} source_memory=Pageable stream=7"
        )],
        ["context=9 correlation=6 event=42"],
        [format!(
            "block[0]=32 block[1]=2 block[2]=1 context=1 correlation=4 {gpu} dynamic_shared_bytes=512 graph_node=2 \
             grid[0]=4 grid[1]=3 grid[2]=2 registers=16 static_shared_bytes=256 stream=7"
        )],
        ["correlation=7 result=2"],
    ]);
    check_both(&cuda_sample::recorder().open(), &Selection::default(), &[(args, expected)]);
}

#[test]
fn arrows_join_what_is_selected_and_no_more() {
    let arrows = [
        json!(["cudaLaunchKernel", 100, SCALE, 200]),
        json!(["cuMemsetD8Async", 110, "[CUDA memset]", 110]),
        json!(["cudaMemcpyAsync", 120, "[CUDA memcpy Host-to-Device]", 230]),
        json!(["cudaGraphLaunch", 200, "node", 300]),
        json!(["cudaGraphLaunch", 200, "node", 300]),
        json!(["cudaGraphLaunch", 200, "node", 320]),
        json!(["cudaLaunchKernel", 500, SCALE, 600]),
    ];
    let recording = cuda_sample::recorder().open();
    for (selection, kept) in cuda_sample::selections().iter().zip([0..7, 3..5, 1..2, 0..0]) {
        check_both(&recording, selection, &[(ARROWS, arrows[kept.clone()].into())]);
        let json = std::fs::read_to_string(&traces(&recording, selection)[1]).unwrap();
        assert_eq!([r#""ph":"s""#, r#""ph":"f""#].map(|phase| json.matches(phase).count()), [kept.len(); 2]);
    }
}

#[test]
fn work_that_is_stored_before_its_launch_has_its_arrow() {
    let recording = record(|target, recorder| {
        let early = [("too soon", 40), ("tied", 50), ("after", 70)];
        target.cuda(early.map(|(name, time)| kernel(name, 1, (0, 7), [time, time + 5]))).cuda([]).cuda([]);
        recorder.flush_events(target);
        target.cuda([call("cuGraphLaunch", 1, 100, [50, 60]), kernel("late", 1, (0, 7), [80, 90])]);
    });
    assert_eq!(timeline(&recording)[2..4], [":after 70..75", ":cuGraphLaunch 50..60"]);
    let arrows =
        [("tied", 50), ("after", 70), ("late", 80)].map(|(name, time)| json!(["cuGraphLaunch", 50, name, time]));
    let kernels = ("SELECT count(*) FROM slice WHERE category = 'cuda.kernel'", json!([[4]]));
    check_both(&recording, &Selection::default(), &[(ARROWS, json!(arrows)), kernels]);
}

#[test]
fn no_overlap_or_order_changes_a_slice_or_loses_an_arrow() {
    const LAUNCHES: u32 = 600;
    const GRAPH_NODES: u64 = 300;
    // A coarse grid of times makes many ties.
    let timed = |start: u64, length: u64| (format!("{start}+{length}"), [start, start + length]);
    let recording = record(|target, recorder| {
        for id in 1..=LAUNCHES {
            let [start, length, delay] = [37, 11, 5].map(|step| u64::from(id * step % 101));
            let (name, times) = timed(10 + start, 1 + length % 4);
            let (work, work_times) = timed(10 + start + delay % 3, 1 + delay % 7);
            target.cuda([call(&name, id, 100, times), kernel(&work, id, (0, 7), work_times)]);
            if id % 50 == 0 {
                recorder.flush_events(target);
            }
        }
        let nodes = (0..GRAPH_NODES).map(|node| timed(500 + node, 1000));
        let nodes = nodes.map(|(name, times)| kernel(&name, 999, (0, 7), times));
        target.cuda(nodes.chain([call("500+1", 999, 100, [500, 501])]));
    });
    let operations = u64::from(LAUNCHES) + GRAPH_NODES;
    let intact = "SELECT count(*) FROM slice WHERE name = ts || '+' || dur AND depth = 0";
    let joined = "WITH s AS (SELECT id, category, coalesce(extract_arg(arg_set_id, 'debug.correlation'),
                                                           extract_arg(arg_set_id, 'args.correlation')) AS c FROM slice)
                  SELECT count(*), count(DISTINCT slice_in) FROM flow JOIN s tail ON tail.id = slice_out
                  JOIN s head ON head.id = slice_in WHERE tail.c = head.c AND tail.category = 'cuda.driver'";
    let expected =
        [(intact, json!([[operations + u64::from(LAUNCHES) + 1]])), (joined, json!([[operations, operations]]))];
    check_both(&recording, &Selection::default(), &expected);
}

#[test]
fn a_domain_cannot_pass_for_cuda() {
    let recording = record(|target, _| _ = target.emit(100, [(5, in_domain("cuda.kernel", mark("m")))]));
    let category = ("SELECT category FROM slice WHERE name = 'm'", json!([["nvtx:cuda.kernel"]]));
    check_both(&recording, &Selection::default(), &[category]);
}
