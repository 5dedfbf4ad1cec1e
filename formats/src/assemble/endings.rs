//! Ends the ranges that a thread, a program or a recording has left open.

use super::assembler::Assembler;
use super::lane::LaneId;
use crate::model::{LossCounters, Time};

impl Assembler {
    /// The lane's thread ended at `time`, and so did the ranges that it had pushed.
    pub fn close_lane(&mut self, id: LaneId, time: Time) {
        self.end_thread_ranges(id, time);
        self.lanes[id.0] = Default::default();
        self.free_lanes.push(id);
    }

    fn end_thread_ranges(&mut self, id: LaneId, time: Time) {
        let lane = &mut self.lanes[id.0];
        let (stacks, calls) = (std::mem::take(&mut lane.stacks), std::mem::take(&mut lane.calls));
        self.open_count -= stacks.innermost_first().count() + calls.hooked();
        for open in stacks.innermost_first().chain(calls.outermost_first().rev()) {
            self.output.unfinished(open, time.max(lane.last_time + 1), None);
            self.dirty = true;
        }
        let ended = lane.python_calls.abandon_from(0, time.max(lane.last_time + 1), &mut self.spans, &mut self.output);
        self.open_count -= ended;
        self.dirty |= ended > 0;
    }

    /// The program ended at `time`, and so did the ranges that it had started.
    pub fn end_program(&mut self, time: Time) {
        if let Some(cuda) = &mut self.cuda {
            cuda.end_program(time);
        }
        self.end_process_ranges(time);
    }

    /// Ends what is open and belongs to no one lane.
    fn end_process_ranges(&mut self, time: Time) {
        let groups = self.gl_spans.end_all(time, &mut self.output);
        self.open_count -= groups;
        self.dirty |= groups > 0;
        self.dirty |= self.spans.end_all(time, &mut self.output);
        for (id, open) in std::mem::take(&mut self.started).oldest_first() {
            self.output.unfinished(open, time.max(open.start + 1), Some(id));
            self.open_count -= 1;
            self.dirty = true;
        }
    }

    /// The recording ended at `time`, though the program runs on and may have another.
    pub fn end_recording(&mut self, time: Time) {
        for index in 0..self.lanes.len() {
            self.end_thread_ranges(LaneId(index), time);
        }
        self.end_process_ranges(time);
    }

    /// Starts a new recording: discards the chunks not yet taken, and zeroes the counts. From now on `shift` is added
    /// to each time in a chunk.
    pub fn begin_recording(&mut self, shift: i64) {
        self.flush();
        self.output.forget_chunks();
        let LossCounters { corrupt, unread, .. } = self.output.losses;
        self.output.losses = LossCounters { corrupt, unread, ..LossCounters::default() };
        self.output.shift = shift;
    }
}
