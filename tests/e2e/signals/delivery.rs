//! Signals within the tree, and signals that are sent to forkline.

use nix::sys::signal::Signal::{self, *};

use crate::support::{Job, Lab};

#[test]
fn traps_queued_values_and_group_stops_are_as_without_a_tracer() {
    Lab::new().with("signal-kinds").profile("./signal-kinds").0.ok();
}

fn check_calls(calls: &[&str], signals: &str) {
    let lab = Lab::new().with("interrupted-calls").unprivileged();
    for call in calls {
        for forkline in ["", "forkline profile -fo run"] {
            let finished = lab.sh(&format!("exec {forkline} ./interrupted-calls {call} {signals}"));
            assert!(finished.status.success(), "{forkline} {call}: {finished:#?}");
        }
    }
}

const CALLS: [&str; 5] = ["epoll_wait", "sigtimedwait", "semop", "write", "recv"];

#[test]
fn ignored_signals_interrupt_nothing() {
    check_calls(&CALLS, "ignored");
}

#[test]
fn a_stream_of_ignored_signals_does_not_postpone_a_timeout() {
    check_calls(&Vec::from_iter(CALLS.into_iter().filter(|&call| call != "write")), "stream");
}

#[test]
fn a_handled_signal_still_interrupts() {
    check_calls(&CALLS, "handled");
}

#[test]
fn a_stop_and_a_continue_still_interrupt() {
    check_calls(&CALLS, "stopped");
}

#[test]
fn a_write_to_a_broken_pipe_is_not_repeated() {
    Lab::new().with("broken-pipe").profile("./broken-pipe").0.ok();
}

#[track_caller]
pub fn expect_once(job: &Job, signal: Signal) {
    assert_eq!(job.line(), format!("{} 0", signal as i32));
    // Signals are passed on in turn, so a second copy would come before this one.
    job.signal(SIGWINCH);
    assert_eq!(job.line(), format!("{} 0", SIGWINCH as i32), "after {signal}");
}

fn check_each_signal_arrives_once(target: &str) {
    let lab = Lab::new().with("signal-log");
    let job = lab.start(&format!("exec forkline profile -o run {target}"));
    assert_eq!(job.line(), "ready");
    let signals = [SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGXCPU, SIGABRT];
    for signal in signals {
        job.signal_group(signal);
        expect_once(&job, signal);
        job.signal(signal);
        expect_once(&job, signal);
    }
    job.signal(SIGURG);
    assert_eq!(job.finish().ok().stdout, "");
    assert_eq!(lab.open("run").counts(), [format!("signal|{}|1", signals.len() * 4)]);
}

#[test]
fn a_handler_gets_each_signal_once() {
    check_each_signal_arrives_once("./signal-log handler");
}

#[test]
fn sigwait_gets_each_signal_once() {
    check_each_signal_arrives_once("./signal-log sigwait");
}

#[test]
fn a_target_in_a_group_of_its_own_gets_each_signal_once() {
    check_each_signal_arrives_once("setsid ./signal-log handler");
}

#[test]
fn a_signal_to_the_group_reaches_what_timeout_runs() {
    let lab = Lab::new();
    let job = lab.start("exec forkline profile timeout 100 sh -c 'echo ready; exec sleep 100'");
    assert_eq!(job.line(), "ready");
    job.signal_group(SIGTERM);
    assert_eq!(job.finish().status.code(), Some(128 + SIGTERM as i32));
}

#[test]
fn a_signal_to_the_commands_parent_reaches_forklines() {
    let lab = Lab::new();
    let command = "forkline profile -o run sh -c 'kill -USR1 $PPID; read line <told; echo $line'";
    let run = lab.sh(&format!("mkfifo told; trap 'echo heard >told' USR1; {command} & wait; wait"));
    assert_eq!(run.stdout, "heard\n");
}

#[test]
fn a_queued_signal_keeps_its_value() {
    let lab = Lab::new().with("signal-log");
    let job = lab.start("exec forkline profile ./signal-log sigwait");
    assert_eq!(job.line(), "ready");
    // SAFETY: the value is only a number.
    unsafe { libc::sigqueue(job.pid().as_raw(), libc::SIGRTMIN(), libc::sigval { sival_ptr: 42 as _ }) };
    assert_eq!(job.line(), format!("{} 42", libc::SIGRTMIN()));
}
