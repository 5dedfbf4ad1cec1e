//! Several recordings as one, on one time axis. docs/hosts.md describes it.
//!
//! Each input is read twice, and only one is open at a time: first to learn where it belongs, then to copy it.

mod align;
mod copy;
mod input;
mod offsets;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use self::copy::Output;
use self::input::Input;
pub use self::offsets::Offset;
use crate::part::Hosts;
use crate::{OpenError, Part, ProcessId, Session};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot open {}", .0.display())]
    Open(PathBuf, #[source] OpenError),
    #[error("cannot read {}", .0.display())]
    Read(PathBuf, #[source] io::Error),
    #[error(transparent)]
    Write(io::Error),
    #[error("{} was replaced while it was being merged; merge again once its job has ended", .0.display())]
    Replaced(PathBuf),
    #[error("{} is given twice, and its events would count double; name it once", .0.display())]
    GivenTwice(PathBuf),
    #[error("{} and {} hold the same recording, whose events would count double; leave one out", .0.display(), .1.display())]
    Overlap(PathBuf, PathBuf),
    #[error("--offset names {who}, which is neither a host nor one of the recordings; the hosts are {hosts}")]
    UnknownOffset { who: String, hosts: String },
    #[error("--offset names one clock twice, as {0} and as {1}; give it one offset")]
    TwoOffsets(String, String),
    #[error("the recordings lie more than 146 years apart; check --offset, or use it to correct a host's clock")]
    TooFarApart,
    #[error("a recording has room for 65,536 hosts and 4 billion processes; merge fewer")]
    TooMany,
}

/// A merge that has been checked and laid out, and has yet to be written.
pub struct Merge {
    inputs: Vec<Input>,
    /// In the order of the result.
    members: Vec<Member>,
    session: Session,
    hosts: Hosts,
    warnings: Vec<String>,
}

/// A part on its way from an input to the result.
struct Member {
    input: usize,
    /// Which of that input's parts it is.
    index: usize,
    /// Its processes, by the ids that they have there, in order.
    ids: Vec<ProcessId>,
    /// What its times gain.
    shift: i64,
    part: Part,
}

#[derive(Debug)]
pub struct Summary {
    pub recordings: u64,
    pub hosts: u64,
    pub processes: u64,
    pub events: u64,
    pub warnings: Vec<String>,
}

impl Merge {
    pub fn plan(paths: &[impl AsRef<Path>], offsets: &[Offset]) -> Result<Self, Error> {
        let (mut inputs, mut members, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
        for (index, path) in paths.iter().enumerate() {
            let (input, its_members) = Input::survey(path.as_ref(), index, &mut warnings)?;
            inputs.push(input);
            members.extend(its_members);
        }
        check_distinct(&inputs, &members)?;
        offsets::apply(offsets, &inputs, &mut members)?;
        let start_realtime_ns = align::place(&mut members, &mut warnings)?;
        number(&mut members)?;
        let hosts = hosts_of(&members);
        if hosts.names.len() > 1 << u16::BITS {
            return Err(Error::TooMany);
        }
        let forkline_version = env!("CARGO_PKG_VERSION").to_owned();
        let session = Session { forkline_version, start_realtime_ns, ..Session::default() };
        Ok(Self { inputs, members, session, hosts, warnings })
    }

    /// What the progress of [`Self::write`] adds up to.
    pub fn input_bytes(&self) -> u64 {
        self.inputs.iter().map(|input| input.len).sum()
    }

    /// `out` needs no buffering.
    pub fn write(mut self, out: impl Write, progress: &mut dyn FnMut(u64)) -> Result<Summary, Error> {
        let mut output = Output::new(out)?;
        output.describe(&self.session, &self.members)?;
        let mut by_input: Vec<Vec<_>> = self.inputs.iter().map(|_| Vec::new()).collect();
        for (member, &host) in self.members.iter_mut().zip(&self.hosts.of_part) {
            by_input[member.input].push((member, host as u16));
        }
        for (input, members) in self.inputs.iter().zip(by_input) {
            self.warnings.extend(output.copy(input, members, progress)?);
        }
        // Again, so that damage in one place cannot part the processes from their hosts.
        output.describe(&self.session, &self.members)?;
        output.finish(self.members.iter().map(|member| member.part.end).max().unwrap_or(0))?;
        Ok(Summary {
            recordings: self.members.len() as u64,
            hosts: self.hosts.names.len() as u64,
            processes: self.members.iter().map(|member| member.ids.len() as u64).sum(),
            events: self.inputs.iter().map(|input| input.events).sum(),
            warnings: self.warnings,
        })
    }
}

fn hosts_of(members: &[Member]) -> Hosts {
    Hosts::of(members.iter().map(|member| &member.part))
}

/// A recording is known by when and where it began, so a copy or an earlier merge of it is found too.
fn check_distinct(inputs: &[Input], members: &[Member]) -> Result<(), Error> {
    let mut files = FxHashMap::default();
    for input in inputs {
        match files.insert(input.identity, &input.path) {
            Some(earlier) if *earlier == input.path => return Err(Error::GivenTwice(earlier.clone())),
            Some(earlier) => return Err(Error::Overlap(earlier.clone(), input.path.clone())),
            None => {}
        }
    }
    let mut sessions = FxHashMap::default();
    for Member { input, part: Part { session, .. }, .. } in members.iter().filter(|it| align::has_anchors(&it.part)) {
        let place = (&session.boot_id, &session.hostname, &session.rank);
        if let Some(earlier) = sessions.insert((place, session.start_monotonic_ns, session.start_realtime_ns), *input) {
            return Err(Error::Overlap(inputs[earlier].path.clone(), inputs[*input].path.clone()));
        }
    }
    Ok(())
}

/// By rank and then by start, since a shell puts `r10` before `r2`.
fn number(members: &mut [Member]) -> Result<(), Error> {
    members.sort_by_key(|Member { part, .. }| {
        (part.session.rank.as_deref().and_then(|rank| rank.parse::<u64>().ok()), part.start)
    });
    let mut next_id = 0_u32;
    for (number, member) in (0..).zip(members) {
        (member.part.number, member.part.first_id) = (number, ProcessId(next_id));
        next_id = (member.ids.len().try_into().ok()).and_then(|len| next_id.checked_add(len)).ok_or(Error::TooMany)?;
    }
    Ok(())
}
