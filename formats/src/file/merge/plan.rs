//! Checks the inputs of a merge, lays them out, and writes the result.

use std::io::Write;
use std::path::Path;

use rustc_hash::FxHashMap;

use super::align;
use super::copy::Output;
use super::error::Error;
use super::input::{Input, InputPart, hosts_of};
use super::offsets::{self, Offset};
use crate::model::{Hosts, Part, ProcessId, Session};

/// A merge that has been checked and laid out, and has yet to be written.
pub struct Merge {
    inputs: Vec<Input>,
    /// In the order of the result.
    parts: Vec<InputPart>,
    session: Session,
    hosts: Hosts,
    warnings: Vec<String>,
}

/// What a merge wrote.
#[derive(Debug)]
pub struct Summary {
    /// How many original recordings the result holds.
    pub recordings: u64,
    /// How many hosts they come from.
    pub hosts: u64,
    /// How many processes they have.
    pub processes: u64,
    /// How many counted events they have.
    pub events: u64,
    /// What to tell the user about damage and doubtful clocks.
    pub warnings: Vec<String>,
}

impl Merge {
    /// Reads each input once, and works out its times and process ids in the result.
    pub fn plan(paths: &[impl AsRef<Path>], offsets: &[Offset]) -> Result<Self, Error> {
        let (mut inputs, mut parts, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
        for (index, path) in paths.iter().enumerate() {
            let (input, its_parts) = Input::read(path.as_ref(), index, &mut warnings)?;
            inputs.push(input);
            parts.extend(its_parts);
        }
        check_distinct(&inputs, &parts)?;
        offsets::apply(offsets, &inputs, &mut parts)?;
        let start_realtime_ns = align::place(&mut parts, &mut warnings)?;
        assign_ids(&mut parts)?;
        let hosts = hosts_of(&parts);
        if hosts.names.len() > 1 << u16::BITS {
            return Err(Error::TooMany);
        }
        let forkline_version = env!("CARGO_PKG_VERSION").to_owned();
        let session = Session { forkline_version, start_realtime_ns, ..Session::default() };
        Ok(Self { inputs, parts, session, hosts, warnings })
    }

    /// What the progress of [`Self::write`] adds up to.
    pub fn input_bytes(&self) -> u64 {
        self.inputs.iter().map(|input| input.len).sum()
    }

    /// Writes the result. `out` needs no buffering, and `progress` hears of the input bytes just read.
    pub fn write(mut self, out: impl Write, progress: &mut dyn FnMut(u64)) -> Result<Summary, Error> {
        let mut output = Output::new(out)?;
        output.describe(&self.session, &self.parts)?;
        let mut by_input: Vec<Vec<_>> = self.inputs.iter().map(|_| Vec::new()).collect();
        for (part, &host) in self.parts.iter_mut().zip(&self.hosts.of_part) {
            by_input[part.input].push((part, host as u16));
        }
        for (input, parts) in self.inputs.iter().zip(by_input) {
            self.warnings.extend(output.copy(input, parts, progress)?);
        }
        // The parts are described again, so that damage in one place cannot separate the processes from their hosts.
        output.describe(&self.session, &self.parts)?;
        output.finish(self.parts.iter().map(|input| input.part.end).max().unwrap_or(0))?;
        Ok(Summary {
            recordings: self.parts.len() as u64,
            hosts: self.hosts.names.len() as u64,
            processes: self.parts.iter().map(|part| part.ids.len() as u64).sum(),
            events: self.inputs.iter().map(|input| input.events).sum(),
            warnings: self.warnings,
        })
    }
}

/// A recording is known by when and where it began, so a copy or an earlier merge of it is found too.
fn check_distinct(inputs: &[Input], parts: &[InputPart]) -> Result<(), Error> {
    let mut files = FxHashMap::default();
    for input in inputs {
        match files.insert(input.identity, &input.path) {
            Some(earlier) if *earlier == input.path => return Err(Error::GivenTwice(earlier.clone())),
            Some(earlier) => return Err(Error::Overlap(earlier.clone(), input.path.clone())),
            None => {}
        }
    }
    let mut sessions = FxHashMap::default();
    for InputPart { input, part: Part { session, .. }, .. } in
        parts.iter().filter(|input| align::has_start_time(&input.part))
    {
        let place = (&session.boot_id, &session.hostname, &session.rank);
        if let Some(earlier) = sessions.insert((place, session.start_monotonic_ns, session.start_realtime_ns), *input) {
            return Err(Error::Overlap(inputs[earlier].path.clone(), inputs[*input].path.clone()));
        }
    }
    Ok(())
}

/// Orders the parts by rank and then by start, since a shell puts `r10` before `r2`, and gives each its range of
/// process ids.
fn assign_ids(parts: &mut [InputPart]) -> Result<(), Error> {
    parts.sort_by_key(|InputPart { part, .. }| {
        (part.session.rank.as_deref().and_then(|rank| rank.parse::<u64>().ok()), part.start)
    });
    let mut next_id = 0_u32;
    for (number, InputPart { part, ids, .. }) in (0..).zip(parts) {
        (part.number, part.first_id) = (number, ProcessId(next_id));
        next_id = (ids.len().try_into().ok()).and_then(|len| next_id.checked_add(len)).ok_or(Error::TooMany)?;
    }
    Ok(())
}
