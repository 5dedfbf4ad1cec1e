//! Finds where a group's waiters were while its work was done.
//!
//! The path enters a waker through the waiter's last wait, such as a join, and stays for what the waker did before that
//! began. The waiter may have spent that time in quite another call.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::group::Group;
use super::segments::Segments;
use super::slowness::{culprit, span};
use super::work::{Moments, Work};
use crate::analysis::waits::{ThreadId, ThreadWait, Threads};
use crate::model::{Blocked, ObjectKind, ProcessId, SampleSpan, StackId, StackTable, Time, WaitObject};

/// A wait that stands for those of one waiter.
pub(super) struct TypicalWait {
    pub thread: ThreadId,
    /// Where its stack is to be looked for.
    pub during: Range<Time>,
    pub object: Arc<WaitObject>,
}

/// For each group, a wait of each of its waiters, the innermost first.
pub(super) fn typical_waits(
    threads: &Threads,
    groups: &[Group],
    segments: &Segments,
    moments: &Moments,
) -> io::Result<Vec<Vec<TypicalWait>>> {
    let times = Vec::from_iter(groups.iter().map(|group| times_of(group, moments)));
    let (mut typical, mut tallies) = (Vec::new(), BTreeMap::<ProcessId, Vec<Tally>>::new());
    for (index, (group, times)) in groups.iter().zip(&times).enumerate() {
        let chain = culprit(group).1;
        let (start, end) = span(group, |work| work.chain == chain).unwrap_or((0, Time::MAX));
        let mut waits = Vec::new();
        for (waiter, link) in segments.waiters(chain) {
            let thread = waiter.thread;
            if 2 * count_within(times, link.start..link.end) <= times.len() {
                let tally = Tally { position: (index, waits.len()), thread, link, times, stacks: BTreeMap::new() };
                tallies.entry(threads.process(thread).id).or_default().push(tally);
            }
            let during = if link.start < end && start < link.end { link.start..link.end } else { start..end };
            waits.push(TypicalWait { thread, during, object: link.object.clone() });
        }
        typical.push(waits);
    }
    for mut own in tallies.into_values() {
        let process = threads.process(own[0].thread);
        threads.recording.read_samples(process, &mut StackTable::default(), |_, span| {
            for tally in own.iter_mut().filter(|tally| threads.life(tally.thread).thread.tid == span.tid) {
                tally.add(&span);
            }
            io::Result::Ok(())
        })?;
        for ((group, waiter), wait) in own.iter().filter_map(|tally| Some((tally.position, tally.most()?))) {
            typical[group][waiter] = wait;
        }
    }
    Ok(typical)
}

/// The moments that went to the culprit's work under its chain, in order.
fn times_of(group: &Group, moments: &Moments) -> Vec<Time> {
    let (thread, chain) = culprit(group);
    let is_culprits = |work: &Work| (work.thread, work.chain) == (thread, chain);
    let own = group.work.iter().map(|(work, _)| work).filter(|work| is_culprits(work));
    // A moment of running native code has no stack, and may be of any of the thread's functions.
    let own = FxHashSet::from_iter(own.flat_map(|work| [(work.object, work.stack), (work.object, StackId::EMPTY)]));
    let moments = moments.iter().filter(|(work, _)| is_culprits(work) && own.contains(&(work.object, work.stack)));
    let mut times = Vec::from_iter(moments.map(|&(_, time)| time));
    times.sort_unstable();
    times
}

fn count_within(times: &[Time], during: Range<Time>) -> usize {
    times[times.partition_point(|&time| time < during.start)..].partition_point(|&time| time < during.end)
}

/// The stacks in which one waiter was blocked at the moments of one group's work.
struct Tally<'a> {
    /// Of the group, and of the waiter among its waiters.
    position: (usize, usize),
    thread: ThreadId,
    /// The longest of the waits that led the path to the work.
    link: &'a ThreadWait,
    times: &'a [Time],
    stacks: BTreeMap<StackId, Seen>,
}

#[derive(Default)]
struct Seen {
    moments: usize,
    /// A sample that has one of them.
    example: Option<(Range<Time>, Arc<Blocked>)>,
    is_in_link: bool,
}

impl Tally<'_> {
    fn add(&mut self, span: &SampleSpan) {
        let Some(blocked) = span.blocked.as_ref().filter(|_| span.stack != StackId::EMPTY) else { return };
        // A waiter that sleeps, reads a file or wants its GIL is about its own business.
        let is_own_business = |object: &WaitObject| {
            matches!(object.kind, ObjectKind::Timer | ObjectKind::File | ObjectKind::Gil)
                && object.kind != self.link.object.kind
        };
        if blocked.objects.iter().all(is_own_business) {
            return;
        }
        let (seen, moments) =
            (self.stacks.entry(span.stack).or_default(), count_within(self.times, span.start..span.end));
        seen.moments += moments;
        seen.is_in_link |= (self.link.start..self.link.end).contains(&span.start.midpoint(span.end));
        if moments > 0 {
            seen.example = Some((span.start..span.end, blocked.clone()));
        }
    }

    fn most(&self) -> Option<TypicalWait> {
        let seen = self.stacks.values().max_by_key(|seen| seen.moments)?;
        let (during, blocked) = seen.example.clone()?;
        // A hook knows more of an object than a sample does.
        let object = if seen.is_in_link { self.link.object.clone() } else { blocked.object().into() };
        Some(TypicalWait { thread: self.thread, during, object })
    }
}
