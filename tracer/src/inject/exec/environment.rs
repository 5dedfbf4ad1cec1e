//! Gives a new program another environment.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use forkline_payload::handoff::{AT_MAILBOX, INJECTION_VARIABLES, Mailbox};
use nix::errno::Errno;

use super::new_stack::NewStack;
use super::{NewProgram, Payload, location};

const PRELOAD: &str = "LD_PRELOAD";

pub(super) struct Plan<'a> {
    /// What to call the payload in this program.
    pub library: &'a str,
    pub payload: &'a Payload,
    pub must_be_first: Option<&'a str>,
    pub is_musl: bool,
}

pub(super) struct Done {
    pub mailbox: u64,
    /// The address of a name for memory files.
    pub label: u64,
    /// The injection variables that named some other library.
    pub replaced: Vec<&'static str>,
}

fn entry(name: &str, value: &[u8]) -> Vec<u8> {
    [name.as_bytes(), b"=", value].concat()
}

fn value_of<'a>(entry: &'a [u8], name: &str) -> Option<&'a [u8]> {
    entry.strip_prefix(name.as_bytes())?.strip_prefix(b"=")
}

impl Plan<'_> {
    pub fn carry_out(&self, program: &NewProgram) -> Result<Done, Errno> {
        let (mut stack, mut replaced) = (NewStack::new(program), Vec::new());
        let mut entries = program.stack.environment().map(<[u8]>::to_vec).collect::<Vec<_>>();
        for &name in self.payload.variables() {
            let inherited = program.stack.variable(name).unwrap_or_default();
            let is_left_over = || location::is_left_over(Path::new(OsStr::from_bytes(inherited)));
            let is_rival = !inherited.is_empty() && !is_ours(inherited, self.payload) && !is_left_over();
            replaced.extend(is_rival.then_some(name));
            match entries.iter_mut().find(|entry| value_of(entry, name).is_some()) {
                Some(inherited) => *inherited = entry(name, self.library.as_bytes()),
                None => entries.push(entry(name, self.library.as_bytes())),
            }
        }
        // The payload's `getenv` answers for any that are left out.
        let entries = stack.set_environment(entries, false);

        // Given the variable twice, musl heeds the first and glibc the last.
        let mut preloads =
            entries.iter().enumerate().filter_map(|(slot, entry)| Some((slot, value_of(entry, PRELOAD)?)));
        let theirs = if self.is_musl { preloads.next() } else { preloads.next_back() };
        let preload_entry =
            stack.push_string(&entry(PRELOAD, &self.preload_list(theirs.map_or(b"", |(_, list)| list))));
        let displaced_entry = theirs.map_or(0, |(slot, _)| std::mem::replace(&mut stack.envp[slot], preload_entry));
        // The last entry marks the end of the strings, even for a constructor that runs before the payload takes these out.
        stack.envp.splice(..0, theirs.is_none().then_some([preload_entry; 2]).into_iter().flatten());

        // A title may overwrite the variables' own strings.
        let (library, label) = (stack.push_string(self.library.as_bytes()), stack.push(super::handover::LABEL, 1));
        let mailbox = Mailbox {
            stamp: program.stamp,
            filters_at_exec: program.status.own_seccomp_filters(),
            may_filter_unseen: program.elf.may_filter_unseen.into(),
            preload_entry,
            displaced_entry,
            injection_paths: INJECTION_VARIABLES
                .map(|name| if self.payload.variables().contains(&name) { library } else { 0 }),
            ..Mailbox::default()
        };
        let mailbox = stack.push(forkline_wire::bytes_of(&mailbox.into_words()), 16);
        stack.auxv.push([AT_MAILBOX, mailbox]);
        stack.switch_over().map(|()| Done { mailbox, label, replaced })
    }

    /// Ours goes last, so that the program's own preloads keep their precedence.
    fn preload_list(&self, theirs: &[u8]) -> Vec<u8> {
        let mut list: Vec<_> = theirs
            .split(|byte| b": ".contains(byte))
            .filter(|it| !it.is_empty() && !is_ours(it, self.payload))
            .collect();
        if list.is_empty() {
            list.extend(self.must_be_first.map(str::as_bytes));
        }
        list.push(self.library.as_bytes());
        list.join(&b':')
    }
}

fn is_ours(library: &[u8], payload: &Payload) -> bool {
    library == payload.path().as_bytes() || library == super::smuggle::BARE_NAME.as_bytes()
}

/// The injection variable that an entry of an environment is, if it names the payload.
pub(crate) fn variable_naming(payload: &Payload, entry: &[u8]) -> Option<&'static str> {
    payload.variables().iter().copied().find(|name| value_of(entry, name).is_some_and(|value| is_ours(value, payload)))
}

/// Takes away the inherited injection variables that name the payload, and puts back any that the user gave us.
pub(super) fn withdraw(program: &NewProgram, payload: &Payload) -> Result<(), Errno> {
    let restore = |inherited: &[u8]| match variable_naming(payload, inherited) {
        Some(name) => std::env::var_os(name).map(|value| entry(name, value.as_encoded_bytes())),
        None => Some(inherited.to_vec()),
    };
    let mut stack = NewStack::new(program);
    stack.set_environment(program.stack.environment().filter_map(restore).collect(), true);
    stack.switch_over()
}
