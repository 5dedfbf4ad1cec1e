//! The corrections that `--offset` makes.

use std::fs;
use std::path::PathBuf;

use rustc_hash::FxHashMap;

use super::error::Error;
use super::input::{Input, InputPart, hosts_of, identity};
use crate::model::{Part, text};

const LISTED_HOSTS: usize = 20;

/// One `--offset`: a correction to the clock of a host or of an input.
#[derive(Clone, Debug)]
pub struct Offset {
    /// The host's name or the input's path, as typed.
    pub who: String,
    /// The input that `who` stands for if no host has that name.
    pub path: PathBuf,
    /// The nanoseconds to add to its times.
    pub ns: i64,
}

/// Identifies the kernel that recorded `part`. The containers of one kernel have one wall clock, whatever their names.
fn kernel(part: &Part) -> String {
    if part.session.boot_id.is_empty() { &part.session.hostname } else { &part.session.boot_id }.clone()
}

#[derive(PartialEq, Eq, Hash)]
enum Target {
    Kernel(String),
    Input(usize),
}

/// Adds the offsets to those of earlier merges. A host's holds for all of its parts, including any that are new.
pub(super) fn apply(offsets: &[Offset], inputs: &[Input], parts: &mut [InputPart]) -> Result<(), Error> {
    let hosts = hosts_of(parts);
    let mut given: FxHashMap<Target, &Offset> = FxHashMap::default();
    for offset in offsets {
        let with_hosts = parts.iter().map(|input| &input.part).zip(&hosts.of_part);
        let named =
            with_hosts.filter(|&(part, &host)| hosts.names[host] == offset.who || part.session.hostname == offset.who);
        let mut targets: Vec<_> = named.map(|(part, _)| Target::Kernel(kernel(part))).collect();
        if targets.is_empty() {
            let file = fs::metadata(&offset.path).ok().map(|metadata| identity(&metadata));
            let input = inputs.iter().position(|input| Some(input.identity) == file).ok_or_else(|| {
                Error::UnknownOffset { who: offset.who.clone(), hosts: text::listed(&hosts.names, LISTED_HOSTS) }
            })?;
            targets.push(Target::Input(input));
        }
        if let Some(earlier) = targets.iter().find_map(|target| given.get(target)) {
            return Err(Error::TwoOffsets(earlier.who.clone(), offset.who.clone()));
        }
        given.extend(targets.into_iter().map(|target| (target, offset)));
    }

    let mut earlier = FxHashMap::default();
    for InputPart { part, .. } in parts.iter().filter(|input| input.part.host_offset_ns != 0) {
        earlier.entry(kernel(part)).or_insert(part.host_offset_ns);
    }
    let given_to = |target| given.get(&target).map_or(0, |offset| offset.ns);
    for InputPart { input, part, .. } in parts {
        let kernel = kernel(part);
        let before = earlier.get(&kernel).copied().unwrap_or(0);
        part.host_offset_ns = before.saturating_add(given_to(Target::Kernel(kernel)));
        part.own_offset_ns = part.own_offset_ns.saturating_add(given_to(Target::Input(*input)));
    }
    Ok(())
}
