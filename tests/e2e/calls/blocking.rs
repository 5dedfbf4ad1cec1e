//! `-t osrt`

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Job, Lab, MUSL_GCC_WITH_KERNEL_HEADERS, needs, wait_until};

const TABLE: &str = "OSRT_API";
const EVERY_CALL: &str = "--osrt-threshold 0";
/// The second `fgets` finds its line in the buffer, and the first lock is free.
const EACH: &str = "epoll_wait fgets futex nanosleep open poll pthread_cond_timedwait pthread_mutex_timedlock read recv \
                    select sem_wait waitpid write";

fn once_each(names: &str) -> Vec<String> {
    names.split(' ').map(|name| format!("{name}|1|0")).collect()
}

#[test]
fn each_kind_of_call_is_timed_and_keeps_its_result_and_errno() {
    needs!(["musl-tools"]);
    for compiler in
        ["gcc", "gcc -O2 -D_FORTIFY_SOURCE=2 -D_FILE_OFFSET_BITS=64", "gcc -fno-plt", MUSL_GCC_WITH_KERNEL_HEADERS]
    {
        let recorded =
            Lab::new().with_build("blocks", compiler, "blocks").undisturbed_with(EVERY_CALL, "./blocks each");
        assert_eq!(recorded.calls(TABLE), once_each(EACH), "{compiler}");
        let results = "SELECT value, returnValue FROM OSRT_API JOIN StringIds ON id = nameId
                       WHERE value IN ('write', 'read', 'fgets') ORDER BY start";
        assert_eq!(recorded.rows(results), ["write|6", "fgets|", "read|-1"]);
        assert_eq!(recorded.processes[0]["events"], 0);
    }
}

