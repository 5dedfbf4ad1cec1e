//! Stops forkline when job control stops the root, so that the shell sees it.

use std::time::{Duration, Instant};

use forkline_tracer::Pid;
use forkline_tracer::proc::Dir;
use libc::{SIGCONT, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU};
use nix::sys::signal::{SigHandler, SigSet, Signal, killpg, raise};
use nix::unistd::{getpgid, getpgrp, getpid};

use super::terminal::Terminal;
use crate::logging::OrLog;

/// A stop signal and a stop of the root that are this close belong together.
const SAME_STOP: Duration = Duration::from_secs(2);
/// For the tracer to pass the stop signal on to the rest of the tree, before it stops with us.
const GRACE: Duration = Duration::from_millis(30);

#[derive(Clone, Copy)]
pub struct Stop {
    pub signal: i32,
    pub by_itself: bool,
}

/// Our own stop signal and the report of the root's stop come in either order.
#[derive(Default)]
pub struct JobControl {
    asked_at: Option<Instant>,
    root_stopped_by: Option<i32>,
    /// When to stop, and by which signal.
    due: Option<(Instant, i32)>,
    root_had_terminal: bool,
}

impl JobControl {
    /// Call it before the signal is passed on.
    pub fn on_signal(&mut self, signal: i32, root: Option<Pid>, terminal: &Terminal) {
        match signal {
            SIGCONT => {
                let had_terminal = std::mem::take(self).root_had_terminal;
                self.root_had_terminal = had_terminal && !root.is_some_and(|root| terminal.give_to(root));
            }
            SIGTSTP | SIGTTIN | SIGTTOU => {
                self.asked_at = Some(Instant::now());
                if let Some(signal) = if root.is_some() { self.root_stopped_by } else { Some(signal) } {
                    self.stop_soon(signal);
                }
            }
            _ => {}
        }
    }

    pub fn on_stop(&mut self, root: Pid, pid: Pid, Stop { signal, by_itself }: Stop, terminal: &Terminal) {
        let leads_job = getpgrp() == getpid();
        // Untraced, a root such as `timeout` would lead the job, and a group of its own would not cost it the terminal.
        let lacks_terminal = leads_job && matches!(signal, SIGTTIN | SIGTTOU) && getpgid(Some(pid)) == Ok(root);
        if lacks_terminal && terminal.give_to(root) {
            killpg(root, Signal::SIGCONT).or_log("continue the root's process group");
        } else if pid == root {
            self.root_stopped_by = Some(signal);
            // If somebody stopped the root alone, they will continue it alone, and then we must be awake.
            let is_for_shell = self.asked_at.is_some_and(|at| at.elapsed() < SAME_STOP)
                || lacks_terminal
                || (signal == SIGTSTP && terminal.is_held_by(root))
                || (by_itself && terminal.exists() && (leads_job || signal != SIGSTOP));
            if is_for_shell {
                self.stop_soon(signal);
            }
        }
    }

    fn stop_soon(&mut self, signal: i32) {
        self.due.get_or_insert((Instant::now() + GRACE, signal));
    }

    pub fn time_to_stop(&self) -> Option<Duration> {
        self.due.map(|(at, _)| at.saturating_duration_since(Instant::now()))
    }

    /// Returns whether we stopped, and so have been continued.
    pub fn stop_if_due(&mut self, root: Option<Pid>, terminal: &Terminal) -> bool {
        let Some((_, signal)) = self.due.take_if(|(at, _)| *at <= Instant::now()) else { return false };
        self.root_stopped_by = None;
        // A leader that has exited before its threads shows as a zombie.
        let is_stopped = |root| Dir::of(root).status().is_ok_and(|it| matches!(it.state(), Some('t' | 'T' | 'Z')));
        if !root.is_none_or(is_stopped) {
            return false;
        }
        self.asked_at = None;
        self.root_had_terminal |= root.is_some_and(|root| terminal.is_held_by(root));
        Signal::try_from(signal).is_ok_and(|signal| stop_by(signal).is_ok())
    }
}

/// Using the root's signal makes the shell report the right reason.
fn stop_by(signal: Signal) -> nix::Result<()> {
    // SAFETY: it installs no handler. It fails only for SIGSTOP, which has no other action.
    let _ = unsafe { nix::sys::signal::signal(signal, SigHandler::SigDfl) };
    raise(signal)?;
    SigSet::from(signal).thread_unblock()?;
    SigSet::from(signal).thread_block()
}
