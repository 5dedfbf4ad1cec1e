//! The reports on CUDA: their exact figures, and their agreement with the exports.

use forkline_formats::analysis::reports;
use forkline_formats::analysis::reports::REPORTS;
use forkline_formats::analysis::stats::{self, Cell, GroupBy, Query, Table};
use forkline_formats::{Recording, Selection};
use serde_json::json;

use crate::cuda_sample::{self, SCALE, record};
use crate::cuda_traces::traces;
use crate::cupti::*;
use crate::perfetto::check_trace;
use crate::sqlite::Export;
use crate::support::*;

const SPREAD: &str = "Avg (ns),Med (ns),Min (ns),Max (ns),StdDev (ns)";

fn table<'a>(recording: &'a Recording, report: &str, selection: &Selection, by_process: bool) -> Table<'a> {
    let by = if by_process { GroupBy::Process } else { GroupBy::Nothing };
    reports::find(report).unwrap().run(recording, &Query { selection: selection.clone(), by }).unwrap()
}

fn lines(write: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>) -> Vec<String> {
    let mut out = Vec::new();
    write(&mut out).unwrap();
    String::from_utf8(out).unwrap().lines().map(str::to_owned).collect()
}

fn csv(recording: &Recording, report: &str, selection: &Selection) -> Vec<String> {
    lines(|out| stats::write_csv(vec![table(recording, report, selection, false)], out))
}

fn sample_csv(report: &str) -> Vec<String> {
    csv(&cuda_sample::recorder().open(), report, &Selection::default())
}

/// The named columns of each row, in order of text, as [`Export::rows`] gives them.
fn columns(table: &Table, headings: &[&str]) -> Vec<String> {
    let cell = |cells: &[Cell], heading| match &cells[table.headings.iter().position(|it| it == heading).unwrap()] {
        Cell::Text(words) => words.clone(),
        Cell::Megabytes(bytes) => bytes.to_string(),
        number => number.to_json().to_string(),
    };
    sorted(
        table.rows.iter().map(|row| Vec::from_iter(headings.iter().map(|it| cell(&row.cells, it))).join("|")).collect(),
    )
}

fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

#[test]
fn calls_kernels_and_copies_add_up_over_processes() {
    let calls = [
        &format!("Time (%),Total Time (ns),Num Calls,{SPREAD},Name"),
        "56.6,150,1,150.0,150.0,150,150,0.0,cudaStreamSynchronize",
        "22.6,60,2,30.0,30.0,20,40,14.1,cudaLaunchKernel",
        "7.5,20,1,20.0,20.0,20,20,0.0,cuLaunchKernel",
    ];
    assert_eq!(sample_csv("cuda_api_sum")[..4], calls);
    let kernels = [
        &format!("Time (%),Total Time (ns),Instances,{SPREAD},Name"),
        "68.7,90,3,30.0,40.0,10,40,17.3,node",
        &format!("30.5,40,2,20.0,20.0,10,30,14.1,{SCALE}"),
        r#"0.8,1,1,1.0,1.0,1,1,0.0,"'='); DROP TABLE x; --""é""""#,
    ];
    assert_eq!(sample_csv("cuda_gpu_kern_sum"), kernels);
    let times = [
        &format!("Time (%),Total Time (ns),Count,{SPREAD},Operation"),
        "90.9,50,2,25.0,25.0,10,40,21.2,[CUDA memcpy Host-to-Device]",
        "9.1,5,1,5.0,5.0,5,5,0.0,[CUDA memset]",
    ];
    assert_eq!(sample_csv("cuda_gpu_mem_time_sum"), times);
    let sizes = [
        "Total (MB),Count,Avg (MB),Med (MB),Min (MB),Max (MB),StdDev (MB),Operation",
        "4.000003,2,2.000002,2.000002,0.000003,4.000000,2.828425,[CUDA memcpy Host-to-Device]",
        "0.000128,1,0.000128,0.000128,0.000128,0.000128,0.000000,[CUDA memset]",
    ];
    assert_eq!(sample_csv("cuda_gpu_mem_size_sum"), sizes);
}

