//! A call that only a tracer's presence interrupts ends as it does untraced.

use nix::sys::signal::Signal;

use crate::support::{Finished, IS_X86, Job, Lab, may_attach, needs, skip_unless, wait_until};

const SENDS: &str = "write-pipe writev-pipe writev2-pipe write-terminal write writev-tcp send send-tcp-timeout send-timeout \
                     sendmsg sendmmsg sendfile splice";
const OTHERS: &str = "recv recv-tcp-timeout recv-tcp-peek recvmsg recvmmsg-datagram recvmmsg-datagram-timeout low-water \
                      recvmmsg-stream read-terminal reset-tcp accept connect io_getevents io_uring_enter";
const BUSY: &str =
    "getrandom urandom write-urandom readv-zero pread-zero sendfile copy_file_range splice-urandom short";
/// A program's status where the kernel has its call turned off.
const UNAVAILABLE: i32 = 77;

fn long_calls() -> impl Iterator<Item = &'static str> {
    SENDS.split(' ').chain(OTHERS.split(' '))
}

#[track_caller]
fn assert_whole(call: &str, run: Finished) {
    skip_unless!(run.status.code() != Some(UNAVAILABLE), format!("the kernel has no {call}"));
    assert!(run.status.success(), "{call}: {run:#?}");
}

fn check_long_calls(compiler: &str, launcher: &str) {
    let lab = Lab::new().with_build("long_calls", compiler, "long_calls").with("deny_syscall").unprivileged();
    for call in long_calls() {
        assert_whole(call, lab.sh(&format!("exec {launcher} ./long_calls {call} signals")));
    }
}

const PROFILE: &str = "forkline profile -fo run";

#[test]
fn the_programs_expect_what_the_kernel_does_untraced() {
    check_long_calls("gcc", "");
    let lab = Lab::new().with("busy_calls").with("timeouts");
    BUSY.split(' ').for_each(|call| assert_whole(call, lab.sh(&format!("./busy_calls {call} 2"))));
    lab.sh("./timeouts late").ok();
}

#[test]
fn ignored_signals_shorten_no_blocked_call() {
    check_long_calls("gcc", PROFILE);
}

#[cfg(target_arch = "x86_64")]
#[test]
fn no_call_is_shortened_in_a_32_bit_program() {
    needs!(["gcc-multilib"]);
    let probe = Lab::new().with_build("busy_calls", "gcc -m32", "busy_calls");
    skip_unless!(probe.sh("./busy_calls urandom 1").status.success(), "the kernel runs no 32-bit programs");
    check_long_calls("gcc -m32 -D_FILE_OFFSET_BITS=64", PROFILE);
}

/// Docker's default profile denies this call.
#[test]
fn no_call_is_shortened_where_the_tracer_cannot_copy_a_descriptor() {
    check_long_calls("gcc", &format!("./deny_syscall {} {PROFILE}", libc::SYS_pidfd_getfd));
}

#[test]
fn a_rain_of_ignored_signals_neither_shortens_nor_lengthens_a_busy_call() {
    let lab = Lab::new().with("busy_calls").unprivileged();
    BUSY.split(' ').for_each(|call| assert_whole(call, lab.sh(&format!("exec {PROFILE} ./busy_calls {call} 10"))));
}

fn attach_briefly(lab: &Lab, pid: &str) {
    lab.sh(&format!("forkline attach -fo run{pid} -d 1ms {pid}")).ok();
}

