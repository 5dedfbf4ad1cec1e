//! What is read besides the frames that are asked for.

use std::cell::RefCell;

use super::super::memory::{Memory, Result, Span};
use super::super::plan::Plan;
use super::super::snapshot::Snapshot;
use super::fake::{BASE, FakeMemory, layout};

struct Logged(FakeMemory, RefCell<Vec<Span>>);

impl Memory for Logged {
    fn read_spans(&self, spans: &[Span], into: &mut [u8]) -> Result<usize> {
        self.1.borrow_mut().extend(spans);
        self.0.read_spans(spans, into)
    }
}

#[test]
fn a_deep_stack_is_read_only_within_its_chunks() {
    let (layout, memory) = (layout((3, 12)), Logged(FakeMemory::new(), RefCell::default()));
    let chunks = [Span::new(BASE + 0x3000, 0x4000), Span::new(BASE + 0xa000, 0x4000)];
    memory.0.put_word(BASE, layout.thread.datastack_chunk.unwrap(), chunks[0].start);
    memory.0.put_word(chunks[0].start, 0, chunks[1].start);
    for chunk in chunks {
        memory.0.put_word(chunk.start, 8, chunk.len as u64);
    }
    let mut snapshot = Snapshot::take(&memory, &layout, BASE, &Plan::default()).unwrap();
    memory.1.take();
    for address in
        chunks.iter().flat_map(|chunk| (chunk.start..chunk.end()).step_by(0x100).collect::<Vec<_>>().into_iter().rev())
    {
        snapshot.place(address).unwrap();
    }
    let spans = memory.1.take();
    let is_inside = |span: &Span| chunks.iter().any(|chunk| chunk.start <= span.start && span.end() <= chunk.end());
    assert!(spans.iter().all(is_inside), "{spans:x?}");
    assert!(memory.0.calls.get() < 9, "the second chunk's pages come in one read");
}
