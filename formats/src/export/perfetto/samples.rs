//! CPU samples as Perfetto's own, from which it draws flame graphs.

use std::io::{self, Write};
use std::ops::RangeInclusive;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::proto::{self, Callstack, InternedData, InternedName, Mapping, PerfSample, StackFrame, TracePacket};
use super::stream::Stream;
use crate::file::Recording;
use crate::model::{FrameId, Measure, Process, StackId, StackTable, Time};

/// A sequence apart from that of the events, so that each process can start its tables afresh.
const SEQUENCE: u32 = 2;
/// Every mapping has this build id, which is empty.
const NO_BUILD_ID: u64 = 1;

/// Writes the samples that have a stack. Perfetto gives all the same weight, so other CPU time would count wrongly.
pub(super) fn write(
    stream: &mut Stream<impl Write>,
    recording: &Recording,
    process: &Process,
    window: RangeInclusive<Time>,
) -> io::Result<()> {
    let mut interned = Interned::default();
    recording.read_samples(process, &mut StackTable::default(), |table, span| {
        if !matches!(span.measure, Measure::Cpu(_)) || !window.contains(&span.end) || !table.was_sampled(span.stack) {
            return Ok(());
        }
        if interned.stacks.is_empty() {
            let build_ids = vec![InternedName { iid: NO_BUILD_ID, name: String::new() }];
            let interned_data = Some(Box::new(InternedData { build_ids, ..InternedData::default() }));
            stream.packet(TracePacket { interned_data, ..packet(0, proto::SEQ_INCREMENTAL_STATE_CLEARED) })?;
        }
        let sample = PerfSample {
            pid: process.pid(),
            tid: span.tid,
            callstack_iid: span.stack.0.into(),
            cpu_mode: proto::MODE_USER,
        };
        stream.packet(TracePacket {
            interned_data: interned.add_stack(table, span.stack),
            perf_sample: Some(sample),
            ..packet(span.end, proto::SEQ_NEEDS_INCREMENTAL_STATE)
        })
    })
}

fn packet(timestamp: Time, sequence_flags: u32) -> TracePacket {
    TracePacket { timestamp, trusted_packet_sequence_id: SEQUENCE, sequence_flags, ..TracePacket::default() }
}

/// What the trace has been told of one process.
#[derive(Default)]
struct Interned {
    stacks: FxHashSet<StackId>,
    frames: FxHashSet<FrameId>,
    modules: IndexSet<String, FxBuildHasher>,
}

impl Interned {
    /// Returns what the trace lacks of the stack, if anything.
    fn add_stack(&mut self, table: &StackTable, stack: StackId) -> Option<Box<InternedData>> {
        if !self.stacks.insert(stack) {
            return None;
        }
        let mut data = Box::<InternedData>::default();
        let mut frame_ids = Vec::from_iter(table.walk(stack).map(|frame| self.add_frame(table, frame, &mut data)));
        frame_ids.reverse();
        data.callstacks.push(Callstack { iid: stack.0.into(), frame_ids });
        Some(data)
    }

    fn add_frame(&mut self, table: &StackTable, id: FrameId, data: &mut InternedData) -> u64 {
        let iid = u64::from(id.0) + 1;
        if self.frames.insert(id) {
            let frame = table.frame(id);
            let (index, is_new) = self.modules.insert_full(frame.module.clone());
            let mapping_id = index as u64 + 1;
            if is_new {
                data.mapping_paths.push(InternedName { iid: mapping_id, name: frame.module.clone() });
                data.mappings.push(Mapping { iid: mapping_id, build_id: NO_BUILD_ID, path_string_ids: mapping_id });
            }
            data.function_names.push(InternedName { iid, name: frame.name() });
            data.frames.push(StackFrame { iid, function_name_id: iid, mapping_id });
        }
        iid
    }
}
