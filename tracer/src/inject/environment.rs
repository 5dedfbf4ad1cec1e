//! Gives a new program another environment, by building a second set of tables below the first.
//!
//! ```text
//! new stack pointer ─▶ argc | argv | envp | auxv | our strings | mailbox | the kernel's stack, untouched
//! ```
//!
//! One write of the stack pointer switches over, so the program is never half patched, and `/proc/PID/environ` stays
//! as it was.

use std::ffi::OsStr;
use std::mem::offset_of;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use forkline_payload::handoff::{AT_MAILBOX, INJECTION_VARIABLES, Mailbox};
use nix::errno::Errno;

use super::{InitialStack, NewProgram, Payload};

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

/// Bytes that grow downwards from the old stack pointer.
struct Below {
    bottom: u64,
    bytes: Vec<u8>,
}

impl Below {
    fn push(&mut self, bytes: &[u8], alignment: u64) -> u64 {
        let address = (self.bottom - bytes.len() as u64) / alignment * alignment;
        let padding = (self.bottom - address) as usize - bytes.len();
        self.bytes.splice(..0, bytes.iter().copied().chain(std::iter::repeat_n(0, padding)));
        self.bottom = address;
        address
    }

    fn push_variable(&mut self, name: &str, value: &[u8]) -> u64 {
        self.push(&[name.as_bytes(), b"=", value, b"\0"].concat(), 1)
    }

    fn switch_to(mut self, program: &NewProgram, envp: &[u64], extra_auxv: &[u64]) -> Result<(), Errno> {
        let stack = program.stack;
        let tables = [
            &[stack.argv.len() as u64],
            &stack.argv[..],
            &[0],
            envp,
            &[0],
            stack.auxv.as_flattened(),
            extra_auxv,
            &[0, 0],
        ];
        let pointer = self.push(forkline_wire::bytes_of(&tables.concat()), 16);
        program.tracee.write(pointer, &self.bytes)?;
        let mut registers = program.tracee.registers()?;
        registers.set_stack_pointer(pointer);
        program.tracee.set_registers(&registers)
    }
}

impl Plan<'_> {
    pub fn carry_out(&self, program: &NewProgram) -> Result<Done, Errno> {
        let stack = program.stack;
        let mut below = Below { bottom: stack.pointer, bytes: Vec::new() };
        let mailbox = below.push(&[0; size_of::<Mailbox>()], 16);
        let label = below.push(super::handover::LABEL, 1);

        let mut envp = stack.envp.clone();
        let (mut words, mut replaced) = (Vec::new(), Vec::new());
        for (index, name) in INJECTION_VARIABLES.into_iter().enumerate() {
            if self.payload.variables().contains(&name) {
                let inherited = stack.variable(name).unwrap_or_default();
                let is_rival = !inherited.is_empty() && !is_ours(inherited, self.payload) && !is_left_over(inherited);
                replaced.extend(is_rival.then_some(name));
                let slot = self.set_variable(name, stack, &mut envp, &mut below);
                words.push((offset_of!(Mailbox, injection_paths) + 8 * index, envp[slot] + name.len() as u64 + 1));
            }
        }

        // Given the variable twice, musl heeds the first and glibc the last.
        let mut preloads =
            envp.iter().enumerate().filter_map(|(slot, &entry)| Some((slot, stack.value_at(entry, PRELOAD)?)));
        let theirs = if self.is_musl { preloads.next() } else { preloads.next_back() };
        let preload_entry = below.push_variable(PRELOAD, &self.preload_list(theirs.map_or(b"", |(_, list)| list)));
        let displaced_entry = theirs.map_or(0, |(slot, _)| std::mem::replace(&mut envp[slot], preload_entry));
        envp.extend(theirs.is_none().then_some([preload_entry; 2]).into_iter().flatten());

        let mailbox_at = (mailbox - below.bottom) as usize;
        words.extend([
            (offset_of!(Mailbox, stamp), program.stamp),
            (offset_of!(Mailbox, has_filter), program.status.has_own_seccomp_filter().into()),
            (offset_of!(Mailbox, preload_entry), preload_entry),
            (offset_of!(Mailbox, displaced_entry), displaced_entry),
        ]);
        for (offset, value) in words {
            below.bytes[mailbox_at + offset..][..8].copy_from_slice(&value.to_ne_bytes());
        }
        below.switch_to(program, &envp, &[AT_MAILBOX, mailbox])?;
        Ok(Done { mailbox, label, replaced })
    }

    /// Has it name the payload, and returns its slot.
    fn set_variable(&self, name: &str, stack: &InitialStack, envp: &mut Vec<u64>, below: &mut Below) -> usize {
        let slot = stack.envp.iter().position(|&entry| stack.value_at(entry, name).is_some()).unwrap_or_else(|| {
            envp.push(0);
            envp.len() - 1
        });
        if stack.variable(name) != Some(self.library.as_bytes()) {
            envp[slot] = below.push_variable(name, self.library.as_bytes());
        }
        slot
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

/// Whether it is the path of a payload whose forkline has gone.
fn is_left_over(library: &[u8]) -> bool {
    let path = Path::new(OsStr::from_bytes(library));
    path.starts_with("/proc") && path.parent().is_some_and(|folder| folder.ends_with("fd")) && !path.exists()
}

/// Takes away the inherited injection variables that name the payload, and puts back any that the user gave us.
pub(super) fn withdraw(program: &NewProgram, payload: &Payload) -> Result<(), Errno> {
    let stack = program.stack;
    let mut below = Below { bottom: stack.pointer, bytes: Vec::new() };
    let restore = |&entry: &u64| {
        let names_payload = |name: &&&str| stack.value_at(entry, name).is_some_and(|value| is_ours(value, payload));
        let Some(name) = payload.variables().iter().find(names_payload) else { return Some(entry) };
        std::env::var_os(name).map(|value| below.push_variable(name, value.as_encoded_bytes()))
    };
    let envp: Vec<_> = stack.envp.iter().filter_map(restore).collect();
    below.switch_to(program, &envp, &[])
}