#[test]
fn they_work_beside_jemalloc_and_sanitizers() {
    needs!(["libjemalloc2"]);
    let lab = Lab::new().with("blocks").with_build("blocks", "gcc -fsanitize=address", "checked");
    for command in ["env LD_PRELOAD=libjemalloc.so.2 ./blocks each", "./checked each", "./checked cancel"] {
        let calls = lab.undisturbed_with(EVERY_CALL, command).calls(TABLE);
        let expected = once_each(if command.ends_with("each") { "epoll_wait recv sem_wait" } else { "pthread_join" });
        assert!(expected.iter().all(|row| calls.contains(row)), "{command}: {calls:?}");
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn an_old_version_of_a_function_stays_that_version() {
    let recorded = Lab::new().with("blocks").undisturbed_with(EVERY_CALL, "./blocks old");
    assert_eq!(recorded.calls(TABLE), once_each("pthread_cond_timedwait"));
}

#[test]
fn a_cancelled_thread_cleans_up_and_its_call_ends_with_it() {
    for compiler in ["gcc", "gcc -fexceptions"] {
        let recorded =
            Lab::new().with_build("blocks", compiler, "blocks").undisturbed_with(EVERY_CALL, "./blocks cancel");
        assert_eq!(recorded.calls(TABLE), ["pthread_join|1|0", "read|1|1"]);
    }
}

#[test]
fn a_call_that_was_left_by_a_jump_is_not_shown_as_a_hang() {
    let calls = Lab::new().with("blocks").undisturbed_with(EVERY_CALL, "./blocks jump").calls(TABLE);
    assert_eq!(calls, once_each("nanosleep"));
}

#[test]
fn only_calls_over_the_threshold_are_kept() {
    let lab = Lab::new().with("blocks");
    let (_, recorded) = lab.profile("--osrt-threshold 290ms ./blocks sleeps");
    assert_eq!(recorded.rows("SELECT DISTINCT end - start >= 290e6 FROM OSRT_API"), ["1"]);
    let report = lab.sh("forkline stats -r osrt_sum -f csv run").ok().stdout;
    let header = "Time (%),Total Time (ns),Num Calls,Avg (ns),Med (ns),Min (ns),Max (ns),StdDev (ns),Name\n";
    assert!(report.starts_with(header) && report.ends_with(",usleep\n"), "{report}");
    assert_eq!(lab.profile("./blocks flood").1.one::<u32>("SELECT count(*) FROM OSRT_API WHERE end - start < 9999"), 0);
}

/// Returns once the growing file shows both of its threads blocked.
fn hang(lab: &Lab, script: &str) -> (Job, Pid) {
    let job = lab.start(script);
    let pid = Pid::from_raw(job.line().parse().unwrap());
    wait_until("the file shows the hang", || {
        lab.path("run.forkline").metadata().is_ok_and(|file| file.len() > 0) && hangs(lab) == HANGS
    });
    (job, pid)
}

const HANGS: [&str; 2] = ["pthread_mutex_lock", "read"];

/// Apart from a shell's, at the gate.
fn hangs(lab: &Lab) -> Vec<String> {
    lab.open("run").rows(
        "SELECT value FROM OSRT_API JOIN StringIds ON id = nameId WHERE unfinished AND value != 'open' ORDER BY 1",
    )
}

#[test]
fn a_hang_is_shown_when_its_process_is_killed_even_after_a_handler_has_run() {
    let lab = Lab::new().with("blocks");
    let (job, pid) = hang(&lab, "exec forkline profile -o run ./blocks hang");
    kill(pid, Signal::SIGUSR1).unwrap();
    assert_eq!(job.line(), "signalled");
    let is_reading = format!("grep -q '^{} ' /proc/{pid}/syscall", libc::SYS_read);
    wait_until("the handler has returned", || lab.sh(&is_reading).status.success());
    kill(pid, Signal::SIGKILL).unwrap();
    assert!(!job.finish().stderr.contains("unbalanced"));
    assert_eq!(hangs(&lab), HANGS);
    let until_the_end = "SELECT min(OSRT_API.end) > max(OSRT_API.start) FROM OSRT_API WHERE unfinished";
    assert!(lab.open("run").one::<bool>(until_the_end));
}

#[test]
fn a_hang_is_shown_when_the_recording_ends_first() {
    let lab = Lab::new().with("blocks");
    lab.sh("mkfifo gate").ok();
    let script = "exec forkline profile --wait primary -o run sh -c 'exec 3<&0; ./blocks hang <&3 & : <gate'";
    let (mut job, _) = hang(&lab, script);
    lab.sh(": >gate").ok();
    assert!(job.wait().success());
    assert_eq!(hangs(&lab), HANGS);
    job.finish().ok();
}

#[test]
fn calls_that_find_the_ring_full_are_counted() {
    let (_, recorded) =
        Lab::new().with("blocks").profile("--osrt-threshold 0 --buffer-size 16k --on-full drop ./blocks flood");
    let lost = recorded
        .findings("events-dropped")
        .first()
        .map_or(0, |message| message.split(' ').nth(1).unwrap().replace(',', "").parse::<u32>().unwrap());
    assert_eq!(recorded.one::<u32>("SELECT count(*) FROM OSRT_API") + lost, 100_000);
}

#[test]
fn left_out_they_are_not_even_in_the_way() {
    let lab = Lab::new().with("blocks");
    let bindings = |families| {
        let command = format!("forkline profile -fo run -t {families} env LD_DEBUG=bindings ./blocks sleeps");
        lab.sh(&format!("{command} 2>&1 | grep -c -E 'to /(proc/|.*forkline-payload).*usleep'")).stdout
    };
    assert_eq!([bindings("osrt"), bindings("nvtx")], ["1\n", "0\n"]);
    assert_eq!(lab.open("run").calls(TABLE), [""; 0]);
}

#[test]
fn a_program_that_starts_under_a_strange_filter_is_timed_too() {
    let lab = Lab::new().with("blocks").with("deny_syscall");
    let recorded = lab.undisturbed(&format!("./deny_syscall {} ./blocks sleeps", libc::SYS_reboot));
    assert_eq!(recorded.calls(TABLE), ["usleep|2|0"]);
}

#[test]
fn fortified_timed_and_c11_forms_are_timed_under_their_plain_names() {
    let expected = "cnd_timedwait fgets fgets_unlocked fread fread_unlocked mtx_lock mtx_timedlock preadv2 \
                    pthread_clockjoin_np pthread_rwlock_clockrdlock pthread_rwlock_clockwrlock \
                    pthread_rwlock_timedrdlock pthread_rwlock_timedwrlock pwritev2 thrd_join thrd_sleep";
    for compiler in ["gcc", "gcc -O2 -D_FORTIFY_SOURCE=2 -D_FILE_OFFSET_BITS=64"] {
        let lab = Lab::new().with_build("other_forms", compiler, "other_forms");
        let mut calls = lab.undisturbed_with(EVERY_CALL, "./other_forms").calls(TABLE);
        calls.retain(|row| !row.starts_with("fopen|"));
        assert_eq!(calls, once_each(expected), "{compiler}");
    }
}

#[test]
fn a_call_that_a_jump_has_left_is_over_though_no_other_follows() {
    needs!(["musl-tools"]);
    for compiler in ["gcc", "gcc -O2 -D_FORTIFY_SOURCE=2", "musl-gcc"] {
        let lab = Lab::new().with_build("leaves_by_jump", compiler, "leaves_by_jump");
        for (way, expected) in [("out", &[][..]), ("out-of-own-stack", &[]), ("within", &["pause|1|1"])] {
            assert_eq!(lab.undisturbed(&format!("./leaves_by_jump {way}")).calls(TABLE), expected, "{compiler} {way}");
        }
    }
}
