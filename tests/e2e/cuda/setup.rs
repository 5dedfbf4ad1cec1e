//! Finding CUPTI, and what is said when that fails.

use crate::support::{IS_X86, Lab, may_unshare, skip_unless};

fn machine_has_cupti() -> bool {
    Lab::new().sh("ls -d /usr/local/cuda || ls -d /opt/cuda || /sbin/ldconfig -p | grep cupti").status.success()
}

#[test]
fn it_is_found_where_pip_conda_and_toolkits_put_it() {
    for (folder, variable, steps) in [
        ("env/site-packages/nvidia/cu13/lib", "", "load env/site-packages/extension.so"),
        ("env/lib/python3.12/site-packages/nvidia/cuda_cupti/lib", "VIRTUAL_ENV=env", ""),
        ("env/lib", "CONDA_PREFIX=env", ""),
        ("env/extras/CUPTI/lib64", "CUDA_HOME=env", ""),
        (if IS_X86 { "env/targets/x86_64-linux/lib" } else { "env/targets/sbsa-linux/lib" }, "CUDA_PATH=env", ""),
        ("anywhere", "LD_LIBRARY_PATH=anywhere", ""),
    ] {
        let lab = Lab::with_driver().with_cupti_at(&format!("{folder}/libcupti.so.13"), "");
        lab.sh("mkdir -p env/site-packages; cp libcuda.so.1 env/site-packages/extension.so").ok();
        lab.sh(&format!("{variable} forkline profile -o run ./uses_cuda {steps} init 5")).ok();
        lab.open("run").assert_whole(5, 1);
    }
}

#[test]
fn the_option_overrides_the_search_from_any_working_directory() {
    let lab = Lab::with_cuda().with_cupti_at("libcupti.so.13", "-DENABLE_RESULT=7");
    let lab = lab.with_cupti_at("my toolkit/lib64/libcupti.so.13", "");
    for path in ["'my toolkit'", "'my toolkit/lib64/libcupti.so.13'"] {
        lab.profile(&format!("--cupti {path} env -C 'my toolkit' ../uses_cuda init 5")).1.assert_whole(5, 1);
    }
    for (path, complaint) in [("missing.so", "No such file"), ("/dev", "that folder has no libcupti.so")] {
        let run = lab.sh(&format!("forkline profile --cupti {path} echo ran"));
        assert!(run.status.code() == Some(2) && run.stdout.is_empty() && run.stderr.contains(complaint), "{run:?}");
    }
}

#[test]
fn one_that_is_newer_than_the_driver_gives_way_to_an_older() {
    let lab = Lab::with_driver().with_cupti_at("new/lib/libcupti.so.13", "-DSTART_RESULT=15");
    let lab = lab.with_cupti_at("old/lib64/libcupti.so.13", "");
    lab.sh("CONDA_PREFIX=new CUDA_HOME=old forkline profile -o run ./uses_cuda init 5").ok();
    lab.open("run").assert_whole(5, 1);
}

#[test]
fn a_cupti_that_fails_is_explained_and_costs_nothing_else() {
    let lab = Lab::with_driver().with("emit");
    let lab = lab.with_cupti_at("new.so", "-DSTART_RESULT=15").with_cupti_at("old.so", "-DVERSION=17");
    let lab = lab.with_cupti_at("refuses.so", "-DENABLE_RESULT=7");
    lab.sh("echo 'not a library' > text.so").ok();
    for (library, evidence) in [
        ("new.so", "new.so could not start (NOT_INITIALIZED)"),
        ("old.so", "old.so is too old"),
        ("refuses.so", "could not enable tracing (OTHER)"),
        ("libcuda.so.1", "has no cuptiGetVersion"),
        ("text.so", "text.so: file too short"),
    ] {
        let (run, recorded) = lab.profile(&format!("--cupti {library} ./emit a 1 ./uses_cuda init"));
        assert!(run.ok().stderr.contains(evidence), "{library}: {:?}", recorded.processes);
        assert_eq!((recorded.counts(), recorded.cuda_codes()), (vec!["a|1|1".to_owned()], vec!["cupti-error"]));
    }
}

#[test]
fn with_no_cupti_everything_else_is_recorded() {
    skip_unless!(!machine_has_cupti(), "this machine has a CUPTI");
    let recorded = Lab::with_driver().with("emit").undisturbed("env -i ./emit a 1 ./uses_cuda init 5");
    assert_eq!((recorded.counts(), recorded.cuda_codes()), (vec!["a|1|1".to_owned()], vec!["cupti-not-found"]));
}

#[test]
fn a_gpu_that_needs_root_is_explained_and_costs_nothing_else() {
    let lab = Lab::with_driver().with("emit").with_cupti_at("libcupti.so.13", "-DENABLE_RESULT=35");
    let (run, recorded) = lab.profile("--cupti . ./emit a 1 ./uses_cuda init");
    assert!(run.ok().stderr.contains("needs root for tracing"), "{:?}", recorded.processes);
    assert_eq!((recorded.counts(), recorded.cuda_codes()), (vec!["a|1|1".to_owned()], vec!["cupti-error"]));
}

#[test]
fn cupti_is_not_started_where_a_jetsons_device_is_closed_to_the_user() {
    skip_unless!(may_unshare("-m"), "it needs user namespaces");
    let lab = Lab::with_driver().with_cupti_at("libcupti.so.13", "").unprivileged();
    for (mode, codes) in [("000", vec!["cupti-error"]), ("600", vec![])] {
        let device = format!("mount -t tmpfs none /dev && cd /dev && >nvhost-prof-gpu && chmod {mode} * && cd -");
        let job = format!("unshare -Ucm --keep-caps sh -c '{device} && ./uses_cuda init'");
        let (run, recorded) = lab.profile(&format!("--cupti . {job}"));
        assert_eq!(run.ok().stderr.contains("may not open /dev/nvhost-prof-gpu"), mode == "000");
        assert_eq!(recorded.cuda_codes(), codes);
    }
}

#[test]
fn doctor_reports_the_driver_and_cupti() {
    let lab = Lab::with_cuda().with_cupti_at("new.so", "-DSTART_RESULT=15");
    let report = lab.sh("LD_LIBRARY_PATH=$PWD forkline doctor").ok().stdout;
    assert!(
        report.contains("supports CUDA 12.4, and sees 2 GPUs") && report.contains("so.13 reported 1 call"),
        "{report}"
    );

    let run = lab.sh("LD_LIBRARY_PATH=$PWD forkline doctor --cupti new.so");
    assert!(run.status.code() == Some(1) && run.stdout.contains("FAIL  cupti"), "{run:?}");
    assert!(run.stdout.contains("NOT_INITIALIZED") && run.stdout.contains("no newer than the driver"), "{run:?}");

    let lab = lab.with_build("stand_in_driver", "gcc -shared -fPIC -DINIT_RESULT=803", "libcuda.so.1");
    assert!(lab.sh("LD_LIBRARY_PATH=$PWD forkline doctor").stdout.contains("cuInit failed with error 803"));
}