#[test]
fn a_range_is_projected_whole_onto_what_its_thread_launched() {
    let expected = [
        "Range,Style,Total Proj Time (ns),Total Range Time (ns),Range Instances,Proj Avg (ns),Proj Med (ns),\
         Proj Min (ns),Proj Max (ns),Proj StdDev (ns),Total GPU Ops,Avg GPU Ops,Avg Range Lvl,Avg Num Child",
        ":step,PushPop,80,170,2,40.0,40.0,10,70,42.4,3,1.5,0.0,1.0",
        ":forward,PushPop,70,30,1,70.0,70.0,70,70,0.0,2,2.0,1.0,0.0",
        ":request,StartEnd,60,115,1,60.0,60.0,60,60,0.0,3,3.0,0.0,0.0",
    ];
    assert_eq!(sample_csv("nvtx_gpu_proj_sum"), expected);
    let after_the_launches = Selection { from: Some(131), to: Some(132), ..Selection::default() };
    let rows = csv(&cuda_sample::recorder().open(), "nvtx_gpu_proj_sum", &after_the_launches);
    assert_eq!(rows[1..], [":step,PushPop,70,100,1,70.0,70.0,70,70,0.0,2,2.0,0.0,2.0"]);
}

#[test]
fn a_graph_is_projected_whole_in_whatever_order_it_is_stored() {
    let recording = record(|target, recorder| {
        let nodes = |first: u64| (first..first + 50).map(|time| kernel("node", 1, (0, 7), [time, time + 1]));
        target.emit(100, [(10, push("replay", 0)), (30, pop(0))]).cuda(nodes(100)).cuda([]).cuda([]);
        recorder.flush_events(target);
        target.cuda(nodes(200).chain([call("cuGraphLaunch", 1, 100, [20, 25]), kernel("stray", 2, (0, 7), [5, 900])]));
    });
    let rows = csv(&recording, "nvtx_gpu_proj_sum", &Selection::default());
    assert_eq!(rows[1..], [":replay,PushPop,150,20,1,150.0,150.0,150,150,0.0,100,100.0,0.0,0.0"]);
}

#[test]
fn reports_agree_with_sql_and_with_the_trace_processor() {
    let recording = cuda_sample::recorder().open();
    let memory = "(SELECT start, end, bytes, globalPid, '[CUDA memcpy ' || label || ']' AS value
                   FROM CUPTI_ACTIVITY_KIND_MEMCPY JOIN ENUM_CUDA_MEMCPY_OPER ON id = copyKind
                   UNION ALL SELECT start, end, bytes, globalPid, '[CUDA memset]' FROM CUPTI_ACTIVITY_KIND_MEMSET)";
    let calls = "(SELECT *, globalTid AS globalPid FROM CUPTI_ACTIVITY_KIND_RUNTIME JOIN StringIds ON id = nameId)";
    let kernels = "CUPTI_ACTIVITY_KIND_KERNEL JOIN StringIds ON id = demangledName";
    let reports = [
        ("cuda_api_sum", ["Name", "Num Calls", "Total Time (ns)"], "end - start", calls),
        ("cuda_gpu_kern_sum", ["Name", "Instances", "Total Time (ns)"], "end - start", kernels),
        ("cuda_gpu_mem_time_sum", ["Operation", "Count", "Total Time (ns)"], "end - start", memory),
        ("cuda_gpu_mem_size_sum", ["Operation", "Count", "Total (MB)"], "bytes", memory),
    ];
    for selection in cuda_sample::selections() {
        let (export, mut timed) = (Export::new(&recording, &selection), Vec::new());
        for (report, [name, count, total], measure, source) in reports {
            let sql = format!("SELECT globalPid >> 24, value, count(*), sum({measure}) FROM {source} GROUP BY 1, 2");
            let by_process = columns(&table(&recording, report, &selection, true), &["PID", name, count, total]);
            assert_eq!(by_process, sorted(export.rows(&sql)), "{report} {selection:?}");
            if measure != "bytes" {
                timed.extend(columns(&table(&recording, report, &selection, false), &[name, count, total]));
            }
        }
        let sums = "SELECT name || '|' || count(*) || '|' || sum(dur) FROM slice
                    WHERE category GLOB 'cuda.*' AND category != 'cuda.sync' GROUP BY name ORDER BY 1";
        let expected = json!(Vec::from_iter(sorted(timed).into_iter().map(|line| [line])));
        assert_ne!(expected, json!([]));
        for trace in traces(&recording, &selection) {
            check_trace(trace.path(), &[(sums, expected.clone())]);
        }
    }
}

