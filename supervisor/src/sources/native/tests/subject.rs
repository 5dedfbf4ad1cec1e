//! Builds, starts and reads the programs that the tests unwind.

use std::fs;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use forkline_tracer::{Pid, UnwindRegisters};

use super::super::{AddressSpace, Modules, NativeStack, Symbolizer};
use crate::sources::process_memory::Process;

const TIME_LIMIT: Duration = Duration::from_secs(60);
/// `BLOCK()` says which thread is about to block, and waits for a byte on the standard input.
const PRELUDE: &str = r#"
#define _GNU_SOURCE
#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#define KEEP __attribute__((noipa))
#define USE(pointer) __asm__ volatile("" :: "r"(pointer) : "memory")
#define BLOCK() \
    do { int id = syscall(SYS_gettid); if (write(1, &id, 4) < 0 || read(0, &id, 1) < 1) _exit(0); } while (0)
"#;

/// `main` calls `outer`, which calls `inner`, which blocks.
pub const NESTED: &str = "static KEEP void inner(void) { BLOCK(); } KEEP void outer(void) { inner(); USE(0); }
    int main(void) { outer(); return 0; }";

/// `command` is the compiler and its flags.
pub fn compile(folder: &Path, name: &str, command: &str, source: &str) -> PathBuf {
    fs::write(folder.join("source.c"), [PRELUDE, source].concat()).unwrap();
    run(folder, &format!("{command} -U_FORTIFY_SOURCE source.c -o {name} -pthread"));
    folder.join(name)
}

pub fn run(folder: &Path, command: &str) {
    let output = Command::new("sh").args(["-c", command]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
}

pub fn wait_until<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(result) = attempt() {
            return result;
        }
        assert!(start.elapsed() < TIME_LIMIT, "timed out");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// The names, outermost first, each between spaces.
pub fn names(stack: &NativeStack) -> String {
    let mut frames = Vec::new();
    Symbolizer::default().name(&stack.frames, &mut frames);
    frames.iter().fold(" ".to_owned(), |text, frame| text + &frame.function + " ")
}

#[track_caller]
pub fn assert_whole(stack: &NativeStack, part: &str) {
    let names = names(stack);
    assert!(
        stack.is_whole && names.contains(&format!(" {part} ")),
        "whole: {}, and `{part}` in:{names}",
        stack.is_whole
    );
}

pub struct Subject {
    child: Child,
    pub pid: Pid,
    pub space: AddressSpace,
}

impl Subject {
    pub fn start(program: &Path) -> Self {
        Self::spawn(Command::new(program).current_dir(program.parent().unwrap()))
    }

    pub fn spawn(command: &mut Command) -> Self {
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let pid = Pid::from_raw(child.id() as i32);
        Self { child, pid, space: AddressSpace::new(pid) }
    }

    /// Waits for the next `BLOCK()`.
    pub fn blocked(&mut self) -> UnwindRegisters {
        self.blocked_in(&[libc::SYS_read])
    }

    pub fn blocked_in(&mut self, calls: &[i64]) -> UnwindRegisters {
        let mut tid = [0; 4];
        self.child.stdout.as_mut().unwrap().read_exact(&mut tid).unwrap();
        wait_until(|| {
            let text = fs::read_to_string(format!("/proc/{}/syscall", i32::from_ne_bytes(tid))).unwrap();
            let words = calls.iter().find_map(|call| text.strip_prefix(&format!("{call} ")))?.split_whitespace();
            let words: Vec<u64> = words.map(|word| u64::from_str_radix(&word[2..], 16).unwrap()).collect();
            Some(UnwindRegisters::at(words[6], words[7]).with_syscall_arguments(*words.first_chunk()?))
        })
    }

    pub fn next_stack(&mut self, modules: &mut Modules) -> NativeStack {
        let registers = self.blocked();
        self.space.unwind(modules, registers, &[])
    }

    pub fn resume(&mut self) {
        self.child.stdin.as_mut().unwrap().write_all(b"x").unwrap();
    }

    pub fn copy_stack(&self, registers: UnwindRegisters, len: usize) -> Vec<u8> {
        let process = Process::new(self.pid);
        process.read_up_to(registers.get(UnwindRegisters::STACK_POINTER).unwrap(), len).unwrap()
    }

    pub fn kill(&mut self) {
        // A test that has traced the child may have reaped it too.
        if let Ok(None) = self.child.try_wait() {
            self.child.kill().unwrap();
            self.child.wait().unwrap();
        }
    }
}

impl Drop for Subject {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The stack at the program's first `BLOCK()`.
pub fn stack_of(command: &str, source: &str) -> NativeStack {
    let folder = tempfile::tempdir().unwrap();
    Subject::start(&compile(folder.path(), "program", command, source)).next_stack(&mut Modules::default())
}
