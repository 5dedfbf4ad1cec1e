//! Names the senders of fatal signals, which have often ended before their signals have killed.

use std::collections::VecDeque;

use forkline_formats::assemble::Kill;
use forkline_formats::model::{Addressee, Process, Sender, SignalSource, text};
use forkline_formats::{Change, ProcessId, Time};
use forkline_tracer::{self as tracer, FatalSignal};

use super::describe::{Fingerprint, number};
use super::oom::OomWatch;
use super::table::{LiveProcess, ProcessTable};

const REMEMBERED_PROCESSES: usize = 256;
const REMEMBERED_KILLS: usize = 4096;
const LABEL_CHARS: usize = 60;
/// A call that was made longer ago than this has failed, or was meant for an earlier process with the same id.
const KILL_LIFETIME: Time = 30_000_000_000;
/// A victim whose group is unknown is taken to be of a group that was sent SIGKILL this shortly before.
const SAME_GROUP_KILL: Time = 500_000_000;
/// The payload's clock and the tracer's may disagree by this much.
const CLOCK_ERROR: Time = 200_000;

/// A process by the ids that signals go by.
#[derive(Clone, Copy)]
struct Ids {
    id: ProcessId,
    pid: u32,
    inner_pid: u32,
    /// The inode of its PID namespace, if that is not ours.
    namespace: Option<u32>,
}

impl Ids {
    fn of(process: &LiveProcess) -> Self {
        Self { id: process.id, pid: process.pid, inner_pid: process.inner_pid, namespace: process.pid_namespace }
    }
}

/// A SIGKILL that a process of the tree has sent, or has tried to.
struct SentKill {
    from: Ids,
    sender: Sender,
    kill: Kill,
}

impl SentKill {
    /// `groups` are the ids of the victim's group, from our namespace to its own. `time` is when it died.
    fn is_for(&self, victim: Ids, groups: &[u32], time: Time) -> bool {
        let (wanted, pid, group) = if self.from.inner_pid == self.from.pid {
            (self.kill.outer_id, victim.pid, groups.first())
        } else if self.from.namespace.is_some() && self.from.namespace == victim.namespace {
            (self.kill.inner_id, victim.inner_pid, groups.last())
        } else {
            return false;
        };
        match self.kill.addressee {
            Addressee::Process => pid == wanted,
            Addressee::Group if groups.is_empty() => time < self.kill.time + SAME_GROUP_KILL,
            Addressee::Group => group == Some(&wanted),
            Addressee::All => self.from.id != victim.id,
        }
    }
}

#[derive(Default)]
pub struct Senders {
    /// The processes that have ended last, with their labels. The latest is last.
    ended: VecDeque<(Ids, String)>,
    kills: VecDeque<SentKill>,
    /// Every ring has been read up to this time.
    pub rings_read_at: Time,
    pub oom: OomWatch,
}

impl Senders {
    pub(super) fn note_end(&mut self, live: &LiveProcess, process: &Process) {
        if self.ended.len() == REMEMBERED_PROCESSES {
            self.ended.pop_front();
        }
        self.ended.push_back((Ids::of(live), label(process)));
    }
}

fn label(process: &Process) -> String {
    text::shorten(&process.label(), LABEL_CHARS).into_owned()
}

pub fn note_kill(table: &mut ProcessTable, id: ProcessId, kill: Kill) {
    let Some(process) = table.tree().get(id) else { return };
    let sender = Sender::Process { pid: process.pid(), label: label(process) };
    let (from, kills) = (Ids::of(&table[id]), &mut table.senders.kills);
    if kills.len() == REMEMBERED_KILLS {
        kills.pop_front();
    }
    kills.push_back(SentKill { from, sender, kill });
}

/// Whether the record of the signal's sender may still be in a ring. `time` is when the process reached its exit.
pub fn may_be_in_ring(table: &ProcessTable, id: ProcessId, time: Time, signal: &FatalSignal) -> bool {
    let FatalSignal::Sigkill { groups } = signal else { return false };
    table.senders.rings_read_at < time && killer(table, id, time, groups).is_none()
}

/// Notes where the signal came from that ended the process `id` at `time`.
pub fn note_fatal_signal(table: &mut ProcessTable, id: ProcessId, time: Time, signal: &FatalSignal, now: Time) {
    let source = match signal {
        FatalSignal::Sent { sender, is_reraised } => {
            SignalSource { sender: name(table, id, sender), is_reraised: *is_reraised }
        }
        FatalSignal::Sigkill { groups } => {
            let born = table.tree().get(id).map_or(0, |process| process.birth.time);
            let sender = killer(table, id, time, groups).unwrap_or_else(|| table.senders.oom.judge(born, time, now));
            SignalSource { sender, is_reraised: false }
        }
    };
    if source.sender != Sender::Unknown {
        table.change(id, Change::SignalSource(Box::new(source)));
    }
}

/// The sender of the latest SIGKILL that can have ended the process.
fn killer(table: &ProcessTable, id: ProcessId, time: Time, groups: &[u32]) -> Option<Sender> {
    let (victim, born) = (Ids::of(&table[id]), table.tree().get(id)?.birth.time);
    let times = born.saturating_sub(CLOCK_ERROR).max(time.saturating_sub(KILL_LIFETIME))..time + CLOCK_ERROR;
    let kills =
        table.senders.kills.iter().filter(|it| times.contains(&it.kill.time) && it.is_for(victim, groups, time));
    let latest = kills.max_by_key(|it| it.kill.time)?;
    Some(if latest.from.id == id { Sender::Itself } else { latest.sender.clone() })
}

fn name(table: &ProcessTable, receiver: ProcessId, sender: &tracer::Sender) -> Sender {
    match sender {
        tracer::Sender::Itself => Sender::Itself,
        tracer::Sender::Process { pid, comm } => {
            let live = table.find(*pid).and_then(|id| table.tree().get(id));
            let live = live.map(|process| Sender::Process { pid: process.pid(), label: label(process) });
            let name = comm.as_ref().map(|comm| Fingerprint::default().thread_name(comm));
            let known = live.or_else(|| find_ended(table, |ids| ids.pid == number(*pid)));
            known.unwrap_or(Sender::Outsider { pid: number(*pid), name })
        }
        tracer::Sender::InNamespace { pid } => {
            let Some(namespace) = table[receiver].pid_namespace else { return Sender::Unknown };
            let is_sender = |ids: Ids| ids.namespace == Some(namespace) && ids.inner_pid == number(*pid);
            let live = table.iter().find(|it| is_sender(Ids::of(it))).and_then(|it| table.tree().get(it.id));
            let live = live.map(|process| Sender::Process { pid: process.pid(), label: label(process) });
            live.or_else(|| find_ended(table, is_sender)).unwrap_or_default()
        }
        tracer::Sender::OutsideNamespace => Sender::OutsideNamespace,
        tracer::Sender::Forkline => Sender::Forkline,
        tracer::Sender::Terminal => Sender::Terminal,
        tracer::Sender::Fault { address } => Sender::Fault { address: *address },
        tracer::Sender::Kernel => Sender::Kernel,
    }
}

fn find_ended(table: &ProcessTable, is_sender: impl Fn(Ids) -> bool) -> Option<Sender> {
    let (ids, label) = table.senders.ended.iter().rfind(|(ids, _)| is_sender(*ids))?;
    Some(Sender::Process { pid: ids.pid, label: label.clone() })
}
