//! Training loops with one planted cause each, replayed as CUPTI's records and samples. Times are in microseconds.

use std::sync::Arc;

use forkline_formats::analysis::stats::Query;
use forkline_formats::analysis::why::{self, Answer, CauseKind};
use forkline_formats::assemble::SampleEncoder;
use forkline_formats::model::{Blocked, Measure, ObjectKind, Sample, Status, ThreadState, WaitObject};
use forkline_formats::{Change, ProcessId, Recording, Selection};
use forkline_wire::wait::Summary;
use forkline_wire::{Kind, Record, bytes_of, osrt};

use crate::cupti::*;
use crate::sampler::{csv, stack};
use crate::sqlite::Export;
use crate::support::{Recorder, Target, pop, push};

const US: u64 = 1000;
const MAIN: u32 = 100;
const WORKER: u32 = 101;
const BACKWARD: u32 = 110;
const IMPORTS: u64 = 2_000_000;
const STEPS: u64 = 40;

/// The main thread goes from one activity to the next. Its worker only decodes.
struct Job {
    target: Target,
    records: Vec<Raw>,
    samples: Vec<Sample>,
    now: u64,
    gpu_free: u64,
    worker_end: u64,
    correlation: u32,
}

impl Job {
    fn train(mut step: impl FnMut(&mut Self)) -> Recording {
        let (target, records) = (Target::new(0, MAIN), vec![device(0, 0xab, "H100"), context(0)]);
        let mut job =
            Self { target, records, samples: Vec::new(), now: 0, gpu_free: 0, worker_end: IMPORTS + 1, correlation: 0 };
        job.run("main:1 load_model:5", IMPORTS);
        for _ in 0..STEPS {
            step(&mut job);
        }
        job.synchronise("main:9");
        job.finish()
    }

    fn sample(&mut self, frames: &str, state: ThreadState, kind: Option<ObjectKind>) {
        let blocked =
            kind.map(|kind| Arc::new(Blocked { objects: vec![WaitObject::new(kind, 7)], ..Blocked::default() }));
        let (time, measure) = ((self.now + 1) * US, Measure::Wall(state));
        self.samples.push(Sample { tid: MAIN, time, measure, stack: stack(frames), blocked });
    }

    fn run(&mut self, frames: &str, time: u64) {
        self.sample(frames, ThreadState::OnCpu, None);
        self.now += time;
    }

    fn call(&mut self, name: &str, tid: u32, time: u64) {
        self.correlation += 1;
        self.records.push(call(name, self.correlation, tid, [self.now * US, (self.now + time) * US]));
        self.now += time;
    }

    /// Each launch takes 100 µs, with a query.
    fn launch(&mut self, tid: u32, name: &str, count: u64, each: u64) {
        for _ in 0..count {
            self.call("cudaGetDevice", tid, 1);
            self.call("cudaLaunchKernel", tid, 99);
            let start = self.now.max(self.gpu_free);
            self.gpu_free = start + each;
            self.records.push(kernel(name, self.correlation, (0, 7), [start * US, self.gpu_free * US]));
        }
    }

    fn forward(&mut self, each: u64) {
        self.launch(MAIN, "conv", 1, each);
        self.run("main:2 forward:20", 0);
        self.launch(MAIN, "conv", 99, each);
    }

    /// It spins.
    fn synchronise(&mut self, frames: &str) {
        self.run(frames, 0);
        self.call("cudaStreamSynchronize", MAIN, self.gpu_free.saturating_sub(self.now) + 5);
    }

    fn log_gradients(&mut self) {
        for nth in 0..50 {
            self.launch(MAIN, "norm", 1, 2);
            self.call("cudaStreamSynchronize", MAIN, 5);
            if nth == 1 {
                self.run("main:3 log_gradients:30", 0);
            }
        }
    }

    fn wait_for_batch(&mut self, time: u64) {
        self.sample("main:4", ThreadState::Sleeping, Some(ObjectKind::Pipe));
        let fields = Summary { kind: ObjectKind::Pipe, id: 7, waker: WORKER, ..Summary::default() }.encode();
        let (arg, id) = (osrt::id_of("read") as u32, Some(self.now * US));
        self.now += time;
        self.worker_end = self.now + 1;
        self.target.emit(
            MAIN,
            [(self.now * US, Record { arg, id, fields: bytes_of(&fields), ..Record::new(Kind::BlockingCall) })],
        );
    }

