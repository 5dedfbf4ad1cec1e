//! Gives a new program another environment.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use forkline_payload::abi::{AT_MAILBOX, INJECTION_VARIABLES, Mailbox, outer_pid};
use nix::errno::Errno;

use super::memfd_injection::BARE_NAME;
use super::new_stack::NewStack;
use super::program::NewProgram;
use crate::inject::memfd;
use crate::inject::payload::{Payload, file};

const PRELOAD: &str = "LD_PRELOAD";

/// How the payload is to be added to one program's environment.
pub(super) struct Preload<'a> {
    /// What to call the payload in this program.
    pub library: &'a str,
    pub payload: &'a Payload,
    /// A library that has to be preloaded ahead of the payload.
    pub must_be_first: Option<&'a str>,
    pub is_musl: bool,
}

pub(super) struct Preloaded {
    pub mailbox: u64,
    /// The address of a copy of [`memfd::NAME`].
    pub memfd_name: u64,
    /// The address of a copy of [`Payload::path_in_proc`].
    pub path_in_proc: u64,
    /// The injection variables that are in its environment.
    pub variables: Vec<&'static str>,
    /// The injection variables that had named some other library.
    pub replaced: Vec<&'static str>,
}

fn entry(name: &str, value: &[u8]) -> Vec<u8> {
    [name.as_bytes(), b"=", value].concat()
}

fn value_of<'a>(entry: &'a [u8], name: &str) -> Option<&'a [u8]> {
    entry.strip_prefix(name.as_bytes())?.strip_prefix(b"=")
}

impl Preload<'_> {
    pub fn apply(&self, program: &NewProgram) -> Result<Preloaded, Errno> {
        let (mut stack, mut replaced) = (NewStack::new(program), Vec::new());
        let mut entries = program.stack.environment().map(<[u8]>::to_vec).collect::<Vec<_>>();
        for &name in self.payload.variables() {
            let inherited = program.stack.variable(name).unwrap_or_default();
            let is_stale = || file::is_stale(Path::new(OsStr::from_bytes(inherited)));
            let names_other_tool = !inherited.is_empty() && !is_payload(inherited, self.payload) && !is_stale();
            if names_other_tool {
                replaced.push(name);
            }
            match entries.iter_mut().find(|entry| value_of(entry, name).is_some()) {
                Some(inherited) => *inherited = entry(name, self.library.as_bytes()),
                None => entries.push(entry(name, self.library.as_bytes())),
            }
        }
        // If the strings cannot move, the variables are left out, and the payload's `getenv` answers for them.
        let entries = stack.set_environment(entries, false);
        let mut variables = self.payload.variables().to_vec();
        variables.retain(|name| entries.iter().any(|entry| value_of(entry, name).is_some()));

        // Given the variable twice, musl heeds the first and glibc the last.
        let mut preloads =
            entries.iter().enumerate().filter_map(|(slot, entry)| Some((slot, value_of(entry, PRELOAD)?)));
        let inherited = if self.is_musl { preloads.next() } else { preloads.next_back() };
        let preload_entry =
            stack.push_string(&entry(PRELOAD, &self.preload_list(inherited.map_or(b"", |(_, list)| list))));
        let displaced_entry = inherited.map_or(0, |(slot, _)| std::mem::replace(&mut stack.envp[slot], preload_entry));
        if inherited.is_none() {
            // These go first: the last entry marks the end of the strings, even for a constructor that runs before the
            // payload has removed them.
            stack.envp.splice(..0, [preload_entry; 2]);
        }

        // The mailbox gets its own copies, because a process title may overwrite the variables' strings.
        let (library, memfd_name) = (stack.push_string(self.library.as_bytes()), stack.push(memfd::NAME, 1));
        let path_in_proc = stack.push_string(self.payload.path_in_proc().as_bytes());
        let mailbox = Mailbox {
            identity: program.identity,
            filters_at_exec: program.status.own_seccomp_filters(),
            may_filter_unseen: program.elf.may_filter_unseen.into(),
            has_raw_seccomp: program.elf.has_raw_seccomp.into(),
            outer_pid: outer_pid(program.identity, program.tracee.tid().as_raw() as u32),
            preload_entry,
            displaced_entry,
            injection_paths: INJECTION_VARIABLES
                .map(|name| if self.payload.variables().contains(&name) { library } else { 0 }),
            ..Mailbox::default()
        };
        let mailbox = stack.push(forkline_wire::bytes_of(&mailbox.into_words()), 16);
        stack.auxv.push([AT_MAILBOX, mailbox]);
        stack.commit()?;
        Ok(Preloaded { mailbox, memfd_name, path_in_proc, variables, replaced })
    }

    /// The payload goes last, so that the program's own preloads keep their precedence.
    fn preload_list(&self, inherited: &[u8]) -> Vec<u8> {
        let mut list: Vec<_> = inherited
            .split(|byte| b": ".contains(byte))
            .filter(|library| !library.is_empty() && !is_payload(library, self.payload))
            .collect();
        if list.is_empty() {
            list.extend(self.must_be_first.map(str::as_bytes));
        }
        list.push(self.library.as_bytes());
        list.join(&b':')
    }
}

fn is_payload(library: &[u8], payload: &Payload) -> bool {
    library == payload.path().as_bytes() || library == BARE_NAME.as_bytes()
}

/// The name of an environment entry, if that is an injection variable whose value is the payload.
pub fn injection_variable_of(payload: &Payload, entry: &[u8]) -> Option<&'static str> {
    payload
        .variables()
        .iter()
        .copied()
        .find(|name| value_of(entry, name).is_some_and(|value| is_payload(value, payload)))
}

/// Removes the inherited injection variables that name the payload, and restores any that forkline was started with.
pub(super) fn remove_injection_variables(program: &NewProgram, payload: &Payload) -> Result<(), Errno> {
    let restore = |inherited: &[u8]| match injection_variable_of(payload, inherited) {
        Some(name) => std::env::var_os(name).map(|value| entry(name, value.as_encoded_bytes())),
        None => Some(inherited.to_vec()),
    };
    let mut stack = NewStack::new(program);
    stack.set_environment(program.stack.environment().filter_map(restore).collect(), true);
    stack.commit()
}
