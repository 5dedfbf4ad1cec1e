//! Samples that have all registers and a copy of the stack, as perf gives them.

use std::os::unix::process::CommandExt;
use std::process::Command;

use forkline_tracer::UnwindRegisters;
use nix::sys::ptrace;
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitStatus, waitpid};

use super::super::{Modules, Symbolizer};
use super::subject::{NESTED, Subject, assert_whole, compile, names};

const DEEP: &str =
    "static KEEP void first(int depth) { char pad[200]; USE(pad); if (depth) first(depth - 1); else BLOCK(); USE(0); }
    static KEEP void second(int depth) { char pad[200]; USE(pad); if (depth) second(depth - 1); else BLOCK(); USE(0); }
    int main(void) { first(500); second(500); return 0; }";

#[cfg(target_arch = "x86_64")]
#[test]
fn every_instruction_unwinds() {
    // This covers prologues and epilogues, the PLT, lazy binding, the vDSO, a handler, and assembly with no tables.
    let source = r#"
        __asm__(".text; .type bare, @function; bare: push %rbx; push %rbp; mov %rsp, %rbx; sub $999, %rsp;"
            "and $-64, %rsp; mov $3, %ebp; 1: dec %ebp; jnz 1b; mov %rbx, %rsp; pop %rbp; pop %rbx; ret;"
            ".size bare, . - bare");
        void bare(void);
        static void handler(int number) { USE(0); }
        static KEEP void work(void) {
            struct timespec now;
            clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
            bare();
            signal(SIGUSR1, handler);
            kill(getpid(), SIGUSR1);
            USE(alloca(now.tv_nsec % 64));
        }
        int main(void) { raise(SIGUSR2); work(); raise(SIGUSR2); return 0; }"#;
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(compile(folder.path(), "program", "cc -O2 -Wl,-z,lazy", source));
    // SAFETY: the closure makes one system call.
    let mut subject = Subject::spawn(unsafe { command.pre_exec(|| Ok(ptrace::traceme()?)) });
    let (pid, mut modules, mut all_names) = (subject.pid, Modules::default(), String::new());
    let mut symbolizer = Symbolizer::default();
    waitpid(pid, None).unwrap();
    ptrace::cont(pid, None).unwrap();
    waitpid(pid, None).unwrap();
    let mut signal = None;
    while signal != Some(Signal::SIGUSR2) {
        let libc::user_regs_struct { rax, rbx, rcx, rdx, rsi, rdi, rbp, rsp, rip, r12, r13, r14, r15, .. } =
            ptrace::getregs(pid).unwrap();
        let values = [rax, rbx, rcx, rdx, rsi, rdi, rbp, rsp, rip, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, r12, r13, r14, r15];
        let registers = UnwindRegisters::from_perf(|number| values[number as usize]);
        let stack = subject.space.unwind(&mut modules, registers, &subject.copy_stack(registers, 16 << 10));
        let mut frames = Vec::new();
        symbolizer.name(&stack.frames, &mut frames);
        assert!(stack.is_whole && frames.iter().any(|frame| frame.function == "main"), "at {rip:#x}: {frames:?}");
        all_names.extend(frames.iter().map(|frame| format!("{} ", frame.function)));
        ptrace::step(pid, signal).unwrap();
        let WaitStatus::Stopped(_, stop) = waitpid(pid, None).unwrap() else { panic!("the program ended") };
        signal = Some(stop).filter(|&stop| stop != Signal::SIGTRAP);
    }
    for part in ["main work bare ", "main work getpid@plt ", " handler "] {
        assert!(all_names.contains(part), "{part}");
    }
}

#[test]
fn a_deep_stack_goes_on_in_live_memory_only_while_it_stands() {
    let folder = tempfile::tempdir().unwrap();
    let (mut subject, mut modules) =
        (Subject::start(&compile(folder.path(), "program", "cc -O2", DEEP)), Modules::default());
    let registers = subject.blocked();
    let copy = subject.copy_stack(registers, 4096);
    let stack = subject.space.unwind(&mut modules, registers, &copy);
    assert_whole(&stack, &format!("main {}read", "first ".repeat(501)));

    subject.resume();
    subject.blocked();
    let stack = subject.space.unwind(&mut modules, registers, &copy);
    assert!(!stack.is_whole && stack.outgrew_copy);
    assert_eq!(names(&stack), format!(" {}read ", "first ".repeat(stack.frames.len() - 1)));
    assert!(stack.frames.len() > 10);
}

#[test]
fn a_sample_outlives_its_process_and_its_file() {
    let folder = tempfile::tempdir().unwrap();
    let (mut subject, mut modules) =
        (Subject::start(&compile(folder.path(), "program", "cc -O2", NESTED)), Modules::default());
    let registers = subject.blocked();
    let copy = subject.copy_stack(registers, 16 << 10);
    subject.space.refresh(&mut modules).unwrap();
    subject.kill();
    drop(folder);
    assert!(subject.space.refresh(&mut modules).is_err());
    let mut forked = subject.space.in_fork(subject.pid);
    forked.freeze();
    assert_whole(&forked.unwind(&mut modules, registers, &copy), "main outer inner read");
    assert_eq!(forked.take_unreadable(), [""; 0]);
}

#[test]
fn random_registers_and_stacks_end() {
    let folder = tempfile::tempdir().unwrap();
    let (mut subject, mut modules) =
        (Subject::start(&compile(folder.path(), "program", "cc -O0", NESTED)), Modules::default());
    let real = subject.next_stack(&mut modules).frames;
    let mut random = super::files::random_numbers();
    let mut word = || {
        let frame = &real[random() % real.len()];
        let bases = [frame.pc, frame.pc, frame.stack_pointer, 0];
        bases[random() % 4].wrapping_add((random() % 4096) as u64).wrapping_sub(2048)
    };
    for _ in 0..2000 {
        let values: [u64; 24] = std::array::from_fn(|_| word());
        let copy: Vec<u8> = (0..64).flat_map(|_| word().to_ne_bytes()).collect();
        let stack =
            subject.space.unwind(&mut modules, UnwindRegisters::from_perf(|number| values[number as usize]), &copy);
        assert!(stack.frames.iter().all(|frame| frame.stack_pointer <= frame.cfa));
    }
}
