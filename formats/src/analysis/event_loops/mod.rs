//! What asyncio programs spend their time on: the code that holds an event loop, and what suspended tasks await.

mod awaits;
mod holds;

use std::io;
use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

pub(super) use self::awaits::Await;
pub(super) use self::holds::{Hold, callback_frames, called_by_loop};
use crate::file::Recording;
use crate::model::{Process, Sample, StackId, StackTable, Time};

/// The event loops of one process.
pub(super) struct EventLoops {
    pub stacks: StackTable,
    /// By thread, and by the stack that held its loop.
    pub holds: FxHashMap<(u32, StackId), Hold>,
    /// By the chain of awaits.
    pub awaits: FxHashMap<StackId, Await>,
}

impl EventLoops {
    pub fn read(recording: &Recording, process: &Process, window: &RangeInclusive<Time>) -> io::Result<Self> {
        let (mut stacks, mut threads, mut awaits) =
            (StackTable::default(), holds::Threads::default(), FxHashMap::<_, Await>::default());
        if process.has_python_samples {
            recording.read_samples_and_tasks(process, &mut stacks, |stacks, span| {
                let during = span.start.max(*window.start())..span.end.min(*window.end());
                match span.tid {
                    _ if during.is_empty() => {}
                    Sample::FIRST_TASK.. => awaits.entry(span.stack).or_default().add(during),
                    _ => threads.add(stacks, &span, during),
                }
                io::Result::Ok(())
            })?;
        }
        let holds = threads.into_holds(recording, process, &stacks, window)?;
        Ok(Self { stacks, holds, awaits })
    }
}