#[test]
fn projections_agree_with_sql() {
    let recording = cuda_sample::recorder().open();
    let operations = ["KERNEL", "MEMCPY", "MEMSET"]
        .map(|kind| format!("SELECT start, end, globalPid, correlationId FROM CUPTI_ACTIVITY_KIND_{kind}"))
        .join(" UNION ALL ");
    let expected = Export::new(&recording, &Selection::default()).rows(&format!(
        "SELECT o.globalPid >> 24, ':' || text, max(o.end) - min(o.start), count(*)
         FROM NVTX_EVENTS r JOIN ({operations}) o ON o.globalPid = r.globalTid >> 24 << 24 AND o.correlationId IN (
             SELECT correlationId FROM CUPTI_ACTIVITY_KIND_RUNTIME c
             WHERE c.globalTid = r.globalTid AND c.start BETWEEN r.start AND r.end
         ) GROUP BY r.rowid"
    ));
    let table = table(&recording, "nvtx_gpu_proj_sum", &Selection::default(), true);
    let rows = columns(&table, &["PID", "Range", "Total Proj Time (ns)", "Total GPU Ops"]);
    assert_eq!((rows.len(), rows), (4, sorted(expected)));
}

#[test]
fn reports_run_together_as_they_do_alone_and_only_with_cuda() {
    let (recording, all) = (cuda_sample::recorder().open(), Query::default());
    let together = stats::run_all(&Vec::from_iter(REPORTS), &recording, &all).unwrap();
    let alone = Vec::from_iter(REPORTS.iter().map(|report| report.run(&recording, &all).unwrap()));
    assert_eq!(lines(|out| stats::write_json(together, true, out)), lines(|out| stats::write_json(alone, true, out)));
    let plain = crate::sample::recorder().open();
    let without = reports::all_with_data(&plain, &all).unwrap();
    assert_eq!(Vec::from_iter(without.iter().map(|it| it.report.name)), ["nvtx_sum", "process_sum", "critical_path"]);
}

#[test]
fn only_people_see_a_long_kernel_name_abbreviated() {
    let name = format!("void at::native::each<at::\x1bAdd, {}>(int)", "std::array<char*, 3>, ".repeat(200));
    let recording = record(|target, _| _ = target.cuda([kernel(&name, 1, (0, 7), [10, 20])]));
    let tables = |by_process| vec![table(&recording, "cuda_gpu_kern_sum", &Selection::default(), by_process)];
    for (by_process, width, chars) in [(false, None, 120), (false, Some(100), 37), (true, None, 60)] {
        let row = lines(|out| stats::write_columns(tables(by_process), stats::Extent::Top, out, width)).remove(3);
        let shown = &row[row.find(r"each<\x1bAdd, array<char*, 3>, ").unwrap()..row.find('…').unwrap()];
        assert_eq!(shown.chars().count() + 1, chars, "{row}");
    }
    assert!(csv(&recording, "cuda_gpu_kern_sum", &Selection::default())[1].contains(&name.replace('\x1b', r"\x1b")));
    let json = lines(|out| stats::write_json(tables(false), false, out)).concat();
    assert_eq!(serde_json::from_str::<serde_json::Value>(&json).unwrap()[0]["Name"], name);
}