#[test]
fn repeated_attaches_shorten_no_call() {
    skip_unless!(may_attach(), "Yama forbids attaching");
    let lab = Lab::new().with("long_calls").with("busy_calls").unprivileged_if_able_to_attach();
    let run = |call: &str| {
        let mut job = lab.start(&format!("exec ./long_calls {call} told"));
        while let Some(pid) = job.next_line() {
            attach_briefly(&lab, &pid);
            job.send("\n");
        }
        job.finish()
    };
    // An attach waits a while for a thread that is stuck in a write.
    std::thread::scope(|scope| {
        let runs: Vec<_> = long_calls().map(|call| (call, scope.spawn(move || run(call)))).collect();
        for (call, run) in runs {
            assert_whole(call, run.join().unwrap());
        }
    });
    for call in BUSY.split(' ') {
        let job = lab.start(&format!("exec ./busy_calls {call} 0"));
        let pid = job.line();
        (0..2).for_each(|_| attach_briefly(&lab, &pid));
        assert_whole(call, job.finish());
    }
}

/// About one release in ten finds the thread at the start of a repeat.
#[test]
fn a_release_amid_repeats_cuts_no_call_short() {
    let lab = Lab::new().with("waits_in_rain").unprivileged();
    for _ in 0..50 {
        let job = lab.start(&format!("exec {PROFILE} ./waits_in_rain"));
        lab.sh(&format!("forkline release {}", job.line())).ok();
        job.finish().ok();
    }
}

/// A process that has been cut short is gone or a zombie, and one that has yet to find out is runnable.
fn is_still_blocked(pid: &str) -> bool {
    let state =
        || procfs::process::Process::new(pid.parse().unwrap()).and_then(|it| it.stat()).map_or('Z', |it| it.state);
    wait_until("it has settled", || "SZ".contains(state()));
    state() == 'S'
}

/// Returns the pid of a process that is blocked in a read of a socket with a timeout, once it is.
fn socket_reader(job: &Job) -> String {
    let pid = job.line();
    let is_reading = || {
        let call = std::fs::read_to_string(format!("/proc/{pid}/syscall")).unwrap_or_default();
        call.starts_with(&format!("{} ", libc::SYS_read)) && call.split(' ').nth(3) == Some("0x1")
    };
    wait_until("it reads", is_reading);
    pid
}

/// forkline's exit orphans a group that has a stopped member, so the kernel sends the group SIGHUP and SIGCONT.
#[test]
fn the_signals_that_forklines_own_exit_causes_cut_no_call_short() {
    skip_unless!(may_attach(), "Yama forbids reading another process's system call");
    let lab = Lab::new().with("gets_stuck");
    let script =
        "trap \"\" HUP; ./gets_stuck socket-timeout & echo $!; sh -c \"kill -STOP \\$\\$\" & echo $!; read line";
    for _ in 0..10 {
        let mut job = lab.start(&format!("exec {PROFILE} --wait primary sh -c '{script}'"));
        let (reader, stopped) = (socket_reader(&job), job.line());
        let read = |file: &str| std::fs::read_to_string(format!("/proc/{stopped}/{file}")).unwrap();
        // On aarch64 a thread that has taken a signal is in no call.
        let call = format!("{} ", if IS_X86 { libc::SYS_kill } else { -1 });
        wait_until("it has stopped itself", || {
            read("cmdline").contains("\0kill") && read("syscall").starts_with(&call)
        });
        job.send("\n");
        assert!(job.wait().success());
        let is_whole = is_still_blocked(&reader);
        job.signal_group(Signal::SIGKILL);
        assert!(is_whole, "{:?}", job.finish());
    }
}

#[test]
fn a_release_cuts_no_call_short_where_the_tracer_cannot_copy_a_descriptor() {
    skip_unless!(may_attach(), "Yama forbids reading another process's system call");
    let lab = Lab::new().with("gets_stuck").with("deny_syscall");
    let command = "sh -c './gets_stuck socket-timeout & echo $!; read line'";
    let job = lab.start(&format!("exec ./deny_syscall {} {PROFILE} {command}", libc::SYS_pidfd_getfd));
    let reader = socket_reader(&job);
    lab.sh(&format!("forkline release {reader}")).ok();
    assert!(is_still_blocked(&reader));
}

