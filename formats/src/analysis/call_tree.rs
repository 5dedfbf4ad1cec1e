//! Adds up nested events by their path from the outermost, for the outputs that need whole stacks.

use std::io;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::profile::{Profile, Times};
use crate::file::Recording;
use crate::model::{Batch, Event, Frame, FrameId, Kind, Label, Process, Shape, StackId, Time, Value};

/// What nests deeper than this is split off as a stack of its own.
const MAX_HEIGHT: usize = 4096;
/// A part of a profile ends once it has this many stacks.
const PART_STACKS: usize = 100_000;

/// An event whose children are still to be read.
struct Ancestor {
    depth: u32,
    start: Time,
    stack: StackId,
    /// Its time, less that of its children so far.
    own_ns: u64,
    /// The same for the time in which its thread was running.
    running_ns: u64,
}

/// Builds a process's profile from events. Each is a frame with its name, and its running time counts as on a CPU.
pub(crate) struct CallTree {
    /// A kind whose events have a depth.
    kind: Kind,
    /// Events are cut to this window. Counted whole, a frame would take the time of its children outside the window for
    /// its own.
    window: RangeInclusive<Time>,
    by_thread: bool,
    /// By thread and domain, outermost first.
    ancestors: FxHashMap<(u32, Rc<str>), Vec<Ancestor>>,
    profile: Profile,
}

impl CallTree {
    pub fn new(kind: Kind, window: RangeInclusive<Time>, by_thread: bool) -> Self {
        Self { kind, window, by_thread, ancestors: FxHashMap::default(), profile: Profile::default() }
    }

    /// An event follows its children in the file, so this reads backwards: each event's stack is then known at once.
    /// The profile is handed over in parts, which add up to the whole.
    pub fn read(
        mut self,
        recording: &Recording,
        process: &Process,
        progress: &mut dyn FnMut(u64),
        mut take: impl FnMut(Profile) -> io::Result<()>,
    ) -> io::Result<()> {
        recording.read_window_backwards(process, self.window.clone(), |batch| {
            self.add(batch);
            progress(batch.counted_events());
            if self.profile.times.len() > PART_STACKS { take(self.split_off()) } else { Ok(()) }
        })?;
        for ((tid, _), ancestors) in self.ancestors {
            for ancestor in ancestors {
                ancestor.count_in(&mut self.profile, self.by_thread.then_some(tid));
            }
        }
        take(self.profile)
    }

    /// Returns what has been counted. The ancestors, which have not, move to a new table.
    fn split_off(&mut self) -> Profile {
        let done = std::mem::take(&mut self.profile);
        for ancestors in self.ancestors.values_mut() {
            let mut parent = StackId::EMPTY;
            for ancestor in ancestors {
                let Some((callers, frame)) = done.stacks.split(ancestor.stack) else { continue };
                let frame = self.profile.stacks.intern_frame(done.stacks.frame(frame).clone());
                let callers = if callers == StackId::EMPTY { callers } else { parent };
                ancestor.stack = self.profile.stacks.intern_stack(callers, frame);
                parent = ancestor.stack;
            }
        }
        done
    }

    fn add(&mut self, batch: &Batch) {
        let mut frames = vec![None; batch.labels.len()];
        for event in batch.events.iter().rev() {
            let label = batch.label(event);
            if label.kind == self.kind {
                let intern = || (Rc::<str>::from(&*label.domain), self.profile.stacks.intern_frame(frame_of(label)));
                let (domain, frame) = frames[event.label as usize].get_or_insert_with(intern).clone();
                self.add_event(event, domain, frame);
            }
        }
    }

    fn add_event(&mut self, event: &Event, domain: Rc<str>, frame: FrameId) {
        let total_ns = event.end.min(*self.window.end()).saturating_sub(event.start.max(*self.window.start()));
        let running_ns = match event.value {
            Some(Value::U64(ns)) if self.kind.shape() == Shape::Sample => {
                let whole = event.duration().max(1);
                (u128::from(ns.min(whole)) * u128::from(total_ns) / u128::from(whole)) as u64
            }
            _ => total_ns,
        };
        let ancestors = self.ancestors.entry((event.tid, domain)).or_default();
        // An event that began before a shallower one had a parent that the recording lacks.
        while let Some(done) = ancestors.pop_if(|it| it.depth >= event.depth || it.start > event.start) {
            done.count_in(&mut self.profile, self.by_thread.then_some(event.tid));
        }
        let mut callers = StackId::EMPTY;
        if let Some(parent) = ancestors.last_mut() {
            parent.own_ns = parent.own_ns.saturating_sub(total_ns);
            parent.running_ns = parent.running_ns.saturating_sub(running_ns);
            if self.profile.stacks.depth(parent.stack) < MAX_HEIGHT {
                callers = parent.stack;
            }
        }
        let stack = self.profile.stacks.intern_stack(callers, frame);
        ancestors.push(Ancestor { depth: event.depth, start: event.start, stack, own_ns: total_ns, running_ns });
    }
}

impl Ancestor {
    fn count_in(self, profile: &mut Profile, tid: Option<u32>) {
        let on_cpu = self.running_ns.min(self.own_ns);
        let times = Times { on_cpu, blocked: self.own_ns - on_cpu, ..Times::default() };
        *profile.times.entry((tid, self.stack)).or_default() += times;
    }
}

fn frame_of(label: &Label) -> Arc<Frame> {
    let name = if label.domain.is_empty() { label.name.clone() } else { [&*label.domain, &label.name].join(":") };
    Arc::new(Frame::native(name, ""))
}
