//! The stack that the kernel builds for a new program.
//!
//! ```text
//! stack pointer ─▶ argc | argv... 0 | envp... 0 | auxiliary vector... 0 0 | strings ... | the path given to exec
//! ```

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::errno::Errno;

use crate::arch;
use crate::ptrace::tracee::Tracee;

const FIRST_READ_BYTES: usize = 16 * 1024;

pub struct InitialStack {
    pub pointer: u64,
    word_bytes: usize,
    bytes: Vec<u8>,
    pub argv: Vec<u64>,
    pub envp: Vec<u64>,
    pub auxv: Vec<[u64; 2]>,
}

impl InitialStack {
    pub fn read(tracee: &Tracee, pointer: u64, word_bytes: usize) -> Result<Self, Errno> {
        let mut len = FIRST_READ_BYTES;
        loop {
            let bytes = tracee.read(pointer, len)?;
            let is_all = bytes.len() < len;
            match Self::parse(pointer, word_bytes, bytes) {
                Some(stack) => return Ok(stack),
                None if is_all => return Err(Errno::EFAULT),
                None => len *= 4,
            }
        }
    }

    /// Returns `None` unless `bytes` reaches to the end of the last string.
    fn parse(pointer: u64, word_bytes: usize, bytes: Vec<u8>) -> Option<Self> {
        let mut words = bytes.chunks_exact(word_bytes).map(arch::decode_word).skip(1);
        let argv = words.by_ref().take_while(|&word| word != 0).collect();
        let envp = words.by_ref().take_while(|&word| word != 0).collect();
        let auxv =
            std::iter::from_fn(|| Some([words.next().filter(|&kind| kind != libc::AT_NULL)?, words.next()?])).collect();
        let stack = Self { pointer, word_bytes, bytes, argv, envp, auxv };
        stack.try_string(stack.auxiliary(libc::AT_EXECFN)?).is_some().then_some(stack)
    }

    fn try_string(&self, address: u64) -> Option<&[u8]> {
        let rest = self.bytes.get(address.checked_sub(self.pointer)? as usize..)?;
        Some(&rest[..memchr::memchr(0, rest)?])
    }

    pub fn string(&self, address: u64) -> &[u8] {
        self.try_string(address).unwrap_or_default()
    }

    fn auxiliary(&self, kind: u64) -> Option<u64> {
        self.auxv.iter().find(|[known, _]| *known == kind).map(|[_, value]| *value)
    }

    /// Whether the loader will distrust the environment, as it does for a setuid program.
    pub fn is_secure(&self) -> bool {
        self.auxiliary(libc::AT_SECURE).is_some_and(|secure| secure != 0)
    }

    /// For a script, this is the script's path and not its interpreter's.
    pub fn path_given_to_exec(&self) -> &Path {
        OsStr::from_bytes(self.string(self.auxiliary(libc::AT_EXECFN).unwrap_or(0))).as_ref()
    }

    /// For a script, the kernel puts the interpreter and at most one argument of its own before the script's path.
    pub fn script_index(&self) -> Option<usize> {
        let given = self.path_given_to_exec().as_os_str().as_bytes();
        let is_interpreter =
            |first: &[u8]| Path::new(OsStr::from_bytes(first)).file_name() != self.path_given_to_exec().file_name();
        self.arguments().next().filter(|first| is_interpreter(first))?;
        self.arguments().take(3).position(|argument| argument == given)
    }

    pub fn arguments(&self) -> impl Iterator<Item = &[u8]> {
        self.argv.iter().map(|&address| self.string(address))
    }

    pub fn environment(&self) -> impl Iterator<Item = &[u8]> {
        self.envp.iter().map(|&address| self.string(address))
    }

    /// The value of the entry at `address`, if that is the variable `name`.
    fn value_at(&self, address: u64, name: &str) -> Option<&[u8]> {
        let from_entry = self.bytes.get(address.checked_sub(self.pointer)? as usize..)?;
        from_entry
            .strip_prefix(name.as_bytes())?
            .starts_with(b"=")
            .then(|| self.string(address + name.len() as u64 + 1))
    }

    pub fn variable(&self, name: &str) -> Option<&[u8]> {
        self.envp.iter().find_map(|&entry| self.value_at(entry, name))
    }

    /// The strings end to end, each with its terminator.
    pub fn joined(&self, addresses: &[u64]) -> Vec<u8> {
        addresses.iter().flat_map(|&address| [self.string(address), &[0]]).collect::<Vec<_>>().concat()
    }

    /// The address of the `argv` array itself.
    pub fn argv_address(&self) -> u64 {
        self.pointer + self.word_bytes as u64
    }
}
