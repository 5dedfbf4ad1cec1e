//! The thread that gives native frames their names.

use std::sync::mpsc::{Receiver, SyncSender};

use forkline_formats::model::Stack;

use super::messages::{Batch, Item, Part, Report, UnnamedStack};
use crate::sources::native::Symbolizer;

pub fn run(unnamed: &Receiver<Batch<UnnamedStack>>, named: &SyncSender<Batch<Stack>>) {
    let mut symbolizer = Symbolizer::default();
    for Batch { time, reports, mark } in unnamed {
        let reports = reports.into_iter().map(|report| name_report(report, &mut symbolizer)).collect();
        if named.send(Batch { time, reports, mark }).is_err() {
            return;
        }
    }
}

fn name_report(Report { id, program_start, item }: Report<UnnamedStack>, symbolizer: &mut Symbolizer) -> Report<Stack> {
    let item = match item {
        Item::Sample { tid, time, measure, stack, blocked } => {
            Item::Sample { tid, time, measure, stack: name(stack, symbolizer), blocked }
        }
        Item::Crash { tid, stack } => Item::Crash { tid, stack: name(stack, symbolizer) },
        Item::Note(note) => Item::Note(note),
    };
    Report { id, program_start, item }
}

pub fn name(parts: UnnamedStack, symbolizer: &mut Symbolizer) -> Stack {
    let mut stack = Stack::with_capacity(parts.len());
    for part in parts {
        match part {
            Part::Named(frame) => stack.push(frame),
            Part::Native(frames) => symbolizer.name(&frames, &mut stack),
        }
    }
    stack
}
