//! A program at its exec stop.

use std::path::Path;

use super::initial_stack::InitialStack;
use crate::inject::elf::{self, Elf};
use crate::proc::{Dir, Status};
use crate::ptrace::tracee::Tracee;

pub struct NewProgram<'a> {
    pub tracee: &'a Tracee,
    pub dir: &'a Dir,
    pub status: &'a Status,
    pub stack: &'a InitialStack,
    pub executable: &'a Path,
    pub elf: &'a Elf,
    /// The serial number and pid by which its payload will announce itself.
    pub identity: u64,
}

impl NewProgram<'_> {
    /// Whether the loader will only print something, as under `ldd`, whose output would show the preload.
    pub fn only_inspects(&self) -> bool {
        const QUERY_OPTIONS: [&[u8]; 4] = [b"--list", b"--verify", b"--version", b"--help"];
        let is_query = |word: &[u8]| QUERY_OPTIONS.iter().any(|option| word.starts_with(option));
        let mut arguments = self.stack.arguments();
        // `ldd` tries the loader of each word size in turn, and musl's `ldd` is its loader under another name.
        let is_loader = self.elf.is_loader_itself
            || self.executable.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"ld-linux"));
        self.stack.variable("LD_TRACE_LOADED_OBJECTS").is_some()
            || (is_loader
                && (arguments.next().is_some_and(|name| name.ends_with(b"ldd"))
                    || arguments.next().is_none_or(is_query)))
    }

    /// LeakSanitizer attaches to its own process with raw system calls, which the payload cannot see coming.
    pub fn will_trace_itself(&self) -> bool {
        let mentions = |variable, word: &str| {
            self.stack.variable(variable).is_some_and(|value| memchr::memmem::find(value, word.as_bytes()).is_some())
        };
        let is_preloaded = elf::LEAK_SANITIZERS.iter().any(|name| mentions("LD_PRELOAD", name));
        let is_off = ["ASAN_OPTIONS", "LSAN_OPTIONS"].into_iter().any(|options| mentions(options, "detect_leaks=0"));
        (self.elf.has_leak_sanitizer || is_preloaded) && !is_off
    }
}
