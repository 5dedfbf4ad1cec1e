//! Leaves a thread alone for longer and longer while each interrupt makes the same call start again.
//!
//! Some calls throw their work away at a signal, as `fork` did before Linux 4.19. Without a pause, one that takes
//! longer than the period would never end.

use std::time::Duration;

use libc::{SYS_ppoll, SYS_pselect6, SYS_restart_syscall, c_long};

use crate::arch::{Registers, SYS_POLL, SYS_SELECT};

const SHORTEST_PAUSE: Duration = Duration::from_micros(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// These look for a signal last. So a loop of them that never waits seems to be one call that never ends.
const POLLS: [c_long; 5] = [SYS_POLL, SYS_ppoll, SYS_SELECT, SYS_pselect6, SYS_restart_syscall];

#[derive(Default)]
pub struct Backoff {
    /// How often the thread had gone to sleep at its latest interrupt.
    sleep_count: Option<u64>,
    /// The thread is stopping for an interrupt, and has not slept since the one before.
    has_kept_running: bool,
    /// Where the latest interrupt made a call start again, and the pause that followed.
    restarted: Option<(u64, Duration)>,
}

impl Backoff {
    pub fn note_interrupt(&mut self, sleep_count: Option<u64>) {
        // A stop counts as a sleep.
        self.has_kept_running = self.sleep_count.map(|count| count + 1) == sleep_count;
        self.sleep_count = sleep_count;
    }

    /// How long to leave a thread alone that has stopped with these registers.
    pub fn pause(&mut self, registers: &Registers) -> Duration {
        let (address, has_kept_running) = (registers.instruction_pointer(), std::mem::take(&mut self.has_kept_running));
        let is_poll = registers.syscall().is_some_and(|number| POLLS.contains(&number));
        let pause = match self.restarted {
            _ if is_poll || !registers.will_restart() => None,
            Some((earlier, pause)) if earlier == address && has_kept_running => {
                Some((2 * pause).clamp(SHORTEST_PAUSE, LONGEST_PAUSE))
            }
            _ => Some(Duration::ZERO),
        };
        self.restarted = pause.map(|pause| (address, pause));
        pause.unwrap_or_default()
    }
}
