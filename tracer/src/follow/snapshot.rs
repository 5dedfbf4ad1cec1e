//! The last look at a thread or a process, while its memory is still there.

use super::{Mode, Tracer};
use crate::proc::{self, Dir};
use crate::stop::Tracee;
use crate::{Event, Examination, Observer, PayloadReport, Pid};

const MAX_VARIABLES: usize = 2048;
/// Enough for the name and value of any variable that a recording keeps.
const VARIABLE_BYTES: usize = 512;

impl<O: Observer> Tracer<O> {
    pub(super) fn examine_exiting(&mut self, tracee: &Tracee) {
        let (tid, pid) = (tracee.tid(), self.tasks[&tracee.tid()].process);
        let is_running = |other: &Pid| *other != tid && !matches!(self.tasks[other].mode, Mode::Exited);
        if tid == pid || !self.processes[&pid].threads.iter().any(is_running) {
            self.examine(tracee, pid);
        } else if let Ok(comm) = Dir::of(tid).comm() {
            self.observer.observe(pid, Event::ThreadNamed { tid, comm });
        }
    }

    pub(super) fn examine(&mut self, tracee: &Tracee, pid: Pid) {
        let (tid, dir) = (tracee.tid(), Dir::of(tracee.tid()));
        let status = dir.status().unwrap_or_default();
        if let Some(name) = status.field("Name") {
            self.observer.observe(pid, Event::ThreadNamed { tid, comm: name.into() });
        }
        let examination = Examination {
            payload: self.processes.get(&pid).and_then(|process| read_mailbox(tracee, process.mailbox?)),
            ..proc::examine(pid, &dir, &status)
        };
        self.observer.observe(pid, Event::Examined(Box::new(examination)));
    }
}

fn read_mailbox(tracee: &Tracee, address: u64) -> Option<PayloadReport> {
    let mailbox = tracee.read_mailbox(address).ok()?;
    let has_events = mailbox.called_nvtx != 0 || mailbox.cuda_doorbell != 0;
    Some(PayloadReport {
        loaded: mailbox.environ != 0,
        called_nvtx: mailbox.called_nvtx != 0,
        lost: mailbox.lost,
        skipped_calls: mailbox.skipped_calls != 0,
        environment: has_events.then(|| read_environment(tracee, mailbox.environ)).flatten(),
    })
}

fn read_environment(tracee: &Tracee, environ: u64) -> Option<Vec<u8>> {
    let [array] = tracee.read_words(environ).ok()?;
    let array = tracee.read(array, 8 * MAX_VARIABLES).ok()?;
    let entries = array.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).take_while(|&entry| entry != 0);
    Some(entries.filter_map(|entry| tracee.read_string(entry, VARIABLE_BYTES).ok()).collect::<Vec<_>>().join(&0))
}
