//! Whatever memory holds, a read ends, and does not panic.

use super::super::layout::Layout;
use super::super::memory::Memory;
use super::super::objects::Objects;
use super::super::threads::Threads;
use super::super::{debug_offsets, thread_names};
use super::decoding::table_of_3_13;
use super::fake::{BASE, CODE_TYPE, FakeMemory, FakeThread, SIZE, layout};

/// Mostly words that pass a first check, so that reads get far.
fn garbage(mut seed: u64) -> FakeMemory {
    let memory = FakeMemory::new();
    for offset in (0..SIZE).step_by(8) {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        let random = seed >> 24;
        let word = match seed >> 60 {
            0..=6 => BASE + ((random % SIZE as u64) & !7),
            7 | 8 => CODE_TYPE,
            9 | 10 => 0x64,
            11 => 0,
            12 => u64::MAX - random % 64,
            13 => random % 64,
            _ => seed.rotate_left(17),
        };
        memory.put_word(BASE, offset, word);
    }
    memory
}

fn layouts() -> Vec<Layout> {
    let mut layouts = [(2, 7), (3, 6), (3, 9), (3, 10), (3, 11), (3, 12)].map(layout).to_vec();
    layouts.extend(debug_offsets::parse(&table_of_3_13(), 0x030d_00f0));
    layouts
}

#[test]
fn garbage_takes_a_bounded_number_of_reads() {
    let mut stacks = 0;
    for seed in 0..400 {
        let memory = garbage(seed);
        for layout in layouts() {
            memory.calls.set(0);
            let mut thread = FakeThread::new(layout);
            stacks += usize::from(thread.read(&memory, &memory).is_ok_and(|names| !names.is_empty()));
            let head = memory.word(BASE, 512).unwrap();
            Threads::default().update(&memory, &thread.runtime, head).unwrap();
            let names = thread_names::read(Objects { memory: &memory, layout: &thread.runtime.layout }, head);
            assert!(names.is_err() || names.is_ok_and(|names| names.is_empty()), "seed {seed}");
            assert!(memory.calls.get() < 5000, "seed {seed}: {} reads", memory.calls.get());
        }
    }
    assert!(stacks < 28, "garbage passed for a stack {stacks} times");
}
