//! A death by a signal: whether it matters, and who sent the signal.

use super::code::Code;
use super::finding::{Findings, as_one_sentence};
use crate::analysis::signals::{SIGKILL, SIGPIPE, SIGTERM};
use crate::model::{Process, Sender, SignalSource, text};

/// `has_other_tracer` says whether forkline has left the process to another tracer.
pub(super) fn check_killed(found: &mut Findings, process: &Process, signal: i32, has_other_tracer: bool) {
    // These signals are how pipelines, worker pools and the children of other tracers normally end.
    let is_routine = matches!(signal, SIGPIPE | SIGTERM) || (signal == SIGKILL && has_other_tracer);
    let source = process.signal_source.as_deref();
    let from = source.and_then(|source| describe(source, signal)).map(|it| format!(", {it}")).unwrap_or_default();
    let everything = if found.has(Code::CudaTailLost) { "Everything else" } else { "Everything" };
    let advice = match source.map_or(&Sender::Unknown, |source| &source.sender) {
        _ if signal != SIGKILL || is_routine => "",
        Sender::LikelyOomKiller => " That killer ended some process on this machine just then, and `dmesg` says which.",
        Sender::NotOomKiller => {
            " The kernel ended nothing for lack of memory while it ran. Look for a sender outside the tree or without \
             hooks, a hard `ulimit -t`, or the end of its container."
        }
        Sender::Unknown => " If nobody sent that, look for the out-of-memory killer in `dmesg`.",
        _ => "",
    };
    let name = text::signal_name(signal);
    let message = format!("it was killed by {name}{from}. {everything} that it had emitted is recorded.{advice}");
    found.add(Code::Killed, !is_routine, message);
}

/// The words that follow the signal's name, or `None` if its sender is unknown.
pub(crate) fn describe(source: &SignalSource, signal: i32) -> Option<String> {
    let origin = match &source.sender {
        Sender::Itself => "which it sent to itself".to_owned(),
        Sender::Process { pid, label } => format!("sent by pid {pid} ({})", as_one_sentence(label)),
        Sender::Outsider { pid, name: Some(name) } => {
            format!("sent by pid {pid} ({}), outside the tree", as_one_sentence(name))
        }
        Sender::Outsider { pid, name: None } => format!("sent by pid {pid}, outside the tree"),
        Sender::OutsideNamespace => "sent from outside its PID namespace".to_owned(),
        Sender::Forkline => "sent by forkline".to_owned(),
        Sender::Terminal => "sent by the terminal".to_owned(),
        Sender::Fault { address } => format!("for a fault at address {address:#x}"),
        Sender::Kernel => format!("sent by the kernel{}", kernels_reason(signal)),
        Sender::LikelyOomKiller => "probably sent by the out-of-memory killer".to_owned(),
        Sender::NotOomKiller | Sender::Unknown => return None,
    };
    Some(if source.is_reraised { origin + ", and raised again by the process" } else { origin })
}

fn kernels_reason(signal: i32) -> &'static str {
    match &*text::signal_name(signal) {
        "SIGHUP" => " at a hangup",
        "SIGSEGV" | "SIGBUS" => " for a bad address",
        "SIGTRAP" => " at a breakpoint",
        "SIGPIPE" => " for a write that nobody could read",
        "SIGALRM" | "SIGVTALRM" | "SIGPROF" => " when a timer ran out",
        "SIGXCPU" => " at its limit on CPU time",
        "SIGXFSZ" => " at its limit on the size of a file",
        "SIGSYS" => " for a forbidden system call",
        _ => "",
    }
}
