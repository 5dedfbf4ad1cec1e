//! CUDA in windows, in sessions, and after an attach.

use crate::support::{Job, Lab, may_attach, skip_unless};

fn launch_kernels(job: &mut Job, count: u32) {
    job.send(&format!("{count}\n"));
    job.line();
}

#[test]
fn the_profiler_api_opens_and_closes_windows_exactly() {
    let lab = Lab::with_cuda();
    let command = "./uses_cuda init 1 start 20 start 300 stop 4000 start 50000 stop 600000";
    lab.profile(&format!("-t nvtx -c cudaProfilerApi {command}")).1.assert_whole(320, 1);
    lab.profile(&format!("-c cudaProfilerApi --capture-range-end repeat {command}")).1.assert_whole(50320, 1);
    let (run, recorded) = lab.profile("-c cudaProfilerApi ./uses_cuda init 5");
    assert!(run.stderr.contains("cudaProfilerStart") && recorded.kernels().is_empty(), "{run:?}");
}

#[test]
fn a_target_that_subscribes_gets_the_place_of_our_trigger() {
    let (run, recorded) = Lab::with_cuda().profile("-c cudaProfilerApi ./uses_cuda init start 3 subscribe");
    assert_eq!((&*run.stdout, recorded.cuda_codes()), ("0\n", vec!["cupti-in-use"]));
}

#[test]
fn cupti_is_on_when_start_returns_and_flushed_when_stop_does() {
    let lab = Lab::with_cuda();
    let mut job = lab.start("exec forkline launch ./uses_cuda init serve");
    job.line();
    for count in [7, 800] {
        launch_kernels(&mut job, 50);
        lab.sh("forkline start -fo run").ok();
        launch_kernels(&mut job, count);
        lab.sh("forkline stop").ok();
        lab.open("run").assert_whole(count, 1);
    }
}

#[test]
fn running_processes_have_their_kernels_in_each_attach() {
    skip_unless!(may_attach(), "Yama forbids attaching");
    let lab = Lab::with_cuda();
    let mut jobs =
        ["init serve", "init serve", "wait init serve"].map(|steps| lab.start(&format!("exec ./uses_cuda {steps}")));
    let pids = jobs.each_ref().map(Job::line).join(" ");
    let first = lab.attach(&pids, || {
        jobs[2].send("\n");
        jobs[2].line();
        jobs.iter_mut().for_each(|job| launch_kernels(job, 10));
    });
    first.assert_whole(30, 3);
    for _ in 0..3 {
        jobs.iter_mut().for_each(|job| launch_kernels(job, 1000));
        lab.attach(&pids, || jobs.iter_mut().for_each(|job| launch_kernels(job, 5))).assert_whole(15, 3);
    }
}

#[test]
fn an_attach_leaves_cupti_to_a_profiler_that_started_since_the_last() {
    skip_unless!(may_attach(), "Yama forbids attaching");
    let lab = Lab::with_cuda();
    let mut job = lab.start("exec ./uses_cuda init wait profiler wait 1 report");
    let pid = job.line();
    assert!(lab.attach(&pid, || {}).cuda_codes().is_empty());
    job.send("\n");
    assert_eq!([job.line(), job.line()][0], "thread id type 0");
    assert_eq!(lab.attach(&pid, || {}).cuda_codes(), ["cupti-in-use"]);
    assert_eq!(job.finish().ok().stdout, "kind 10, on the wall clock: 1\n");
}
