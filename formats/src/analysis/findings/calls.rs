//! Why blocking or hooked calls are missing.

use super::code::Code;
use super::finding::Findings;
use crate::model::text::counted;
use crate::model::{Process, UnmatchedHook};

pub(super) fn check_calls(found: &mut Findings, process: &Process) {
    let losses = &process.losses;
    if losses.dropped_blocking_calls > 0 {
        let calls = counted(losses.dropped_blocking_calls, "blocking call");
        let message = format!("lost {calls} because its ring was full. Raise --buffer-size or --osrt-threshold.");
        found.add(Code::EventsDropped, true, message);
    }
    if losses.out_of_sites > 0 {
        let calls = counted(losses.out_of_sites, "call");
        let message = format!("lost {calls} because hooked functions were called from too many places. Hook fewer.");
        found.add(Code::EventsDropped, true, message);
    }
    if losses.out_of_thunks {
        found.add(
            Code::NotHooked,
            true,
            "it has more functions to hook than there is room for. Narrow --hook, or leave `opengl` out of -t.",
        );
    }
    if process.snapshot.skipped_calls == Some(true) {
        let message = "some of its blocking calls went untimed. It was forked under a seccomp filter, may not \
                       read the clock, ran under a tight `ulimit -v` or `-f`, or had more threads than its ring has \
                       room for.";
        found.add(Code::NotHooked, false, message);
    }
    for hook in &process.unmatched_hooks {
        found.add(Code::HookUnmatched, true, unmatched(hook));
    }
}

/// The end of a sentence that names the near misses, if there are any.
pub(super) fn nearest(near_misses: &[String]) -> String {
    if near_misses.is_empty() { String::new() } else { format!("; the nearest: {}", near_misses.join(", ")) }
}

fn unmatched(UnmatchedHook { pattern, near_misses }: &UnmatchedHook) -> String {
    let hint = nearest(near_misses);
    format!(
        "--hook '{pattern}' matched no function in any process{hint}. Only what a library exports can be hooked, which \
         `nm -D` lists; C++ names are matched in their mangled form."
    )
}
