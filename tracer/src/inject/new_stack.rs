//! A second set of a new program's tables, below the kernel's.
//!
//! ```text
//! new stack pointer ─▶ argc | argv | envp | auxv | our data | the strings, if they change | the kernel's stack, untouched
//! ```
//!
//! One write of the registers switches over, so the program is never half patched.
//!
//! A program sets its title by writing over the strings of argv and envp, which it expects to lie end to end. So they
//! stay where the kernel put them, or all move together. The kernel is then told, so that `ps` shows the title.

use std::ops::Range;

use nix::errno::Errno;

use super::NewProgram;
use crate::trampoline::{Call, Frame, Step, Trampoline};

pub(super) struct NewStack<'a> {
    program: &'a NewProgram<'a>,
    argv: Vec<u64>,
    pub envp: Vec<u64>,
    pub auxv: Vec<[u64; 2]>,
    /// Where the strings of argv and of envp are, if they have moved.
    moved: Option<[Range<u64>; 2]>,
    /// They grow downwards from the old stack pointer.
    bytes: Vec<u8>,
    bottom: u64,
}

impl<'a> NewStack<'a> {
    pub fn new(program: &'a NewProgram<'a>) -> Self {
        let old = program.stack;
        let (argv, envp, auxv) = (old.argv.clone(), old.envp.clone(), old.auxv.clone());
        Self { program, argv, envp, auxv, moved: None, bytes: Vec::new(), bottom: old.pointer }
    }

    /// Returns their address.
    pub fn push(&mut self, bytes: &[u8], alignment: u64) -> u64 {
        let address = (self.bottom - bytes.len() as u64) / alignment * alignment;
        let padding = (self.bottom - address) as usize - bytes.len();
        self.bytes.splice(..0, bytes.iter().copied().chain(std::iter::repeat_n(0, padding)));
        self.bottom = address;
        address
    }

    pub fn push_string(&mut self, string: &[u8]) -> u64 {
        self.push(&[string, b"\0"].concat(), 1)
    }

    /// Returns the address of each, and of them all.
    fn push_strings<'b>(&mut self, strings: impl Iterator<Item = &'b [u8]>) -> (Vec<u64>, Range<u64>) {
        let (mut joined, mut offsets, end) = (Vec::new(), Vec::new(), self.bottom);
        for string in strings {
            offsets.push(joined.len() as u64);
            joined.extend([string, b"\0"].concat());
        }
        let start = self.push(&joined, 1);
        (offsets.iter().map(|offset| start + offset).collect(), start..end)
    }

    pub fn set_environment(&mut self, entries: &[Vec<u8>]) {
        let old = self.program.stack;
        if old.environment().eq(entries) {
            return;
        }
        // The kernel ends the strings with this one and a null word.
        self.push(&[0; 8], 1);
        let path = self.push_string(old.path_given_to_exec().as_os_str().as_encoded_bytes());
        self.auxv.iter_mut().filter(|[kind, _]| *kind == libc::AT_EXECFN).for_each(|[_, value]| *value = path);
        let (envp, environment) = self.push_strings(entries.iter().map(Vec::as_slice));
        let (argv, arguments) = self.push_strings(old.arguments());
        (self.argv, self.envp, self.moved) = (argv, envp, Some([arguments, environment]));
    }

    pub fn switch_over(mut self) -> Result<(), Errno> {
        let tables =
            [&[self.argv.len() as u64], &self.argv[..], &[0], &self.envp, &[0], self.auxv.as_flattened(), &[0, 0]];
        let pointer = self.push(forkline_wire::bytes_of(&tables.concat()), 16);
        let tracee = self.program.tracee;
        tracee.write(pointer, &self.bytes)?;
        let mut registers = tracee.registers()?;
        registers.set_stack_pointer(pointer);
        let Some((map, trampoline)) =
            self.memory_map().and_then(|map| Some((map, Trampoline::install(tracee, &registers)?)))
        else {
            return tracee.set_registers(&registers);
        };
        let (mut frame, map) = (Frame::new(registers, 0, Default::default()), forkline_wire::bytes_of(&map));
        let arguments = [libc::PR_SET_MM as u64, libc::PR_SET_MM_MAP as u64, frame.put(map), map.len() as u64];
        trampoline.start(tracee, frame, &[Step::unseen(Call::new(libc::SYS_prctl, &arguments), 0)])
    }

    /// A `prctl_mm_map` that changes only where the strings are. Setting one takes no privilege.
    fn memory_map(&self) -> Option<[u64; 13]> {
        const SAME_EXECUTABLE: u64 = (u32::MAX as u64) << 32;
        let [arguments, environment] = self.moved.clone().filter(|_| !self.program.status.has_own_seccomp_filter())?;
        let now = self.program.dir.process().and_then(|process| process.stat()).ok()?;
        Some([
            now.startcode,
            now.endcode,
            now.start_data?,
            now.end_data?,
            now.start_brk?,
            now.start_brk?,
            now.startstack,
            arguments.start,
            arguments.end,
            environment.start,
            environment.end,
            0,
            SAME_EXECUTABLE,
        ])
    }
}
