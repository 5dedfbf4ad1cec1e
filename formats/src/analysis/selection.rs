//! The part of a recording that a report or an export is about.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};
use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::file::Recording;
use crate::model::{MAX_TIME, Process, ProcessId, Scope, Time};

/// `PID`, or `HOST:PID` where several hosts have it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pid {
    /// The host's name, or `None` for any host.
    pub host: Option<String>,
    /// The pid.
    pub number: u32,
}

impl Pid {
    fn matches(&self, recording: &Recording, process: &Process) -> bool {
        self.number == process.pid() && self.host.as_ref().is_none_or(|host| host == recording.host_of(process))
    }
}

impl FromStr for Pid {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (host, number) = text.rsplit_once(':').map_or((None, text), |(host, number)| (Some(host.into()), number));
        Ok(Self { host, number: number.parse().map_err(|_| "give a pid, such as 4242 or node2:4242")? })
    }
}

impl Display for Pid {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        if let Some(host) = &self.host {
            write!(f, "{host}:")?;
        }
        write!(f, "{}", self.number)
    }
}

/// A choice of processes and of a stretch of time. The default is everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    /// A pid selects every process that had it, on any host. With neither pids nor ids, all are selected.
    pub pids: Vec<u32>,
    /// Single processes, selected in addition to those of `pids`.
    pub ids: BTreeSet<ProcessId>,
    /// The start of the window, or `None` for the recording's.
    pub from: Option<Time>,
    /// The end of the window, or `None` for the recording's.
    pub to: Option<Time>,
}

impl Selection {
    /// Selects the processes that `pids` name. Fails with the first pid that names none.
    pub fn of_pids<'a>(recording: &Recording, pids: &'a [Pid]) -> Result<Self, &'a Pid> {
        let mut selection = Self::default();
        for pid in pids {
            let mut named = recording.tree().iter().filter(|process| pid.matches(recording, process)).peekable();
            if named.peek().is_none() {
                return Err(pid);
            }
            match pid.host {
                Some(_) => selection.ids.extend(named.map(|process| process.id)),
                None => selection.pids.push(pid.number),
            }
        }
        Ok(selection)
    }

    /// The selected times, as [`Recording::read_window`] takes them.
    pub fn window(&self) -> RangeInclusive<Time> {
        self.from.unwrap_or(0)..=self.to.unwrap_or(MAX_TIME)
    }

    /// Whether any time from `start` to `end` is selected.
    pub fn overlaps(&self, start: Time, end: Time) -> bool {
        start <= *self.window().end() && end >= *self.window().start()
    }

    /// Whether `process` has one of the pids or ids, and was alive at some time in the window.
    pub fn includes(&self, recording: &Recording, process: &Process) -> bool {
        let is_named = self.pids.contains(&process.pid()) || self.ids.contains(&process.id);
        (is_named || (self.pids.is_empty() && self.ids.is_empty()))
            && self.overlaps(process.birth.time, recording.end_of(process))
    }

    /// Whether the selection and the recording have all of the time for which the kernel counted the process's costs.
    pub(crate) fn covers_whole_life(&self, recording: &Recording, process: &Process) -> bool {
        let part = recording.part_of(process);
        (self.from, self.to, part.session.scope) == (None, None, Scope::Whole)
            && part.windows.is_empty()
            && part.kept_from.is_none_or(|kept_from| kept_from <= process.birth.time)
    }

    /// The selected processes, with parents before their children.
    pub fn processes<'a>(&self, recording: &'a Recording) -> impl Iterator<Item = &'a Process> {
        recording.tree().iter().filter(move |process| self.includes(recording, process))
    }

    /// The counted events of the selected processes, which an export's progress adds up to. With a window, the progress
    /// stops short of this.
    pub fn max_events(&self, recording: &Recording) -> u64 {
        self.processes(recording).map(|process| process.events).sum()
    }
}
