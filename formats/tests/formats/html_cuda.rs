//! CUDA on the timeline page. No GPU is needed, so the browser is started from here: see tests/e2e/page/cuda.js.

use forkline_formats::model::Status;
use forkline_formats::{Recording, Time};

use crate::cupti::*;
use crate::html::{column, data_of, list, page, play};
use crate::support::{Recorder, Target, pop, push};

const US: Time = 1000;
const MS: Time = 1000 * US;
const GEMM: &str = "sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize128x128x64";
const ALL_REDUCE: &str = "ncclDevKernel_AllReduce_Sum_bf16_RING_LL";
const RELU: &str = "_ZN2at6native29vectorized_elementwise_kernelILi4EfEEviPT0_";

/// Each worker calls its own GPU device 0.
fn job(workers: u32, end: Time, mut work: impl FnMut(&mut Target, u32, u32)) -> Recording {
    let mut recorder = Recorder::new();
    recorder.root(0, 100, "torchrun train.py");
    for rank in 0..workers {
        let (id, pid) = (rank + 1, rank + 101);
        recorder.fork(id, pid, (0, 100), MS).exec(id, 2 * MS, &format!("python train.py --rank={rank}"));
        let mut target = Target::new(id, pid);
        target.cuda([device(0, 0xa0 + rank as u8, "NVIDIA H100 80GB HBM3"), context(0)]);
        work(&mut target, rank, pid);
        recorder.flush_cuda(id, target.die(end - MS)).ended(id, end - MS, Status::Exited(0));
    }
    recorder.ended(0, end, Status::Exited(0)).finish(end).open()
}

/// 20 ms of training, in which the GPU works for `2 * gemm` and 4 ms more.
fn step(index: u32, pid: u32, gemm: Time) -> Vec<Raw> {
    let (id, start) = (10 * index + 10, 20 * MS * Time::from(index + 1));
    let at = |from: Time, length: Time| [start + from * US, start + from * US + length];
    let after = 1300 + 2 * gemm / US;
    vec![
        kernel(GEMM, id + 2, (0, 7), at(1300, gemm)),
        kernel(GEMM, id + 3, (0, 7), at(1300 + gemm / US, gemm)),
        // It begins before the kernel ahead of it in the stream has ended.
        kernel(RELU, id + 4, (0, 7), at(after - 500, 1500 * US)),
        kernel(ALL_REDUCE, id + 5, (0, 20), at(after, 2800 * US)),
        memcpy(24_000_000, id, (0, 7), at(100, MS)),
        memset(4096, id + 1, (0, 7), at(1100, 200 * US)),
        stream_sync(id + 6, 20, at(2010, (after + 800) * US)),
        call("cuLaunchKernel", id + 2, pid, at(1110, 80 * US)),
        call("cudaMemcpyAsync", id, pid, at(0, 900 * US)),
        call("cudaMemsetAsync", id + 1, pid, at(950, 100 * US)),
        call("cudaLaunchKernel", id + 2, pid, at(1100, 100 * US)),
        call("cudaLaunchKernel", id + 3, pid, at(1250, 100 * US)),
        call("cudaLaunchKernel", id + 4, pid, at(1400, 100 * US)),
        call("cuLaunchKernelEx", id + 5, pid, at(1550, 100 * US)),
        call("cudaStreamSynchronize", id + 6, pid, at(2000, (after + 820) * US)),
    ]
}

#[test]
fn gpu_workers_with_no_ranges_show_at_once() {
    let recording = job(4, 200 * MS, |target, rank, pid| {
        target.cuda((0..8).flat_map(|index| step(index, pid, if rank == 2 { 2 * MS } else { 6 * MS })));
        target.cuda([call("cudaMalloc", 1, pid, [5 * MS, 15 * MS]).words(36, &[2])]);
    });
    play("cuda.workers odd.everyTab", &page(&recording));
}

#[test]
fn hostile_names_and_work_with_no_known_place_are_shown() {
    let name = format!("</script><img src=x onerror=alert(1)>{}", "W".repeat(30_000));
    let recording = job(1, 100 * MS, |target, _, pid| {
        target.emit(pid, [(10 * MS, push("step", 0)), (90 * MS, pop(0))]).cuda([
            device(1, 0xbb, "<b>GPU</b>"),
            kernel(&name, 1, (1, 7), [20 * MS, 40 * MS]),
            kernel("stray", 2, (5, 7), [40 * MS, 60 * MS]),
            stream_sync(3, u32::MAX, [60 * MS, 80 * MS]).words(28, &[u32::MAX]),
        ]);
    });
    play("cuda.odd", &page(&recording));
}

#[test]
fn a_million_kernels_and_their_calls_leave_room_for_each_other_and_for_ranges() {
    const LAUNCHES: u64 = 1_000_000;
    const RANGES: u64 = 40_000;
    const PERIOD: Time = 10 * US;
    let length = |index: u64| 2000 + index * 7919 % 4001;
    let recording = job(1, 20 * MS + LAUNCHES * PERIOD, |target, _, pid| {
        let launch = |index: u64| {
            let (id, start) = (index as u32 + 1, 10 * MS + index * PERIOD);
            let name = format!("kernel{}{}", index % 3000, "<T>".repeat(if index % 3000 < 2990 { 150 } else { 3000 }));
            let work = kernel(&name, id, (0, 7), [start + 3 * US, start + 3 * US + length(index)]);
            [call("cudaLaunchKernel", id, pid, [start, start + 7 * US + index % 1000]), work]
        };
        for first in (0..LAUNCHES).step_by(1000) {
            target.cuda((first..first + 1000).flat_map(launch));
        }
        // They are shorter than any call or kernel.
        let range = |start| [(start, push("tick", 0)), (start + 100, pop(0))];
        target.emit(pid, (0..RANGES).flat_map(|index| range(10 * MS + index * 25 * PERIOD)));
    });
    let page = page(&recording);
    let data = data_of(&page);
    let [ranges, work, calls] = ["ranges", "GPU operations", "CUDA calls"]
        .map(|family| list(&data["families"][family]["events"]["rows"]).len() as u64);
    assert!(ranges == RANGES && work > 50_000 && calls > 10_000, "{ranges} {work} {calls}");
    let rest: u64 = column(&data["rest"]["bins"], "total").iter().sum();
    assert_eq!(rest + work + calls, 2 * LAUNCHES);
    let busy: u64 = column(&data["busy"]["bins"], "total").iter().sum();
    assert_eq!(busy, (0..LAUNCHES).map(length).sum::<u64>(), "the work that is left out counts too");
    play("cuda.summary", &page);
}
