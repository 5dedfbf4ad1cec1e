//! Stacks of Python 3.10 that change, or mislead, in ways that the test decides.

use std::cell::Cell;

use super::super::memory::{Memory, ReadError, Result, Span};
use super::fake::{BASE, CODE_TYPE, FakeMemory, FakeThread, layout};

const FUNCTIONS: [&str; 6] = ["main", "a", "b", "wrapper", "c", "d"];
const RETURNED: u8 = 1;

/// Each function has a page, with its frame, its code and its strings.
fn frame(name: &str) -> u64 {
    BASE + 4096 * (1 + FUNCTIONS.iter().position(|&other| other == name).unwrap() as u64)
}

fn program() -> (FakeMemory, FakeThread) {
    let (memory, layout) = (FakeMemory::new(), layout((3, 10)));
    for name in FUNCTIONS {
        let [code, function, file, table] = [512, 1024, 1280, 1536].map(|offset| frame(name) + offset);
        memory.put_word(frame(name), layout.frame.code, code);
        let fields = &layout.code;
        for (offset, word) in
            [(0, 1), (8, CODE_TYPE), (fields.name, function), (fields.file, file), (fields.line_table, table)]
        {
            memory.put_word(code, offset, word);
        }
        memory.put_string(function, name);
        memory.put_string(file, "app.py");
    }
    (memory, FakeThread::new(layout))
}

/// Makes `stack` the current one. Each caller's instruction depends on its callee, except in `wrapper`.
fn enter(memory: &FakeMemory, stack: &[&str]) {
    for name in FUNCTIONS {
        memory.put(frame(name) + 108, &[if stack.contains(&name) { 0 } else { RETURNED }]);
    }
    for pair in stack.windows(2) {
        memory.put_word(frame(pair[1]), 24, frame(pair[0]));
        memory.put_word(frame(pair[0]), 96, if pair[0] == "wrapper" { 1 } else { (frame(pair[1]) - BASE) / 4096 });
    }
    memory.put_word(BASE, 24, stack.last().map_or(0, |name| frame(name)));
}

/// Goes on to the next of its stacks after every few spans that are read.
struct Running<'a> {
    memory: &'a FakeMemory,
    stacks: &'a [&'a [&'a str]],
    random: Cell<u64>,
    step: Cell<usize>,
}

impl Memory for Running<'_> {
    fn read_spans(&self, spans: &[Span], into: &mut [u8]) -> Result<usize> {
        let mut count = 0;
        for span in spans {
            self.random.set(self.random.get().wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
            if self.random.get() >> 61 == 0 {
                self.step.set(self.step.get() + 1);
                enter(self.memory, self.stacks[self.step.get() % self.stacks.len()]);
            }
            let len = self.memory.read_spans(&[*span], &mut into[count..])?;
            count += len;
            if len < span.len {
                break;
            }
        }
        Ok(count)
    }
}

#[test]
fn a_shared_function_does_not_mix_its_callers_and_callees() {
    let (memory, mut thread) = program();
    let stacks: [&[&str]; 2] = [&["main", "a", "wrapper", "c"], &["main", "b", "wrapper", "d"]];
    for stack in stacks {
        enter(&memory, stack);
        assert_eq!(thread.read(&memory, &memory).unwrap(), stack);
    }
    let running = Running { memory: &memory, stacks: &stacks, random: 1.into(), step: 1.into() };
    let found = Vec::from_iter((0..4000).map(|_| thread.read(&running, &memory).unwrap()));
    let impossible = found.iter().filter(|&names| stacks.iter().all(|stack| *names != stack[..names.len()])).count();
    let whole = stacks.map(|stack| found.iter().filter(|&names| names == stack).count());
    assert!(impossible < 20 && whole.iter().all(|&count| count > 1700), "{impossible} impossible, {whole:?} whole");
}

#[test]
fn a_site_may_go_on_to_call_another_function() {
    let (memory, mut thread) = program();
    for (callee, samples) in [("c", 500), ("d", 3)] {
        let stack = ["main", "wrapper", callee];
        enter(&memory, &stack);
        assert!((0..samples).all(|_| thread.read(&memory, &memory).unwrap() == stack));
    }
}

#[test]
fn a_warm_stack_takes_two_reads() {
    let (memory, mut thread) = program();
    enter(&memory, &FUNCTIONS);
    thread.read(&memory, &memory).unwrap();
    memory.put_word(BASE, 48, BASE + 264);
    memory.calls.set(0);
    assert_eq!(thread.read(&memory, &memory).unwrap(), FUNCTIONS);
    assert_eq!(memory.calls.get(), 2);
}

#[test]
fn new_code_at_the_same_addresses_gets_its_own_name() {
    let (memory, mut thread) = program();
    enter(&memory, &["main", "a"]);
    assert_eq!(thread.read(&memory, &memory).unwrap(), ["main", "a"]);
    memory.put_string(frame("a") + 1024, "z");
    assert_eq!(thread.read(&memory, &memory).unwrap(), ["main", "z"]);
}

#[test]
fn a_cycle_or_a_lost_caller_is_no_stack() {
    for caller in [frame("c"), 0xdead_0000] {
        let (memory, mut thread) = program();
        enter(&memory, &["main", "a", "c"]);
        memory.put_word(frame("main"), 24, caller);
        assert_eq!(thread.read(&memory, &memory), Err(ReadError::Unstable));
    }
}
