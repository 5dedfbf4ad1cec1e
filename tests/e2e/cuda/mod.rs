//! CUDA with no GPU: against a stand-in driver and CUPTI, and on records that were captured from real ones.
//! tests/gpu has the tests that need a GPU.

mod capture;
mod endings;
mod other_profilers;
mod replay;
mod setup;
mod usage;

use crate::support::{Lab, Recorded};

const DEMANGLED: &str = "void step<float>(float*)";

impl Lab {
    /// `./uses_cuda` finds the driver beside it, and forkline finds no CUPTI.
    fn with_driver() -> Self {
        let lab = Self::new().with_build("stand_in_driver", "gcc -shared -fPIC", "libcuda.so.1");
        lab.with_build("uses_cuda", "gcc -Wl,-rpath,'$ORIGIN'", "uses_cuda")
    }

    fn with_cupti_at(self, path: &str, flags: &str) -> Self {
        std::fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        let soname = path.rsplit('/').next().unwrap();
        self.with_build(
            "stand_in_cupti",
            &format!("gcc -shared -fPIC -falign-functions=16 -Wl,-soname,{soname} {flags}"),
            path,
        )
    }

    /// CUPTI lies beside the CUDA runtime, which `./uses_cuda` loads as it starts.
    fn with_cuda() -> Self {
        let lab = Self::with_driver().with_cupti_at("libcupti.so.13", "");
        lab.with_build("stand_in_driver", "gcc -shared -fPIC", "libcudart.so").with_build(
            "uses_cuda",
            "gcc -Wl,-rpath,'$ORIGIN' -L. -Wl,--no-as-needed -lcudart",
            "uses_cuda",
        )
    }
}

impl Recorded {
    /// `name|launches|processes that have them`, by name.
    fn kernels(&self) -> Vec<String> {
        self.rows(
            "SELECT value, count(*), count(DISTINCT globalPid) FROM CUPTI_ACTIVITY_KIND_KERNEL
             JOIN StringIds ON id = demangledName GROUP BY value ORDER BY value",
        )
    }

    /// The codes of the findings about CUDA.
    fn cuda_codes(&self) -> Vec<&'static str> {
        let codes = ["cupti-not-found", "cupti-error", "cupti-in-use", "cuda-tail-lost"];
        codes.into_iter().filter(|code| !self.findings(code).is_empty()).collect()
    }

    #[track_caller]
    fn assert_whole(&self, kernels: u32, processes: u32) {
        assert_eq!(self.kernels(), [format!("{DEMANGLED}|{kernels}|{processes}")]);
        assert_eq!((self.lost(), self.cuda_codes()), (0, vec![]));
    }
}

#[test]
fn every_worker_of_a_launcher_that_has_no_gpu_work_is_recorded() {
    let script = "./uses_cuda init 1 & env -i ./uses_cuda init 20 & ./uses_cuda fork init 300 & \
                  ./uses_cuda clearenv init 4000; wait";
    Lab::with_cuda().unprivileged().undisturbed(&format!("sh -c '{script}'")).assert_whole(4321, 4);
}

#[test]
fn a_process_that_does_not_start_cuda_gets_no_thread_and_no_library() {
    let lab = Lab::with_cuda();
    let job = lab.start("exec forkline profile -o run ./uses_cuda wait");
    let look = |pid: String| lab.sh(&format!("cat /proc/{pid}/task/*/comm; grep -c cupti /proc/{pid}/maps")).stdout;
    assert_eq!(look(job.line()), "uses_cuda\n0\n");
    job.finish().ok();
}

#[test]
fn each_family_can_be_left_out() {
    let lab = Lab::with_cuda().with("emit");
    for (families, kernels, ranges) in [("cuda", 1, 0), ("nvtx", 0, 1), ("cuda,nvtx", 1, 1)] {
        let (_, recorded) = lab.profile(&format!("-t {families} ./emit a 1 ./uses_cuda init 1"));
        assert_eq!((recorded.kernels().len(), recorded.counts().len()), (kernels, ranges), "{families}");
    }
}

#[test]
fn calls_belong_to_their_threads_in_any_pid_namespace() {
    let lab = Lab::with_cuda();
    let can_unshare = lab.sh("unshare -Urpf true").status.success();
    for launcher in ["", "unshare -Urpf"] {
        crate::support::skip_unless!(launcher.is_empty() || can_unshare, "user namespaces are not allowed");
        let (_, recorded) = lab.profile(&format!("{launcher} ./uses_cuda init 2 thread"));
        let sql = "SELECT globalTid & 0xffffff = globalTid >> 24 & 0xffffff, count(*), globalTid IN (SELECT globalTid FROM ThreadNames)
                   FROM CUPTI_ACTIVITY_KIND_RUNTIME GROUP BY globalTid ORDER BY 1";
        assert_eq!(recorded.rows(sql), ["0|1|1", "1|2|1"], "{launcher}");
    }
}

#[test]
fn more_names_than_there_are_numbers_stay_apart_even_in_a_small_ring() {
    let (_, recorded) = Lab::with_cuda().profile("--buffer-size 64k ./uses_cuda init many-names");
    let kernels = recorded.kernels();
    assert!(kernels.len() == 20_000 && kernels.iter().all(|row| row.ends_with("|2|1")) && recorded.lost() == 0);
}

#[test]
fn a_full_ring_drops_nothing_and_what_cupti_drops_is_counted() {
    let (_, recorded) = Lab::with_cuda().profile("--buffer-size 16k --on-full drop ./uses_cuda init 5000 drop drop");
    assert_eq!((recorded.kernels(), recorded.lost()), (vec![format!("{DEMANGLED}|5000|1")], 2));
    assert!(recorded.findings("events-dropped")[0].starts_with("lost 2 events because CUPTI"));
}
