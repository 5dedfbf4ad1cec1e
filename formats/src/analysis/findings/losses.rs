//! Events that a process emitted, and the recording lacks or has only in part.

use super::code::Code;
use super::finding::Findings;
use crate::model::text::{self, counted};
use crate::model::{End, LossCounters, Status};

/// Waits shorter than this in all do not distort a timeline enough to mention.
const NOTABLE_STALL_NS: u64 = 10_000_000;

pub(super) fn check_losses(found: &mut Findings, losses: &LossCounters, end: Option<End>) {
    if losses.corrupt {
        let message = "it overwrote its ring, so its later events are lost and its last ones may be wrong. \
                       Other processes are unaffected. Look for a stray write with AddressSanitizer.";
        found.add(Code::RingCorrupt, true, message);
    }
    if losses.unread {
        let message = "forkline had no address space for its ring, so an unknown number of its events is lost. \
                       Raise the hard `ulimit -v`, or lower --buffer-size.";
        found.add(Code::EventsDropped, true, message);
    }
    for (count, cause) in [
        (
            losses.dropped,
            "because its ring was full, or had no lane for one more thread. Raise --buffer-size, or use \
             --on-full wait.",
        ),
        (
            losses.without_ring,
            "because it could not get a ring or read the clock. Look for a seccomp filter that it was forked \
             under, seccomp's strict mode, PR_SET_TSC, or a tight `ulimit -v` or `-f`.",
        ),
        (losses.over_limit, "because a million ranges were open at once. Look for a push without a pop."),
        (
            losses.unsupported,
            "because they were submitted in a deferred or unregistered form. Emit them as they happen.",
        ),
        (losses.dropped_by_cupti, "because CUPTI had no room for them. Look for a process that is short of memory."),
        (
            losses.untimed,
            "because CUPTI gave no time for them. That is GPU work that was unfinished when the program ended \
             or another profiler started. Synchronise first.",
        ),
    ] {
        if count > 0 {
            found.add(Code::EventsDropped, true, format!("lost {} {cause}", counted(count, "event")));
        }
    }
    if losses.cut > 0 {
        let events = counted(losses.cut, "event");
        let message = format!(
            "shortened the name or payload of {events}. A name may have 128 KiB, or less under a small --buffer-size."
        );
        found.add(Code::EventsCut, false, message);
    }
    if losses.stalled_ns >= NOTABLE_STALL_NS {
        let waited = text::duration(losses.stalled_ns);
        let message = format!("it waited {waited} for room in its ring. Raise --buffer-size, or use --on-full drop.");
        found.add(Code::RingStalled, true, message);
    }
    if losses.unfinished > 0 && end.is_some() {
        let ranges = counted(losses.unfinished, "range");
        let message = format!("it left {ranges} open. Each ends with its thread or program, and is marked unfinished.");
        let has_other_cause = losses.dropped > 0 || matches!(end, Some(End { status: Status::Signaled(_), .. }));
        found.add(
            Code::UnbalancedRanges,
            !has_other_cause,
            message + " Pair each push with a pop, and each start with an end.",
        );
    }
    if losses.stray_pops > 0 {
        let pops = counted(losses.stray_pops, "pop");
        let message = format!("{pops} had no range to end. A pop must be on the thread and in the domain of its push.");
        found.add(Code::UnbalancedRanges, true, message);
    }
}
