//! A real interpreter: the `python3` on the path, or the one that `FORKLINE_TEST_PYTHON` names.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use forkline_formats::model::Frame;
use forkline_tracer::Pid;
use forkline_tracer::proc::Dir;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, waitpid};

use super::super::{Finder, Found, Interpreter, PythonStack, ReadError};
use crate::sources::process_memory::Process;

const TIME_LIMIT: Duration = Duration::from_secs(60);
/// `rest` prints a line, and waits for one.
const PRELUDE: &str = "import os, signal, sys, threading; signal.alarm(120)
def rest(line=''): os.write(1, (str(line) + '\\n').encode()); os.read(0, 1)
";

struct Python {
    child: Child,
    output: BufReader<ChildStdout>,
    interpreter: Interpreter,
    first_line: String,
}

impl Python {
    /// Returns once the script has printed a line. Its own lines begin at 3.
    fn start(script: &str) -> Self {
        let mut command = Command::new(std::env::var_os("FORKLINE_TEST_PYTHON").unwrap_or("python3".into()));
        command.args(["-c", &format!("{PRELUDE}{script}")]).env("LC_ALL", "C.UTF-8");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut output, mut first_line) = (BufReader::new(child.stdout.take().unwrap()), String::new());
        output.read_line(&mut first_line).unwrap();
        let interpreter = find(&child);
        Self { child, output, interpreter, first_line }
    }

    fn go_on(&mut self) {
        self.child.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
        self.output.read_line(&mut String::new()).unwrap();
    }

    fn stack(&mut self, tid: u32) -> Result<Option<PythonStack>, ReadError> {
        self.interpreter.begin_round();
        self.interpreter.stack(tid)
    }

    fn main_stack(&mut self) -> PythonStack {
        self.stack(self.child.id()).unwrap().unwrap()
    }

    /// Returns once the thread waits on a futex whose address `is_wanted`.
    fn await_futex(&self, tid: u32, is_wanted: impl Fn(u64) -> bool) {
        let started = Instant::now();
        loop {
            let call = Dir::of(Pid::from_raw(self.child.id() as i32)).read(&format!("task/{tid}/syscall")).unwrap();
            let call = String::from_utf8(call).unwrap();
            let address = call.strip_prefix(&format!("{} 0x", libc::SYS_futex)).and_then(|rest| rest.split(' ').next());
            if address.is_some_and(|address| is_wanted(u64::from_str_radix(address, 16).unwrap())) {
                return;
            }
            assert!(started.elapsed() < TIME_LIMIT, "{call}");
            std::thread::yield_now();
        }
    }
}

