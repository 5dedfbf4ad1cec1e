//! Threads of which only the stack pointer and the program counter are known.

use super::super::Modules;
use super::subject::{NESTED, Subject, assert_whole, compile, names, run, stack_of, wait_until};

const IN_THREAD: &str = "static KEEP void *work(void *unused) { BLOCK(); return unused; }
    int main(void) { pthread_t thread; pthread_create(&thread, 0, work, 0); pthread_exit(0); }";
const IN_HANDLER: &str = "static KEEP void handler(int number) { BLOCK(); }
    static KEEP void interrupted(void) { kill(getpid(), SIGUSR1); USE(0); }
    int main(void) {
        sigaltstack(&(stack_t){ .ss_sp = malloc(1 << 16), .ss_size = 1 << 16 }, 0);
        sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_ONSTACK }, 0);
        interrupted();
        return 0;
    }";

#[test]
fn every_kind_of_build_reaches_its_root() {
    let no_tables = "-O2 -fno-asynchronous-unwind-tables";
    let debug_frame = format!("{no_tables} -g -gz");
    for flags in ["-O2", "-O0", "-O2 -fno-omit-frame-pointer", "-O2 -static", "-O2 -no-pie", no_tables, &debug_frame] {
        assert_whole(&stack_of(&format!("cc {flags}"), NESTED), "main outer inner read");
    }
}

#[test]
fn musl_unwinds_without_tables() {
    for command in ["musl-gcc -O2", "musl-gcc -O0 -static"] {
        assert_whole(&stack_of(command, NESTED), "main outer inner read");
        assert_whole(&stack_of(command, IN_THREAD), "work read");
        assert_whole(&stack_of(command, IN_HANDLER), "main interrupted kill");
    }
}

#[test]
fn frames_lie_end_to_end() {
    let stack = stack_of("cc -O2", NESTED);
    assert!(stack.frames.len() > 4);
    assert!(
        stack.frames.windows(2).all(|pair| pair[0].stack_pointer < pair[0].cfa && pair[0].cfa == pair[1].stack_pointer)
    );
}

#[test]
fn a_thread_outlives_its_leader() {
    let folder = tempfile::tempdir().unwrap();
    let mut subject = Subject::start(&compile(folder.path(), "program", "cc -O2", IN_THREAD));
    let registers = subject.blocked();
    wait_until(|| forkline_tracer::proc::Dir::of(subject.pid).status().unwrap().has_exited().then_some(()));
    assert_whole(&subject.space.unwind(&mut Modules::default(), registers, &[]), "work read");
}

#[test]
fn a_handler_on_another_stack_leads_to_what_it_interrupted() {
    let stack = stack_of("cc -O2", IN_HANDLER);
    assert_whole(&stack, "main interrupted kill");
    assert_whole(&stack, "handler read");
}

#[test]
fn a_constructor_reaches_the_loaders_entry() {
    let folder = tempfile::tempdir().unwrap();
    compile(
        folder.path(),
        "lib.so",
        "cc -O2 -shared -fPIC",
        "__attribute__((constructor)) void early(void) { BLOCK(); }",
    );
    let program = compile(folder.path(), "program", "cc -Wl,--no-as-needed ./lib.so", "int main(void) {}");
    assert_whole(&Subject::start(&program).next_stack(&mut Modules::default()), "early read");
}

#[cfg(target_arch = "x86_64")]
#[test]
fn the_parent_of_a_vfork_has_its_callers() {
    let source = "static KEEP void spawn(void) {
            int id = getpid();
            if (!vfork()) _exit(write(1, &id, 4) + read(0, &id, 1));
        }
        int main(void) { spawn(); return 0; }";
    let folder = tempfile::tempdir().unwrap();
    let mut subject = Subject::start(&compile(folder.path(), "program", "cc -O2", source));
    let registers = subject.blocked_in(&[libc::SYS_vfork]);
    assert_whole(&subject.space.unwind(&mut Modules::default(), registers, &[]), "main spawn vfork");
}

#[test]
fn the_parent_of_a_posix_spawn_has_its_callers() {
    // glibc's tables leave out the system call of `clone` and `clone3`. The child waits to open a FIFO.
    let source = r#"#include <spawn.h>
        int main(int count, char **arguments) {
            int id = getpid();
            posix_spawn_file_actions_t actions;
            posix_spawn_file_actions_init(&actions);
            posix_spawn_file_actions_addopen(&actions, 0, "fifo", 0, 0);
            return write(1, &id, 4) + posix_spawn(0, "/none", &actions, 0, arguments, 0);
        }"#;
    let folder = tempfile::tempdir().unwrap();
    run(folder.path(), "mkfifo fifo");
    let mut subject = Subject::start(&compile(folder.path(), "program", "cc -O2", source));
    let registers = subject.blocked_in(&[libc::SYS_clone, libc::SYS_clone3]);
    let stack = subject.space.unwind(&mut Modules::default(), registers, &[]);
    run(folder.path(), "timeout 60 sh -c ': > fifo'");
    assert_whole(&stack, "main posix_spawn");
}

#[test]
fn old_frames_in_a_frame_of_varying_size_are_not_taken_for_callers() {
    for call in ["varying(4096, 1)", "pointer(4096, 1)"] {
        let source = format!(
            "static KEEP void varying(int len, int waits) {{ USE(alloca(len)); if (waits) BLOCK(); }}
            static void (*volatile pointer)(int, int) = varying;
            static KEEP void earlier(int depth) {{ if (depth) earlier(depth - 1); else varying(16, 0); }}
            int main(void) {{ earlier(20); {call}; return 0; }}"
        );
        let stack = stack_of("cc -O0", &source);
        if call.starts_with("varying") || stack.is_whole {
            assert_whole(&stack, "main varying read");
        } else {
            assert_eq!(names(&stack), " varying read ");
        }
    }
}

#[test]
fn a_realigned_frame_is_found() {
    let source = "static KEEP void aligned(void) { _Alignas(256) char buffer[256]; USE(buffer); BLOCK(); }
        int main(void) { aligned(); return 0; }";
    assert_whole(&stack_of("cc -O2", source), "main aligned read");
}

#[test]
fn main_may_have_a_frame_of_varying_size() {
    assert_whole(
        &stack_of("cc -O0", "int main(int count, char **_) { USE(alloca(count * 64)); BLOCK(); }"),
        "main read",
    );
}
