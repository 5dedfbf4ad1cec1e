//! A second set of a new program's tables, below the kernel's.
//!
//! ```text
//! new stack pointer ─▶ argc | argv | envp | auxv | our data | the strings, if changed | the kernel's stack, untouched
//! ```
//!
//! One write of the registers switches over, so the program is never half patched.
//!
//! A program sets its title by writing over the strings of argv and envp, which it expects to lie end to end. So they
//! stay where the kernel put them, or all move together. They move only if the kernel can be told, since `ps` would
//! otherwise go on showing a password that the program has wiped.

use std::ops::Range;
use std::sync::LazyLock;

use nix::errno::Errno;

use super::program::NewProgram;
use crate::arch::{STACK_ALIGNMENT, Syscall};
use crate::proc::failure::OrLog;
use crate::ptrace::trampoline::{Frame, Step, Trampoline};

/// The last word of a `prctl_mm_map`: no auxiliary vector, and no descriptor of an executable.
const SAME_EXECUTABLE: u64 = (u32::MAX as u64) << 32;

/// Whether `PR_SET_MM_MAP` works. That takes a kernel with CONFIG_CHECKPOINT_RESTORE, and no privilege.
static CAN_SET_MEMORY_MAP: LazyLock<bool> = LazyLock::new(|| {
    let mut size = 0u32;
    // SAFETY: the kernel writes one `unsigned`, and `size` is one.
    unsafe { libc::prctl(libc::PR_SET_MM, libc::PR_SET_MM_MAP_SIZE as usize, &raw mut size, 0usize, 0usize) == 0 }
});

pub(super) struct NewStack<'a> {
    program: &'a NewProgram<'a>,
    argv: Vec<u64>,
    pub envp: Vec<u64>,
    pub auxv: Vec<[u64; 2]>,
    /// If the strings have moved: the `prctl_mm_map` that says where to, and the code that will pass it to the kernel.
    moved: Option<(Vec<u64>, Trampoline)>,
    /// The new contents, which grow downwards from the old stack pointer.
    bytes: Vec<u8>,
    bottom: u64,
}

impl<'a> NewStack<'a> {
    pub fn new(program: &'a NewProgram<'a>) -> Self {
        let old = program.stack;
        let (argv, envp, auxv) = (old.argv.clone(), old.envp.clone(), old.auxv.clone());
        Self { program, argv, envp, auxv, moved: None, bytes: Vec::new(), bottom: old.pointer }
    }

    /// Returns the address of the bytes.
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

    /// Returns the address of each string, and the range that they fill.
    fn push_strings<'b>(&mut self, strings: impl Iterator<Item = &'b [u8]>) -> (Vec<u64>, Range<u64>) {
        let (mut joined, mut offsets, end) = (Vec::new(), Vec::new(), self.bottom);
        for string in strings {
            offsets.push(joined.len() as u64);
            joined.extend([string, b"\0"].concat());
        }
        let start = self.push(&joined, 1);
        (offsets.iter().map(|offset| start + offset).collect(), start..end)
    }

    /// Returns the entries that the program will have. If the strings cannot move, new entries are added only if they
    /// `are_needed`.
    pub fn set_environment(&mut self, entries: Vec<Vec<u8>>, are_needed: bool) -> Vec<Vec<u8>> {
        let old = self.program.stack;
        if old.environment().eq(&entries) || self.move_strings(&entries).is_some() {
            return entries;
        }
        let mut final_entries = Vec::new();
        self.envp.clear();
        // New entries go first, because the last entry marks the end of the strings.
        for entry in &entries {
            if are_needed && old.environment().all(|known| known != entry) {
                let address = self.push_string(entry);
                self.envp.push(address);
                final_entries.push(entry.clone());
            }
        }
        for &address in &old.envp {
            let entry = old.string(address).to_vec();
            if entries.contains(&entry) {
                self.envp.push(address);
                final_entries.push(entry);
            }
        }
        final_entries
    }

    /// Copies argv's strings and `entries` to the new stack. `None` if the kernel could not be told where they are.
    fn move_strings(&mut self, entries: &[Vec<u8>]) -> Option<()> {
        let NewProgram { tracee, dir, status, stack: old, .. } = *self.program;
        if !*CAN_SET_MEMORY_MAP || status.has_own_seccomp_filter() {
            return None;
        }
        let trampoline = Trampoline::install(tracee, &tracee.registers().ok()?, None)?;
        let stat = dir.process().and_then(|process| process.stat()).or_log(tracee.tid(), "read its stat file")?;
        let (data, heap) = ([stat.start_data?, stat.end_data?], [stat.start_brk?; 2]);
        // The kernel ends the strings with the path given to exec and a null word.
        self.push(&[0; 8], 1);
        let path = self.push_string(old.path_given_to_exec().as_os_str().as_encoded_bytes());
        for [kind, value] in &mut self.auxv {
            if *kind == libc::AT_EXECFN {
                *value = path;
            }
        }
        let (envp, environment) = self.push_strings(entries.iter().map(Vec::as_slice));
        let (argv, arguments) = self.push_strings(old.arguments());
        let strings = [arguments.start, arguments.end, environment.start, environment.end];
        let map =
            [&[stat.startcode, stat.endcode][..], &data, &heap, &[stat.startstack], &strings, &[0, SAME_EXECUTABLE]];
        (self.argv, self.envp, self.moved) = (argv, envp, Some((map.concat(), trampoline)));
        Some(())
    }

    /// Writes the new stack, and points the program at it.
    pub fn commit(mut self) -> Result<(), Errno> {
        let tables =
            [&[self.argv.len() as u64], &self.argv[..], &[0], &self.envp, &[0], self.auxv.as_flattened(), &[0, 0]];
        let pointer = self.push(forkline_wire::bytes_of(&tables.concat()), STACK_ALIGNMENT);
        let tracee = self.program.tracee;
        tracee.write(pointer, &self.bytes)?;
        let mut registers = tracee.registers()?;
        registers.set_stack_pointer(pointer);
        let Some((map, trampoline)) = self.moved else { return tracee.set_registers(&registers) };
        let mut frame = Frame::returning_to(registers);
        let map = forkline_wire::bytes_of(&map);
        let arguments = [libc::PR_SET_MM as u64, libc::PR_SET_MM_MAP as u64, frame.put(map), map.len() as u64];
        trampoline.start(tracee, frame, &[Step::with_fixed_result(Syscall::new(libc::SYS_prctl, &arguments), 0)])
    }
}
