//! The corrections that `--offset` makes.

use std::fs;
use std::path::PathBuf;

use rustc_hash::FxHashMap;

use super::input::{Input, identity};
use super::{Error, Member, hosts_of};
use crate::{Part, text};

const LISTED_HOSTS: usize = 20;

#[derive(Clone, Debug)]
pub struct Offset {
    pub who: String,
    /// The input that `who` stands for if no host has that name.
    pub path: PathBuf,
    /// What its times gain.
    pub ns: i64,
}

/// The containers of one kernel have one wall clock, whatever their names.
fn kernel(part: &Part) -> String {
    if part.session.boot_id.is_empty() { &part.session.hostname } else { &part.session.boot_id }.clone()
}

#[derive(PartialEq, Eq, Hash)]
enum Target {
    Kernel(String),
    Input(usize),
}

/// Adds the offsets to those of earlier merges. A host's holds for all of its parts, including any that are new.
pub(super) fn apply(offsets: &[Offset], inputs: &[Input], members: &mut [Member]) -> Result<(), Error> {
    let hosts = hosts_of(members);
    let mut given: FxHashMap<Target, &Offset> = FxHashMap::default();
    for offset in offsets {
        let parts = members.iter().map(|member| &member.part).zip(&hosts.of_part);
        let named =
            parts.filter(|&(part, &host)| hosts.names[host] == offset.who || part.session.hostname == offset.who);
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
    for Member { part, .. } in members.iter().filter(|member| member.part.host_offset_ns != 0) {
        earlier.entry(kernel(part)).or_insert(part.host_offset_ns);
    }
    let given_to = |target| given.get(&target).map_or(0, |offset| offset.ns);
    for Member { input, part, .. } in members {
        let kernel = kernel(part);
        let before = earlier.get(&kernel).copied().unwrap_or(0);
        part.host_offset_ns = before.saturating_add(given_to(Target::Kernel(kernel)));
        part.own_offset_ns = part.own_offset_ns.saturating_add(given_to(Target::Input(*input)));
    }
    Ok(())
}
