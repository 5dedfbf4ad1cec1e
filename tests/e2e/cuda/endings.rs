//! However a program ends, what had finished is kept, or `explain` says that it was not.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::DEMANGLED;
use crate::support::{Lab, wait_until};

#[test]
fn no_ending_but_sigkill_loses_anything() {
    let lab = Lab::with_cuda();
    for ending in ["", "_exit", "quick_exit", "exec true", "fexecve", "term", "abort", "crash", "catch term"] {
        println!("ending by {ending}");
        lab.undisturbed(&format!("sh -c 'ulimit -c 0; ./uses_cuda init 5 {ending}; echo $?'")).assert_whole(5, 1);
    }
}

#[test]
fn without_a_tracer_a_programs_own_endings_lose_nothing() {
    let lab = Lab::with_cuda().with("denies_ptrace");
    for ending in ["", "_exit", "exec true"] {
        lab.sh(&format!("./denies_ptrace forkline profile -fo run ./uses_cuda init 5 {ending}"));
        lab.open("run").assert_whole(5, 1);
    }
}

#[test]
fn recording_goes_on_after_an_exec_whether_it_fails_or_not() {
    let recorded = Lab::with_cuda().undisturbed("./uses_cuda init 1 failed-exec 2 exec ./uses_cuda init 4");
    recorded.assert_whole(7, 1);
    assert_eq!(recorded.one::<u32>("SELECT count(DISTINCT correlationId) FROM CUPTI_ACTIVITY_KIND_KERNEL"), 7);
}

#[test]
fn a_child_of_a_cuda_process_neither_hangs_nor_repeats_its_records() {
    let lab = Lab::with_cuda();
    for child in ["fork", "fork _exit", "fork exec true", "fork term", "spawn"] {
        lab.undisturbed(&format!("./uses_cuda init 5 {child}")).assert_whole(5, 1);
    }
}

#[test]
fn work_that_never_finished_is_counted_and_explained() {
    let (_, recorded) = Lab::with_cuda().profile("./uses_cuda init 2 unfinished 3");
    assert_eq!((recorded.kernels(), recorded.lost()), (vec![format!("{DEMANGLED}|5|1")], 1));
    assert!(recorded.findings("events-dropped")[0].contains("unfinished"));
}

#[test]
fn sigkill_keeps_what_was_flushed_even_before_a_kernel_that_hangs() {
    let lab = Lab::with_cuda();
    let job = lab.start("exec forkline profile -o run ./uses_cuda init 2000 unfinished wait");
    let pid = Pid::from_raw(job.line().parse().unwrap());
    let all = [format!("{DEMANGLED}|2000|1")];
    wait_until("the growing file has them", || {
        lab.path("run.forkline").metadata().is_ok_and(|file| file.len() > 0) && lab.open("run").kernels() == all
    });
    kill(pid, Signal::SIGKILL).unwrap();
    assert!(job.finish().stderr.contains("cuda-tail-lost"));
    let recorded = lab.open("run");
    assert_eq!((recorded.kernels(), recorded.cuda_codes()), (all.to_vec(), vec!["cuda-tail-lost"]));
}

#[test]
fn cupti_is_turned_off_when_forkline_dies() {
    let lab = Lab::with_cuda();
    let job = lab.start("exec forkline profile -o run ./uses_cuda init 5 wait profiler 1 report");
    let threads = format!("cat /proc/{}/task/*/comm", job.line());
    wait_until("the flusher has started", || lab.sh(&threads).stdout.contains("forkline-cuda"));
    kill(job.pid(), Signal::SIGKILL).unwrap();
    wait_until("the flusher has ended", || !lab.sh(&threads).stdout.contains("forkline-cuda"));
    assert!(job.finish().stdout.ends_with("thread id type 0\nkind 10, on the wall clock: 1\n"));
}
