//! Decides which signal ends the recording while part of the tree still runs.

use std::time::{Duration, Instant};

use forkline_tracer::Pid;
use forkline_tracer::proc::Dir;
use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use nix::unistd::{getpgid, getpgrp};

use super::listener::Received;
use super::terminal::Terminal;
use crate::sys::inherited;

const PROMPT_CHECK: Duration = Duration::from_millis(100);
/// A launcher above us may pass on the Ctrl-C that we have just had from the terminal.
const ECHO: Duration = Duration::from_millis(250);

pub fn asks_to_end(signal: i32) -> bool {
    [SIGINT, SIGTERM, SIGHUP, SIGQUIT].contains(&signal)
}

enum Interrupts {
    None,
    One {
        sender: i32,
        at: Instant,
    },
    /// The root has a prompt, where Ctrl-C is just another key.
    NotCounted,
}

pub struct EndPolicy {
    interrupts: Interrupts,
    outlives_hangup: bool,
    has_ended: bool,
}

impl EndPolicy {
    pub fn new() -> Self {
        Self { interrupts: Interrupts::None, outlives_hangup: inherited::is_ignored(SIGHUP), has_ended: false }
    }

    /// True at most once. `root` is `None` if it was no longer there to get the signal.
    pub fn is_ended_by(&mut self, received: Received, root: Option<Pid>, terminal: &Terminal) -> bool {
        let Received { signal, sender, reached_group, .. } = received;
        let is_echo =
            matches!(self.interrupts, Interrupts::One { sender: first, at } if first != sender && at.elapsed() < ECHO);
        if self.has_ended || (signal == SIGHUP && self.outlives_hangup) || (signal == SIGINT && is_echo) {
            return false;
        }
        // If some of the tree did get it, their shutdown is worth recording.
        self.has_ended = root.is_none() && !(reached_group && is_handled_in_group(signal));
        if signal == SIGINT {
            if let Some(root) = root {
                self.look_for_prompt(root, terminal);
            }
            match self.interrupts {
                Interrupts::None => self.interrupts = Interrupts::One { sender, at: Instant::now() },
                Interrupts::One { .. } => self.has_ended = true,
                Interrupts::NotCounted => {}
            }
        }
        self.has_ended
    }

    /// Between a first Ctrl-C and a second. Returns when to look again.
    pub fn look_for_prompt(&mut self, root: Pid, terminal: &Terminal) -> Option<Duration> {
        if !(terminal.exists() && matches!(self.interrupts, Interrupts::One { .. })) {
            return None;
        }
        if terminal.shows_prompt(root) {
            self.interrupts = Interrupts::NotCounted;
        }
        Some(PROMPT_CHECK)
    }

    pub fn on_root_ended(&mut self) {
        if matches!(self.interrupts, Interrupts::NotCounted) {
            self.interrupts = Interrupts::None;
        }
    }
}

/// Whether any process that we trace is in our process group and does not ignore the signal.
fn is_handled_in_group(signal: i32) -> bool {
    let group = getpgrp();
    let handles = |pid| Dir::of(pid).status().is_ok_and(|it| it.is_traced_by_us() && !it.ignores(signal));
    let mut everyone = procfs::process::all_processes().into_iter().flatten().flatten().map(|it| Pid::from_raw(it.pid));
    everyone.any(|pid| getpgid(Some(pid)) == Ok(group) && handles(pid))
}