/// On a busy machine the rain may pause while forkline finishes, and start again just as it exits.
#[test]
fn an_attach_that_ends_in_a_rain_of_ignored_signals_lets_go_first() {
    skip_unless!(may_attach(), "Yama forbids attaching");
    let lab = Lab::new().with("waits_in_rain").unprivileged_if_able_to_attach();
    let is_cut_short = |_: &u32| {
        let job = lab.start("exec ./waits_in_rain");
        attach_briefly(&lab, &job.line());
        !job.finish().status.success()
    };
    let cut_short = (0..30).filter(is_cut_short).count();
    assert!(cut_short < 5, "{cut_short} of 30");
}

/// forkline's own status is lost, so the program's is printed.
fn start_doomed(lab: &Lab, launcher: &str, call: &str) -> Job {
    lab.start(&format!("exec {launcher} {PROFILE} sh -c './long_calls {call} killed; echo status $?'"))
}

#[test]
fn no_byte_is_sent_twice_if_forkline_is_killed_in_mid_repeat() {
    let lab = Lab::new().with("long_calls").unprivileged();
    for call in SENDS.split(' ') {
        let mut job = start_doomed(&lab, "", call);
        job.line();
        job.send("\n");
        job.line();
        job.signal(Signal::SIGKILL);
        let run = job.finish();
        assert!(run.stdout.ends_with("status 0\n"), "{call}: {run:#?}");
    }
}

#[test]
fn a_repeat_that_has_lost_its_tracer_is_ended_as_the_call_would_be() {
    let lab = Lab::new().with_build("left_in_repeat", "gcc -fexceptions", "left_in_repeat");
    for end in ["cancel", "handler", "peer-goes"] {
        let mut job = lab.start(&format!("exec {PROFILE} ./left_in_repeat {end}"));
        job.line();
        job.signal(Signal::SIGKILL);
        job.wait();
        assert_eq!(job.finish().stdout, "ended\n", "{end}");
    }
}

#[test]
fn a_repeat_keeps_to_the_calls_filter_its_mask_and_its_timeout_for_each_piece() {
    let lab = Lab::new().with("odd_waits");
    for kind in ["filtered", "batches", "masked", "pieces"] {
        lab.sh(&format!("./odd_waits {kind}")).ok();
        lab.profile(&format!("./odd_waits {kind}")).0.ok();
    }
}

/// strace kills forkline at one of its ptrace calls after another.
#[test]
fn no_byte_is_sent_twice_whichever_step_forkline_is_killed_at() {
    needs!(["strace"]);
    let lab = Lab::new().with("long_calls").unprivileged();
    for step in 30..100 {
        let killer = format!("strace -o /dev/null -e trace=ptrace -e inject=ptrace:signal=KILL:when={step}");
        let call = ["writev-pipe", "sendmmsg"][step % 2];
        let run = start_doomed(&lab, &killer, call).finish();
        assert!(run.stdout.ends_with("status 0\n"), "{call} at step {step}: {run:#?}");
    }
}

#[test]
fn a_timeout_does_not_start_again() {
    let lab = Lab::new().with("timeouts").with_build("timeouts", "gcc -static -w", "unhooked").unprivileged();
    let commands = ["./timeouts late", "./timeouts rain", "./unhooked late"];
    let jobs = commands.map(|command| lab.start(&format!("exec forkline profile -o run%p {command}")));
    jobs.into_iter().for_each(|job| drop(job.finish().ok()));
}

#[test]
fn a_timeout_does_not_start_again_after_an_attach() {
    skip_unless!(may_attach(), "Yama forbids attaching");
    skip_unless!(std::path::Path::new("/proc/self/sched").exists(), "the kernel does not say when a thread last ran");
    let lab = Lab::new().with("timeouts").unprivileged_if_able_to_attach();
    // Only a tracer that stays can end that one on time.
    let job = lab.start("exec ./timeouts told connect-unix");
    let pid = job.line();
    attach_briefly(&lab, &pid);
    lab.sh(&format!("forkline attach -fo run -d 1ms {pid}"));
    job.finish().ok();
}