    fn finish(mut self) -> Recording {
        let (mut recorder, end) = (Recorder::new(), (self.now + 10) * US);
        recorder.root(0, MAIN, "train").fork(1, WORKER, (0, MAIN), IMPORTS * US).exec(1, IMPORTS * US, "worker");
        recorder.change(0, Change::ThreadStarted { tid: BACKWARD, time: 1, creator: None });
        recorder.change(0, Change::ThreadNamed { tid: BACKWARD, name: "pt_autograd_0".into() });
        recorder.change(0, Change::PythonSampled);
        let first = self.samples[0].clone();
        let decoding =
            vec![Sample { tid: WORKER, time: IMPORTS * US, stack: stack("decode_sample:40"), ..first.clone() }];
        for (id, pid, samples) in [(0, MAIN, self.samples), (1, WORKER, decoding)] {
            let mut encoder = SampleEncoder::new(ProcessId(id), pid, 0);
            let last = Sample { tid: pid, time: end, measure: Measure::End, stack: stack(""), blocked: None };
            samples.iter().chain([&last]).for_each(|sample| encoder.add(sample));
            encoder.flush().into_iter().for_each(|chunk| recorder.append(chunk));
        }
        recorder.flush_cuda(0, self.target.cuda(self.records).die(end));
        recorder.ended(1, self.worker_end * US, Status::Exited(0)).ended(0, end, Status::Exited(0)).finish(end).open()
    }
}

fn answer(recording: &Recording) -> Answer {
    why::answers(recording, &Selection::default()).unwrap().remove(0)
}

/// `(kind, function, percent of its phase)` for each cause that has a tenth of that.
fn causes(recording: &Recording) -> Vec<(CauseKind, String, u64)> {
    let answer = answer(recording);
    let percent =
        |cause: &why::Cause| (10.0 * cause.time_ns as f64 / answer.phase_ns(cause) as f64).round() as u64 * 10;
    let large = answer.causes.iter().filter(|cause| percent(cause) > 0);
    large.map(|cause| (cause.kind, cause.function.clone().unwrap_or_default(), percent(cause))).collect()
}

/// The chosen columns of a report's rows.
fn report(recording: &Recording, name: &str, columns: &[usize]) -> Vec<String> {
    let pick = |row: &String| Vec::from_iter(columns.iter().map(|&at| row.split(',').nth(at).unwrap())).join("|");
    csv(recording, name, &Query::default())[1..].iter().map(pick).collect()
}

fn start_up() -> (CauseKind, String, u64) {
    (CauseKind::Cpu, "load_model".into(), 100)
}

#[test]
fn a_clean_loop_is_bound_by_its_launches_and_its_start_up_is_set_apart() {
    let recording = Job::train(|job| job.forward(30));
    assert_eq!(causes(&recording), [(CauseKind::Launch, String::new(), 100), start_up()]);
    let steady = answer(&recording).steady.unwrap();
    assert_eq!((steady.time_ns, steady.gpu_busy_ns), ((STEPS * 10_000 - 70) * US, STEPS * 3000 * US));

    let idle = csv(&recording, "gpu_idle_sum", &Query::default());
    assert!(idle[1].ends_with("steady,launching,GPU-abababab (H100),train,forward (a.py:1)"), "{idle:?}");
    assert!(
        idle.iter().any(|row| row.contains("start-up,running,") && row.ends_with("load_model (a.py:1)")),
        "{idle:?}"
    );
    let ns = |text: &String| text.replace("ms", "000000").parse::<u64>().unwrap();
    assert_eq!(
        report(&recording, "gpu_idle_sum", &[1]).iter().map(ns).sum::<u64>(),
        (IMPORTS + STEPS * 7000 + 30) * US
    );
}

#[test]
fn an_idle_gpu_leads_through_its_launchers_wait_into_a_worker() {
    let recording = Job::train(|job| {
        job.wait_for_batch(90_000);
        job.forward(30);
    });
    assert_eq!(causes(&recording)[0], (CauseKind::Cpu, "decode_sample".into(), 100));
    assert_eq!(report(&recording, "gpu_idle_sum", &[2, 3, 5, 6])[0], "steady|running|worker|decode_sample (a.py:1)");
}

#[test]
fn repeated_synchronisations_come_before_the_launches_that_any_job_has() {
    let recording = Job::train(|job| {
        job.forward(30);
        job.log_gradients();
    });
    let expected = [(CauseKind::Sync, "log_gradients".into(), 30), (CauseKind::Launch, String::new(), 70), start_up()];
    assert_eq!(causes(&recording), expected);
    assert_eq!(report(&recording, "gpu_python_sum", &[1, 2, 3, 4])[0], "120ms|seen|forward (a.py:20)|conv");
}