impl Drop for Python {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn find(child: &Child) -> Interpreter {
    match Finder::default().find(Process::new(Pid::from_raw(child.id() as i32))) {
        Ok(Found::Interpreter(interpreter)) => *interpreter,
        _ => panic!("no interpreter was found"),
    }
}

fn functions(stack: &PythonStack) -> Vec<&str> {
    stack.frames.iter().map(|frame| frame.frame.function.as_str()).collect()
}

#[test]
fn frames_have_names_files_and_lines() {
    let mut python = Python::start(
        "import json
def größe(_):
    yield
    rest()
def 計算(_): list(größe(_))
exec(compile('def old(): json.loads(\"{}\", object_hook=計算)\\nold()', 'caf\\udce9.py', 'exec'))",
    );
    let stack = python.main_stack();
    let names = Vec::from_iter(stack.frames.iter().map(|frame| frame.frame.name_with_line()));
    assert_eq!(names[..3], ["<module> (<string>:8)", r"<module> (caf\xe9.py:2)", r"old (caf\xe9.py:1)"]);
    assert!(names[3].starts_with("loads (json/__init__.py:"), "{names:?}");
    assert_eq!(names[6..], ["計算 (<string>:7)", "größe (<string>:6)", "rest (<string>:2)"]);
    assert_eq!(stack.frames[7].frame.name(), "größe (<string>:4)");
    assert!([0, 1, 6, 7].iter().all(|&called_from_c| stack.frames[called_from_c].is_entry));
    let addresses = Vec::from_iter(stack.frames.iter().filter_map(|frame| frame.native_stack_address));
    assert!(addresses.is_sorted_by(|outer, inner| outer > inner), "{addresses:x?}");
    assert!(!python.interpreter.is_embedded());
}

#[test]
fn a_thread_is_still_at_its_stack_until_it_moves() {
    let mut python = Python::start("rest()\ndef other(): rest()\nother()");
    let started = Instant::now();
    // It may be between the write and the read.
    let stack = std::iter::repeat_with(|| {
        let stack = python.main_stack();
        assert!(started.elapsed() < TIME_LIMIT);
        python.interpreter.is_still_at(&stack).then_some(stack)
    });
    let stack = stack.flatten().next().unwrap();
    python.go_on();
    assert!(!python.interpreter.is_still_at(&stack));
}

#[test]
fn a_finalizer_casts_no_doubt_on_the_next_collection_though_no_read_came_between() {
    // The second finalizer is native code that prints a line and goes on for good, all with the GIL.
    let mut python = Python::start(
        "import ctypes, functools, gc, itertools
def collect(finalize):
    garbage = type('Garbage', (), {'__del__': staticmethod(finalize)})()
    garbage.cycle = garbage
    del garbage
    gc.collect()
say = map(ctypes.PyDLL(None).write, [1], [b'\\n'], [1])
collect(rest)
collect(functools.partial(sum, itertools.chain(say, itertools.repeat(0))))",
    );
    let started = Instant::now();
    // It has the GIL between the write and the read.
    while functions(&python.main_stack()) != ["<module>", "collect", "rest"] {
        assert!(started.elapsed() < TIME_LIMIT);
    }
    python.go_on();
    assert_eq!(functions(&python.main_stack()), ["<module>", "collect", Frame::GARBAGE_COLLECTION]);
}

#[test]
fn code_that_is_made_and_freed_keeps_its_own_name() {
    let mut python = Python::start(
        "for n in range(100, 200):
    scope = {'rest': rest}; exec('def f%d(): rest()\\nf%d()' % (n, n), scope); scope.clear()",
    );
    for n in 100..199 {
        assert_eq!(functions(&python.main_stack())[2], format!("f{n}"));
        python.go_on();
    }
}

#[test]
fn a_stack_that_is_too_deep_keeps_its_innermost_frames() {
    let mut python = Python::start(
        "def down(n): return down(n - 1) if n else rest()
def both(): down(5000); down(20000)
sys.setrecursionlimit(30000); threading.stack_size(256 << 20); threading.Thread(target=both, name='deep').start()",
    );
    let (tid, _) = python.interpreter.thread_names().into_iter().find(|(_, name)| name == "deep").unwrap();
    let stack = python.stack(tid).unwrap().unwrap();
    assert_eq!(functions(&stack).iter().filter(|&&name| name == "down").count(), 5001);
    python.go_on();
    let stack = python.stack(tid).unwrap().unwrap();
    let names = functions(&stack);
    assert_eq!([names[0], names[1], names[names.len() - 1]], [Frame::TRUNCATED, "down", "rest"]);
}

#[test]
fn a_forked_child_has_its_own_thread_and_ends() {
    let mut python =
        Python::start("def child(): rest(os.getpid()); os._exit(0)\nos.fork() or child()\nos.wait(); rest()");
    let pid: u32 = python.first_line.trim().parse().unwrap();
    let mut child = python.interpreter.in_fork(Pid::from_raw(pid as i32));
    assert_eq!(functions(&child.stack(pid).unwrap().unwrap()), ["<module>", "child", "rest"]);
    assert_eq!(child.thread_names(), [(pid, "MainThread".to_owned())]);
    assert!(child.stack(python.child.id()).unwrap().is_none());
    python.go_on();
    child.begin_round();
    assert_eq!(child.stack(pid).err(), Some(ReadError::Gone));
}

#[test]
fn a_wait_for_the_gil_is_told_from_one_for_a_lock() {
    let mut python = Python::start(
        "import ctypes, time
lock = threading.Lock(); lock.acquire()
def poll():
    while True: time.sleep(.001)
for name, target in ('locked', lock.acquire), ('polls', poll): threading.Thread(target=target, name=name).start()
rest(getattr(sys, '_is_gil_enabled', lambda: True)()); os.write(1, b'\\n'); ctypes.PyDLL(None).pause()",
    );
    let names = python.interpreter.thread_names();
    let tid = |wanted: &str| names.iter().find(|(_, name)| name == wanted).unwrap().0;
    python.await_futex(tid("locked"), |address| !python.interpreter.is_gil(address));
    if python.first_line == "True\n" {
        python.go_on();
        python.await_futex(tid("polls"), |address| python.interpreter.is_gil(address));
    }
}

const BRIEF_CALLS: &str = "def fails(): raise KeyError
def inner(): return 1
def numbers():
    for _ in range(3): yield inner()
def catches():
    try: fails()
    except KeyError: pass
def main():
    os.write(1, b'\\n')
    while True: catches(); sum(numbers())
main()";

fn can_exist_in_brief_calls(names: &[&str]) -> bool {
    let possible = [["<module>", "main", "catches", "fails"], ["<module>", "main", "numbers", "inner"]];
    names.len() > 1 && possible.iter().any(|stack| stack.starts_with(names))
}

#[test]
fn a_running_thread_has_only_stacks_that_can_exist() {
    let mut python = Python::start(BRIEF_CALLS);
    let sample = |_| {
        // Without a pause, most samples could be of one instant at which the target lost its CPU.
        std::thread::sleep(Duration::from_micros(50));
        python.stack(python.child.id()).ok().flatten()
    };
    let stacks = Vec::from_iter((0..4000).filter_map(sample));
    let impossible = Vec::from_iter(stacks.iter().map(functions).filter(|names| !can_exist_in_brief_calls(names)));
    assert!(
        stacks.len() > 2000 && impossible.len() * 200 < stacks.len(),
        "{} of {}: {:?}",
        impossible.len(),
        stacks.len(),
        impossible.first()
    );
}

/// A thread that loses its CPU is read many times at one instant, so an error there would weigh heavily.
#[test]
fn a_thread_that_is_stopped_anywhere_has_a_stack_that_can_exist() {
    let mut python = Python::start(BRIEF_CALLS);
    let (pid, mut stacks) = (Pid::from_raw(python.child.id() as i32), Vec::new());
    for _ in 0..1000 {
        std::thread::sleep(Duration::from_micros(50));
        kill(pid, Signal::SIGSTOP).unwrap();
        waitpid(pid, Some(WaitPidFlag::WUNTRACED)).unwrap();
        stacks.extend((0..4).filter_map(|_| python.stack(python.child.id()).ok().flatten()));
        kill(pid, Signal::SIGCONT).unwrap();
    }
    let impossible = Vec::from_iter(stacks.iter().map(functions).filter(|names| !can_exist_in_brief_calls(names)));
    assert!(
        stacks.len() > 2000 && impossible.is_empty(),
        "{} of {}: {:?}",
        impossible.len(),
        stacks.len(),
        impossible.first()
    );
}

#[test]
fn a_process_without_python_has_no_interpreter() {
    assert!(matches!(Finder::default().find(Process::new(Pid::this())), Ok(Found::Nothing)));
}

#[test]
fn a_thread_is_read_after_the_main_thread_has_exited() {
    let mut python = Python::start(
        "import ctypes
def work(): rest()
rest(); threading.Thread(target=work, name='worker').start(); ctypes.CDLL(None).pthread_exit(0)",
    );
    python.go_on();
    let (leader, started) = (Dir::of(Pid::from_raw(python.child.id() as i32)), Instant::now());
    while !leader.status().unwrap().has_exited() {
        assert!(started.elapsed() < TIME_LIMIT);
        std::thread::yield_now();
    }
    let mut found_late = find(&python.child);
    let (tid, _) = found_late.thread_names().into_iter().find(|(_, name)| name == "worker").unwrap();
    for stack in [found_late.stack(tid), python.stack(tid)] {
        assert!(functions(&stack.unwrap().unwrap()).ends_with(&["work", "rest"]));
    }
}

#[test]
fn a_library_that_is_half_mapped_calls_for_another_search() {
    // A loader maps the whole file first, and then each segment at its own offset.
    let source = r#"#include <fcntl.h>
        #include <sys/mman.h>
        #include <unistd.h>
        int main(void) {
            char byte;
            mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, open("libpython3.so", O_RDONLY), 0);
            return write(1, "\n", 1) + read(0, &byte, 1);
        }"#;
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("main.c"), source).unwrap();
    let script = "cc -shared -fPIC main.c -o libpython3.so && cc main.c && exec ./a.out";
    let mut command = Command::new("sh");
    command.args(["-c", script]).current_dir(&folder).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    let found = Finder::default().find(Process::new(Pid::from_raw(child.id() as i32)));
    child.wait().unwrap();
    assert!(matches!(found, Ok(Found::TryAgain)));
}
