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

use forkline_payload::handoff::{AT_MAILBOX, Mailbox, NVTX_VARIABLE};
use nix::errno::Errno;

use super::NewProgram;

const PRELOAD: &str = "LD_PRELOAD";

pub(super) struct Plan<'a> {
    /// What to call the payload in this program.
    pub library: &'a str,
    /// What it is called in most, and so may be in an inherited variable.
    pub usual_path: &'a str,
    pub must_be_first: Option<&'a str>,
    pub is_musl: bool,
}

pub(super) struct Done {
    pub mailbox: u64,
    /// The address of a name for memory files.
    pub label: u64,
    pub replaced_other_tool: bool,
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
        let label = below.push(b"forkline\0", 1);

        let mut envp = stack.envp.clone();
        let inherited = stack.variable(NVTX_VARIABLE);
        let nvtx_slot =
            envp.iter().position(|&entry| stack.value_at(entry, NVTX_VARIABLE).is_some()).unwrap_or_else(|| {
                envp.push(0);
                envp.len() - 1
            });
        if inherited != Some(self.library.as_bytes()) {
            envp[nvtx_slot] = below.push_variable(NVTX_VARIABLE, self.library.as_bytes());
        }
        let nvtx_path = envp[nvtx_slot] + NVTX_VARIABLE.len() as u64 + 1;

        // Given the variable twice, musl heeds the first and glibc the last.
        let mut preloads =
            envp.iter().enumerate().filter_map(|(slot, &entry)| Some((slot, stack.value_at(entry, PRELOAD)?)));
        let theirs = if self.is_musl { preloads.next() } else { preloads.next_back() };
        // With no slot of its own, our preload borrows one until the payload puts the displaced entry back.
        let (preload_slot, their_list) = theirs.unwrap_or((nvtx_slot, b""));
        let preload_entry = below.push_variable(PRELOAD, &self.preload_list(their_list));
        let displaced_entry = std::mem::replace(&mut envp[preload_slot], preload_entry);

        let mailbox_at = (mailbox - below.bottom) as usize;
        for (offset, value) in [
            (offset_of!(Mailbox, stamp), program.stamp),
            (offset_of!(Mailbox, preload_entry), preload_entry),
            (offset_of!(Mailbox, displaced_entry), displaced_entry),
            (offset_of!(Mailbox, nvtx_path), nvtx_path),
        ] {
            below.bytes[mailbox_at + offset..][..8].copy_from_slice(&value.to_ne_bytes());
        }
        below.switch_to(program, &envp, &[AT_MAILBOX, mailbox])?;
        let replaced_other_tool = inherited.is_some_and(|value| !value.is_empty() && !is_ours(value, self.usual_path));
        Ok(Done { mailbox, label, replaced_other_tool })
    }

    /// Ours goes last, so that the program's own preloads keep their precedence.
    fn preload_list(&self, theirs: &[u8]) -> Vec<u8> {
        let mut list: Vec<_> = theirs
            .split(|byte| b": ".contains(byte))
            .filter(|it| !it.is_empty() && !is_ours(it, self.usual_path))
            .collect();
        if list.is_empty() {
            list.extend(self.must_be_first.map(str::as_bytes));
        }
        list.push(self.library.as_bytes());
        list.join(&b':')
    }
}

fn is_ours(library: &[u8], usual_path: &str) -> bool {
    library == usual_path.as_bytes() || library == super::smuggle::BARE_NAME.as_bytes()
}

/// Takes away an inherited injection variable that names the payload, and puts back the one that it displaced.
pub(super) fn withdraw(program: &NewProgram, usual_path: &str, displaced: Option<&OsStr>) -> Result<(), Errno> {
    let stack = program.stack;
    let mut below = Below { bottom: stack.pointer, bytes: Vec::new() };
    let restored = displaced.map(|value| below.push_variable(NVTX_VARIABLE, value.as_encoded_bytes()));
    let names_payload = |entry| stack.value_at(entry, NVTX_VARIABLE).is_some_and(|value| is_ours(value, usual_path));
    let envp = stack.envp.iter().filter_map(|&entry| if names_payload(entry) { restored } else { Some(entry) });
    below.switch_to(program, &envp.collect::<Vec<_>>(), &[])
}
