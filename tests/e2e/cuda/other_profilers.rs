//! A target that uses CUPTI itself gets the profile that it would have had.

use super::DEMANGLED;
use crate::support::{Lab, needs};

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
fn a_second_copy_passes_its_calls_to_the_one_that_the_driver_serves() {
    let lab = Lab::with_cuda().with_cupti_at("other/libcupti.so.12", "-DSTART_RESULT=39");
    lab.profile("./uses_cuda init 5 load other/libcupti.so.12 2").1.assert_whole(7, 1);
    let (run, recorded) = lab.profile(
        "./uses_cuda init 5 use other/libcupti.so.12 profiler use libcupti.so.13 2 use other/libcupti.so.12 report",
    );
    assert_eq!(run.stdout, format!("thread id type 0\n{}", "kind 10, on the wall clock: 1\n".repeat(2)));
    assert_eq!((recorded.kernels(), recorded.cuda_codes()), (vec![format!("{DEMANGLED}|5|1")], vec!["cupti-in-use"]));
}

#[test]
fn a_copy_that_is_built_in_is_left_to_be_the_first_unless_another_is_named() {
    let lab = Lab::with_cuda().with_build("uses_cuda", "gcc -DBUILT_IN -Wl,-rpath,'$ORIGIN'", "own_cupti");
    let (_, recorded) = lab.profile("./own_cupti load libcupti.so.13 init 5");
    assert!(
        recorded.kernels().is_empty() && recorded.finding("cupti-in-use").contains("own_cupti has a CUPTI of its own")
    );
    lab.profile("--cupti . ./own_cupti init 5").1.assert_whole(5, 1);
}

#[test]
fn a_copy_that_is_built_in_is_found_wherever_the_linker_puts_constants() {
    needs!(["lld"]);
    for linker in ["-fuse-ld=lld", "-fuse-ld=lld -Wl,--no-rosegment", "-Wl,-z,noseparate-code"] {
        let compiler = format!("gcc {linker} -DBUILT_IN -Wl,-rpath,'$ORIGIN'");
        let lab = Lab::with_cuda().with_build("uses_cuda", &compiler, "own_cupti");
        let (_, recorded) = lab.profile("./own_cupti load libcupti.so.13 init 5");
        assert_eq!(recorded.cuda_codes(), ["cupti-in-use"], "{linker}");
    }
}

#[test]
fn a_profiler_with_a_subscribers_scope_is_given_cupti_too() {
    let recorded = Lab::with_cuda().undisturbed("./uses_cuda load libcupti.so.13 init 5 subscribe-v2");
    assert!(recorded.finding("cupti-in-use").starts_with("it called cuptiSubscribe_v2 at "));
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
