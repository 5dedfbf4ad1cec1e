//! Which parts of a process are read, and what comes of those that cannot be.

use std::fs::File;
use std::os::unix::fs::FileExt;

use forkline_tracer::UnwindRegisters;

use super::super::memory::LiveMemory;
use super::super::unwind_cache::{Pc, UnwindCache};
use super::super::{Modules, maps};
use super::subject::{NESTED, Subject, assert_whole, compile};
use crate::sources::process_memory::{PAGE, Process};

#[test]
fn the_header_of_a_small_library_is_at_its_first_segment() {
    let maps = b"1000-2000 r--p 00000000 08:01 7 /lib/small.so
2000-3000 r-xp 00000000 08:01 7 /lib/small.so
3000-4000 r--p 00000000 08:01 7 /lib/small.so
4000-5000 rw-p 00000000 08:01 7 /lib/small.so
5000-6000 r--p 00000000 08:01 7 /lib/small.so
6000-7000 r-xp 00000000 08:01 7 /lib/small.so
10000-18000 r--p 00000000 08:01 8 /lib/also-mapped-as-data.so
18000-19000 r--p 00000000 08:01 8 /lib/also-mapped-as-data.so
19000-1a000 r-xp 00001000 08:01 8 /lib/also-mapped-as-data.so
";
    let headers = Vec::from_iter(maps::parse(maps).0.iter().map(|region| region.header_address));
    assert_eq!(headers, [0x1000, 0x5000, 0x18000].map(Some));
}

#[test]
fn the_mapping_above_a_stack_is_not_touched() {
    const STACK_END: u64 = 0x2001_0000;
    // No call leads to `varying`, so the search for the end of its frame goes on to the end of the stack.
    let source = r#"#include <ucontext.h>
        static KEEP void varying(int len) { USE(alloca(len)); BLOCK(); }
        int main(void) {
            static ucontext_t context;
            int flags = MAP_FIXED | MAP_ANONYMOUS;
            getcontext(&context);
            context.uc_stack.ss_size = 0x10000;
            context.uc_stack.ss_sp = mmap((void *)0x20000000, 0x10000, 3, flags | MAP_PRIVATE, -1, 0);
            mmap((void *)0x20010000, 0x10000, 3, flags | MAP_SHARED, -1, 0);
            makecontext(&context, (void (*)(void))varying, 1, 64);
            return setcontext(&context);
        }"#;
    let folder = tempfile::tempdir().unwrap();
    let mut subject = Subject::start(&compile(folder.path(), "program", "cc -O0", source));
    let stack = subject.next_stack(&mut Modules::default());
    assert!((STACK_END - PAGE..STACK_END).contains(&stack.frames[1].stack_pointer));
    let mut entries = [0; 16 * 8];
    let pagemap = File::open(format!("/proc/{}/pagemap", subject.pid)).unwrap();
    pagemap.read_exact_at(&mut entries, STACK_END / PAGE * 8).unwrap();
    let is_present = |entry: &&[u8; 8]| u64::from_ne_bytes(**entry) >> 63 == 1;
    assert_eq!(entries.as_chunks().0.iter().filter(is_present).count(), 0);
}

#[test]
fn a_stack_that_is_newer_than_the_known_mappings_is_searched() {
    let source = "static KEEP void varying(int len) { USE(alloca(len)); BLOCK(); }
        static void *work(void *unused) { varying(20000); return unused; }
        int main(void) { pthread_t thread; BLOCK(); pthread_create(&thread, 0, work, 0); pthread_join(thread, 0); }";
    let (folder, mut modules) = (tempfile::tempdir().unwrap(), Modules::default());
    let mut subject = Subject::start(&compile(folder.path(), "program", "cc -O0", source));
    subject.next_stack(&mut modules);
    subject.resume();
    let registers = subject.blocked();
    // A fork may read its mappings again at once.
    assert_whole(&subject.space.in_fork(subject.pid).unwind(&mut modules, registers, &[]), "work varying read");
}

#[test]
fn nothing_is_cached_about_code_that_is_unmapped() {
    let folder = tempfile::tempdir().unwrap();
    let mut subject = Subject::start(&compile(folder.path(), "program", "cc -O2", NESTED));
    let value = subject.blocked().get(UnwindRegisters::PROGRAM_COUNTER).unwrap();
    let (mut cache, mut code) = (UnwindCache::default(), LiveMemory::for_code(Some(Process::new(subject.pid))));
    let mapped = Pc { value, bias: value - 0x2000, is_return_address: true };
    let unmapped = Pc { value: 0x2000, bias: 0, ..mapped };
    assert!(cache.call_site(&mut code, unmapped).is_none() && cache.inferred(&mut code, unmapped, 0).is_none());
    assert!(cache.call_site(&mut code, mapped).is_some());
}
