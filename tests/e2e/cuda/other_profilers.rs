//! A target that uses CUPTI itself gets the profile that it would have had.

use super::DEMANGLED;
use crate::support::Lab;

#[test]
fn a_profiler_that_starts_later_is_given_cupti_as_new() {
    let recorded = Lab::with_cuda().undisturbed("./uses_cuda load libcupti.so.13 init 5 profiler 3 report");
    assert_eq!((recorded.kernels(), recorded.cuda_codes()), (vec![format!("{DEMANGLED}|5|1")], vec!["cupti-in-use"]));
    assert!(recorded.findings("cupti-in-use")[0].starts_with("it called cuptiActivityRegisterCallbacks at "));
}

#[test]
fn a_profiler_that_begins_by_reading_the_clock_gets_the_usual_one() {
    let recorded = Lab::with_cuda().undisturbed("./uses_cuda load libcupti.so.13 init 5 timestamp");
    assert!(recorded.findings("cupti-in-use")[0].starts_with("it called cuptiGetTimestamp at "));
}

#[test]
fn a_profiler_that_started_first_keeps_it() {
    let recorded = Lab::with_cuda().undisturbed("./uses_cuda load libcupti.so.13 profiler init 3 report");
    assert_eq!((recorded.kernels().len(), recorded.cuda_codes()), (0, vec!["cupti-in-use"]));
}

#[test]
fn a_cupti_that_is_only_loaded_is_not_in_use() {
    Lab::with_cuda().undisturbed("./uses_cuda load libcupti.so.13 init 5").assert_whole(5, 1);
}

#[test]
fn a_driver_that_serves_another_copy_is_explained() {
    let lab = Lab::with_driver().with_cupti_at("libcupti.so.13", "-DSTART_RESULT=39");
    assert_eq!(lab.profile("--cupti . ./uses_cuda init").1.cuda_codes(), ["cupti-in-use"]);
}

#[test]
fn a_second_copy_that_comes_too_late_is_named() {
    let lab = Lab::with_cuda().with_cupti_at("other/libcupti.so.12", "");
    let (_, recorded) = lab.profile("./uses_cuda init 5 load other/libcupti.so.12");
    assert!(recorded.findings("cupti-in-use")[0].starts_with("it loaded other/libcupti.so.12 after"));
}

#[test]
fn another_tools_injection_variable_gives_way_with_a_message() {
    let lab = Lab::with_cuda();
    let run = lab.sh("CUDA_INJECTION64_PATH=/other/tool.so forkline profile -o run ./uses_cuda init 5").ok();
    assert!(run.stderr.contains("CUDA_INJECTION64_PATH named another tool"), "{run:?}");
    lab.open("run").assert_whole(5, 1);
    let left_alone = "CUDA_INJECTION64_PATH=/other/tool.so forkline profile -t nvtx printenv CUDA_INJECTION64_PATH";
    assert_eq!(lab.sh(left_alone).ok().stdout, "/other/tool.so\n");
}
