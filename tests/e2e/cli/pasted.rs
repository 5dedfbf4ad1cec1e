//! Commands and queries that were written for Nsight Systems.

use std::os::unix::process::ExitStatusExt;

use crate::support::Lab;

#[test]
fn a_library_in_the_trace_list_is_hooked_if_it_is_there_and_is_no_error_if_not() {
    let lab = Lab::new().with_build("stand_in_cublas", "gcc -shared -fPIC -DLIBRARY", "libcublas.so.13").with_build(
        "stand_in_cublas",
        "gcc -Wl,-rpath,'$ORIGIN' -L. -Wl,--no-as-needed -l:libcublas.so.13",
        "multiplies",
    );
    let run = lab
        .sh("forkline profile --trace=nvtx,cublas,cudla,cusparse,cudnn,nvmedia,nccl,mpi,python-gil \
                      --output=model_gn.nvvp ./multiplies")
        .ok();
    assert!(!run.stderr.contains("no effect") && !run.stderr.contains("unmatched"), "{run:?}");
    let calls =
        lab.open("model_gn.nvvp").rows("SELECT value, count(*) FROM FORKLINE_CALLS JOIN StringIds ON id = nameId");
    assert_eq!(calls, ["cublasSgemm_v2|3"]);
    assert_eq!(lab.profile("-t cudnn --hook absent ./multiplies").1.findings("hook-unmatched").len(), 1);
}

#[test]
fn variables_reach_the_command_and_the_export_is_written_beside_the_recording() {
    let lab = Lab::new();
    let run = lab
        .sh("forkline profile -o run -e A=0,1,B=x=y -e C= --export=sqlite --cuda-event-trace=false \
                      --pytorch=autograd-nvtx sh -c 'echo \"$A $B ${C-unset}.\"'")
        .ok();
    assert_eq!(run.stdout, "0,1 x=y .\n");
    assert!(lab.path("run.sqlite").is_file() && run.stderr.contains("--pytorch=autograd-nvtx"), "{run:?}");
    assert!(lab.sh("forkline profile -e A true").stderr.contains("give NAME=value"));
}

#[test]
fn stats_and_export_take_the_names_and_the_options_of_a_script() {
    let lab = Lab::new().with("emit");
    lab.sh("forkline profile -o run ./emit step 7").ok();
    lab.sh("forkline export --type sqlite --force-overwrite=true -o out.db run.nsys-rep").ok();
    assert!(lab.sh("forkline export -t sqlite --force-overwrite false -o out.db run").stderr.contains("out.db exists"));
    let run = lab.sh("forkline stats --force-export -q -r nvtx_sum,cuda_gpu_trace -o . run.nsys-rep").ok();
    assert!(run.stderr.contains("no effect in this version: --force-export=true, --quiet=true"), "{run:?}");
    assert_eq!(lab.sh("cut -d, -f3 run_nvtx_sum.csv run_cuda_gpu_trace.csv").ok().stdout, "Instances\n7\nCorrId\n");
}

#[test]
fn the_shutdown_forms_end_the_job_and_the_others_do_not() {
    let lab = Lab::new().with("emit");
    for end in ["stop-shutdown", "repeat-shutdown:2"] {
        let script =
            format!("exec forkline profile -fo run -c nvtx -p step --capture-range-end={end} ./emit step 2 cat");
        let status = lab.start(&script).wait();
        assert_eq!(status.signal().or(status.code().map(|code| code - 128)), Some(libc::SIGTERM), "{end}");
    }
    for end in [
        "--capture-range-end=repeat:2:async",
        "--stop-on-range-end=true",
        "--capture-range-end=stop-shutdown --kill none",
    ] {
        let job = lab.start(&format!("exec forkline profile -fo run -c nvtx -p step {end} ./emit step 2 cat"));
        job.says("The job runs on");
        job.finish().ok();
    }
}

#[test]
fn a_running_profile_is_listed_and_can_be_stopped_like_a_session() {
    let lab = Lab::new().with("emit");
    let job = lab.start("exec forkline profile -o run ./emit step 7 sh -c 'echo up; cat'");
    job.line();
    let (name, listed) = (format!("profile-{}", job.pid()), lab.sh("forkline sessions list").ok().stdout);
    assert!(listed.starts_with(&format!("{name}: recording in {}", lab.path("run.forkline").display())), "{listed}");
    assert!(lab.sh(&format!("forkline start --session={name} -o other")).stderr.contains("one recording of its own"));
    lab.sh(&format!("forkline stop --session={name}")).ok();
    assert_eq!(lab.open("run").counts(), ["step|7|1"]);
    job.finish().ok();
    assert_eq!(lab.sh("forkline sessions list").ok().stdout, "");
}

#[test]
fn a_join_on_text_id_finds_the_registered_strings_alone() {
    let (_, recorded) = Lab::new().with("registers_string").profile("./registers_string");
    assert_eq!(recorded.rows("SELECT value, text FROM NVTX_EVENTS JOIN StringIds ON textId = id"), ["layer|layer"; 2]);
    assert_eq!(recorded.one::<u32>("SELECT count(*) FROM NVTX_EVENTS WHERE text = 'layer'"), 3);
    let recent = "SELECT abs(unixepoch(utcTime) - unixepoch()) < 600 AND utcEpochNs / 1000000000 = unixepoch(utcTime)
                  FROM TARGET_INFO_SESSION_START_TIME";
    assert!(recorded.one::<bool>(recent));
    assert_eq!(recorded.rows("SELECT name FROM TARGET_INFO_SYSTEM_ENV"), ["Hostname", "CpuCores"]);
}
