//! Which signals a process expects. A handler can end a wait that no other thread would.

use forkline_tracer::proc::{Dir, Status};
use libc::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGIO, SIGTERM, SIGUSR1, SIGUSR2, SIGVTALRM, SIGXFSZ};

#[derive(Clone, Copy)]
pub struct Handlers {
    /// It has a timer, or a handler for an alarm. The kernel does not show whether an alarm is set.
    pub has_timer: bool,
    pub hears_of_children: bool,
    /// It handles a signal by which a program is told to do something.
    pub takes_requests: bool,
}

impl Handlers {
    pub fn read(dir: &Dir, status: &Status) -> Self {
        // A shell with an exit trap catches every fatal signal, and expects none.
        let expects = |signal| status.catches(signal) && !status.catches(SIGVTALRM);
        // Python always catches SIGINT, and is known by its ignoring SIGXFSZ. A shell catches it while it has children.
        let expects_interrupt = expects(SIGINT) && !status.ignores(SIGXFSZ) && !status.catches(SIGCHLD);
        Self {
            has_timer: expects(SIGALRM) || dir.read("timers").is_ok_and(|timers| !timers.is_empty()),
            hears_of_children: status.catches(SIGCHLD),
            takes_requests: expects_interrupt || [SIGHUP, SIGTERM, SIGUSR1, SIGUSR2, SIGIO].into_iter().any(expects),
        }
    }
}
