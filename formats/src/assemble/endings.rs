//! Ends the ranges that a thread, a program or a recording has left open.

use super::{Assembler, LaneId};
use crate::Time;
use crate::process::Tally;

impl Assembler {
    /// The lane's thread ended at `time`, and so did the ranges that it had pushed.
    pub fn close_lane(&mut self, id: LaneId, time: Time) {
        self.end_lanes_ranges(id, time);
        self.lanes[id.0] = Default::default();
        self.free_lanes.push(id);
    }

    fn end_lanes_ranges(&mut self, id: LaneId, time: Time) {
        let lane = &mut self.lanes[id.0];
        let (stacks, calls) = (std::mem::take(&mut lane.stacks), std::mem::take(&mut lane.calls));
        self.open_count -= stacks.innermost_first().count() + calls.hooked();
        for open in stacks.innermost_first().chain(calls.outermost_first().rev()) {
            self.output.unfinished(open, time.max(lane.last_time + 1), None);
            self.dirty = true;
        }
    }

    /// The program ended at `time`, and so did the ranges that it had started.
    pub fn end_program(&mut self, time: Time) {
        self.cuda.iter_mut().for_each(|cuda| cuda.end_program(time));
        self.end_ranges_of_no_lane(time);
    }

    fn end_ranges_of_no_lane(&mut self, time: Time) {
        self.end_gl_spans(time);
        self.dirty |= self.python.end_threads(time, |_| true, &mut self.output);
        for (id, open) in std::mem::take(&mut self.started).oldest_first() {
            self.output.unfinished(open, time.max(open.start + 1), Some(id));
            self.open_count -= 1;
            self.dirty = true;
        }
    }

    /// The recording ended at `time`, though the program runs on and may have another.
    pub fn end_recording(&mut self, time: Time) {
        (0..self.lanes.len()).for_each(|index| self.end_lanes_ranges(LaneId(index), time));
        self.end_ranges_of_no_lane(time);
    }

    /// Forgets what no chunk has yet, and the counts. From now on `shift` is added to each time in a chunk.
    pub fn begin_recording(&mut self, shift: i64) {
        self.flush();
        self.output.forget_chunks();
        let Tally { corrupt, unread, .. } = self.output.tally;
        (self.output.shift, self.output.tally) = (shift, Tally { corrupt, unread, ..Tally::default() });
    }
}
