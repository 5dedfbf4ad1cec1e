//! A recording with one of everything from CUDA, for the exporters and the reports.

use forkline_formats::model::Status;
use forkline_formats::{Change, Recording, Selection};

use crate::cupti::*;
use crate::support::*;

pub const SCALE: &str = "void ns::scale<float>(float*)";
pub const HOSTILE_KERNEL: &str = "='); DROP TABLE x; --\"é\"";
pub const EVENTS: u64 = 24;
const SCALE_SYMBOL: &str = "_ZN2ns5scaleIfEEvPT_";

/// A launcher, pid 100, with two workers. They share a GPU, which is device 0 to pid 101 and device 1 to pid 102.
pub fn recorder() -> Recorder {
    let mut recorder = Recorder::new();
    recorder.root(0, 100, "launch").fork(1, 101, (0, 100), 5).exec(1, 6, "first").fork(2, 102, (0, 100), 7);
    recorder.exec(2, 8, "second").change(1, Change::ThreadStarted { tid: 111, time: 9, creator: None });
    recorder.flush_cuda(1, &mut first()).flush_cuda(2, &mut second());
    for id in 0..3 {
        recorder.ended(id, 1000, Status::Exited(0));
    }
    recorder.finish(1000);
    recorder
}

fn first() -> Target {
    let ranges = [
        (90, push("step", 0)),
        (95, push("forward", 1)),
        (125, pop(1)),
        (126, push("idle", 1)),
        (128, pop(1)),
        (135, start("request", 1)),
        (190, pop(0)),
    ];
    let node = |number, stream, times| kernel("node", 4, (0, stream), times).words(144, &[number]);
    let mut target = Target::new(1, 101);
    target.emit(101, ranges).emit(111, [(250, end(1))]).cuda([
        device(0, 0xab, "H100"),
        context(0),
        kernel(SCALE_SYMBOL, 1, (0, 7), [200, 230]),
        call("cuLaunchKernel", 1, 101, [100, 120]),
        call("cudaLaunchKernel", 1, 101, [100, 120]),
        call("cudaMemcpyAsync", 2, 101, [120, 130]),
        memcpy(4_000_000, 2, (0, 7), [230, 270]),
        call("cuMemsetD8Async", 3, 111, [110, 115]),
        memset(128, 3, (0, 8), [105, 110]),
        call("cudaGraphLaunch", 4, 101, [200, 210]),
        node(1, 7, [300, 340]),
        node(2, 7, [320, 360]),
        node(3, 8, [300, 310]),
        call("cudaStreamSynchronize", 5, 101, [220, 370]),
        stream_sync(5, 7, [221, 369]),
        stream_sync(6, u32::MAX, [300, 400]).bytes(4, &[1]).words(28, &[9, u32::MAX, 42]),
        call("cudaMalloc", 7, 101, [400, 410]).words(36, &[2]),
    ]);
    target.die(1000);
    target
}

fn second() -> Target {
    let mut target = Target::new(2, 102);
    target.emit(102, [(490, push("step", 0)), (560, pop(0))]).cuda([
        device(1, 0xab, "H100"),
        call("cudaLaunchKernel", 1, 102, [500, 540]),
        kernel(SCALE_SYMBOL, 1, (1, 7), [600, 610]),
        kernel(HOSTILE_KERNEL, 2, (1, 7), [700, 701]),
        memcpy(3, 3, (1, 7), [710, 720]),
    ]);
    target.die(1000);
    target
}

/// Each cuts some launches from their work.
pub fn selections() -> [Selection; 4] {
    let between = |from, to| Selection { from: Some(from), to: Some(to), ..Selection::default() };
    [Selection::default(), between(205, 315), between(0, 150), Selection { pids: vec![102], ..between(550, 1000) }]
}

/// One process, pid 100.
pub fn record(work: impl FnOnce(&mut Target, &mut Recorder)) -> Recording {
    let (mut recorder, mut target) = (Recorder::new(), Target::new(0, 100));
    work(target.cuda([device(0, 1, "A")]), recorder.root(0, 100, "app"));
    recorder.flush_cuda(0, target.die(1_000_000)).finish(1_000_000).open()
}
