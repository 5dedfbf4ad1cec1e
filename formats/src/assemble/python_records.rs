//! Takes the records of Python calls.

use std::ops::Range;

use forkline_wire::Decoded;
use forkline_wire::python::Frame;

use super::assembler::Assembler;
use super::lane::LaneId;
use super::ranges::MAX_OPEN_RANGES;
use crate::model::Time;

impl Assembler {
    /// `since` runs from the lane's previous record to this one.
    #[inline(always)]
    pub(super) fn enter_python(&mut self, id: LaneId, record: &Decoded, since: Range<Time>) {
        let (lane, frame) = (&mut self.lanes[id.0], Frame(record.arg));
        self.open_count -= lane.python_calls.unwind_for_call(frame, since.start + 1, &mut self.spans, &mut self.output);
        if self.open_count >= MAX_OPEN_RANGES {
            self.output.losses.over_limit += 1;
            return;
        }
        lane.python_calls.enter(record, &mut self.labels, lane.tid, since.end);
        self.open_count += 1;
    }

    #[inline(always)]
    pub(super) fn leave_python(&mut self, id: LaneId, record: &Decoded, since: Range<Time>) {
        self.open_count -= self.lanes[id.0].python_calls.leave(record, since, &mut self.spans, &mut self.output);
    }
}
