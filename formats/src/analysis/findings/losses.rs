//! Events that a process emitted, and the recording lacks or has only in part.

use super::{Code, Findings};
use crate::process::{End, Status, Tally};
use crate::text::{self, counted};

/// Waits shorter than this in all do not distort a timeline enough to mention.
const NOTABLE_STALL_NS: u64 = 10_000_000;

impl Findings {
    pub(super) fn about_losses(&mut self, tally: &Tally, end: Option<End>) {
        if tally.corrupt {
            let message = "it overwrote its ring, so its later events are lost and its last ones may be wrong. \
                           Other processes are unaffected. Look for a stray write with AddressSanitizer.";
            self.add(Code::RingCorrupt, true, message);
        }
        if tally.unread {
            let message = "forkline had no address space for its ring, so an unknown number of its events is lost. \
                           Raise the hard `ulimit -v`, or lower --buffer-size.";
            self.add(Code::EventsDropped, true, message);
        }
        for (count, cause) in [
            (
                tally.dropped,
                "because its ring was full, or had no lane for one more thread. Raise --buffer-size, or use --on-full wait.",
            ),
            (
                tally.without_ring,
                "because it could not get a ring or read the clock. Look for a seccomp filter that it was forked \
                 under, seccomp's strict mode, PR_SET_TSC, or a tight `ulimit -v` or `-f`.",
            ),
            (tally.over_limit, "because a million ranges were open at once. Look for a push without a pop."),
            (
                tally.unsupported,
                "because they were submitted in a deferred or unregistered form. Emit them as they happen.",
            ),
            (tally.dropped_by_cupti, "because CUPTI had no room for them. Look for a process that is short of memory."),
            (
                tally.untimed,
                "because CUPTI gave no time for them. That is GPU work that was unfinished when the program ended \
                 or another profiler started. Synchronise first.",
            ),
        ] {
            if count > 0 {
                self.add(Code::EventsDropped, true, format!("lost {} {cause}", counted(count, "event")));
            }
        }
        if tally.cut > 0 {
            let events = counted(tally.cut, "event");
            let message = format!(
                "shortened the name or payload of {events}. A name may have 128 KiB, or less under a small --buffer-size."
            );
            self.add(Code::EventsCut, false, message);
        }
        if tally.stalled_ns >= NOTABLE_STALL_NS {
            let waited = text::duration(tally.stalled_ns);
            let message =
                format!("it waited {waited} for room in its ring. Raise --buffer-size, or use --on-full drop.");
            self.add(Code::RingStalled, true, message);
        }
        if tally.unfinished > 0 && end.is_some() {
            let ranges = counted(tally.unfinished, "range");
            let message =
                format!("it left {ranges} open. Each ends with its thread or program, and is marked unfinished.");
            let has_other_cause = tally.dropped > 0 || matches!(end, Some(End { status: Status::Signaled(_), .. }));
            self.add(
                Code::UnbalancedRanges,
                !has_other_cause,
                message + " Pair each push with a pop, and each start with an end.",
            );
        }
        if tally.stray_pops > 0 {
            let pops = counted(tally.stray_pops, "pop");
            let message =
                format!("{pops} had no range to end. A pop must be on the thread and in the domain of its push.");
            self.add(Code::UnbalancedRanges, true, message);
        }
    }
}