#[test]
fn a_spinning_synchronisation_is_a_wait_and_work_that_the_gpu_hid_is_no_cause() {
    let recording = Job::train(|job| {
        job.forward(1000);
        job.run("main:5 hidden:50", 40_000);
        job.synchronise("main:6 fetch_loss:60");
    });
    assert_eq!(causes(&recording), [(CauseKind::Gpu, "fetch_loss".into(), 100), start_up()]);
    assert_eq!(report(&recording, "wait_sum", &[2, 4, 5]), [format!("{STEPS}|gpu|the GPU")]);
    let rows = csv(&recording, "python_sum", &Query::default());
    let (headings, row) =
        (Vec::from_iter(rows[0].split(',')), rows.iter().find(|it| it.contains("fetch_loss")).unwrap());
    let running = headings.iter().position(|heading| *heading == "Running (ns)").unwrap();
    assert_eq!(row.split(',').nth(running), Some("0"), "{rows:?}");
}

#[test]
fn a_job_of_a_few_kernels_has_no_start_up_to_set_apart() {
    let recording = Job::train(|job| job.launch(MAIN, "conv", 1, 10_000));
    assert!(answer(&recording).steady.is_none());
    assert_eq!(causes(&recording)[0], (CauseKind::Cpu, "load_model".into(), 80));
}

#[test]
fn a_range_has_the_backward_pass_that_another_thread_launched_for_it() {
    let recording = Job::train(|job| {
        job.target.emit(MAIN, [(job.now * US, push("step", 0))]);
        job.forward(30);
        job.launch(BACKWARD, "conv_grad", 200, 30);
        job.target.emit(MAIN, [(job.now * US - 1, pop(0))]);
    });
    assert_eq!(report(&recording, "nvtx_gpu_proj_sum", &[0, 11]), [":step|300.0"]);
}

#[test]
fn brief_queries_are_counted_and_left_off_the_page() {
    let recording = Job::train(|job| job.forward(30));
    assert!(report(&recording, "cuda_api_sum", &[1, 2, 8]).contains(&"4ms|4000|cudaGetDevice".to_owned()));
    let data = crate::html::data_of(&crate::html::page(&recording));
    let (families, tables) = (data["families"].to_string(), data["tables"].to_string());
    assert!(
        families.contains("cudaLaunchKernel")
            && !families.contains("cudaGetDevice")
            && tables.contains("cudaGetDevice")
    );
}

#[test]
fn the_trace_lists_operations_in_order_with_the_columns_that_scripts_expect() {
    let recording = crate::cuda_sample::record(|target, _| {
        target.cuda([memcpy(2_500_000, 2, (0, 8), [5000, 6000]), kernel("k", 1, (0, 7), [100, 130])]);
    });
    assert_eq!(
        csv(&recording, "cuda_gpu_trace", &Query::default()),
        [
            "Start (ns),Duration (ns),CorrId,GrdX,GrdY,GrdZ,BlkX,BlkY,BlkZ,Reg/Trd,StcSMem (MB),DymSMem (MB),Bytes (MB),\
             Throughput (MB/s),SrcMemKd,DstMemKd,Device,Ctx,Strm,Name",
            "100,30,1,4,3,2,32,2,1,16,0.000256,0.000512,,,,,A (0),1,7,k",
            "5000,1000,2,,,,,,,,,,2.500000,2500000.0,Pageable,Device,A (0),1,8,[CUDA memcpy Host-to-Device]",
        ]
    );
}

#[test]
fn memory_is_the_sum_of_what_is_allocated_whatever_the_order_of_the_records() {
    let recording = crate::cuda_sample::record(|target, _| {
        let unseen = allocation(9, None, 250);
        target.cuda([allocation(1, None, 300), allocation(2, Some(50), 200), allocation(1, Some(700), 100), unseen]);
    });
    let rows = Export::new(&recording, &Selection::default()).rows("SELECT start, value FROM FORKLINE_GPU_COUNTERS");
    assert_eq!(rows, ["100|700", "200|750", "300|50", "1000000|0"]);
}

#[test]
fn a_device_id_that_ranks_give_to_different_gpus_joins_to_one_row() {
    let mut recorder = Recorder::new();
    recorder.root(0, 100, "rank0").fork(1, 101, (0, 100), 1);
    for id in 0..2 {
        let mut target = Target::new(id, 100 + id);
        recorder.flush_cuda(id, target.cuda([device(0, id as u8, "H100"), kernel("k", 1, (0, 7), [5, 9])]).die(10));
    }
    let export = Export::new(&recorder.finish(10).open(), &Selection::default());
    let sql = "SELECT name, uuid, count(*) FROM CUPTI_ACTIVITY_KIND_KERNEL JOIN TARGET_INFO_GPU ON id = deviceId";
    assert_eq!(export.rows(sql), ["H100||2"]);
    assert_eq!(
        export.rows("SELECT duration, (SELECT count(*) FROM CUDA_GRAPH_NODE_EVENTS) FROM ANALYSIS_DETAILS"),
        ["10|0"]
    );
}
