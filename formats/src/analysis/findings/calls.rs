//! Why blocking or hooked calls are missing.

use super::{Code, Findings};
use crate::Process;
use crate::process::UnmatchedHook;
use crate::text::counted;

impl Findings {
    pub(super) fn about_calls(&mut self, process: &Process) {
        let tally = &process.tally;
        if tally.dropped_blocking_calls > 0 {
            let calls = counted(tally.dropped_blocking_calls, "blocking call");
            let message = format!("lost {calls} because its ring was full. Raise --buffer-size or --osrt-threshold.");
            self.add(Code::EventsDropped, true, message);
        }
        if tally.out_of_sites > 0 {
            let calls = counted(tally.out_of_sites, "call");
            let message =
                format!("lost {calls} because hooked functions were called from too many places. Hook fewer.");
            self.add(Code::EventsDropped, true, message);
        }
        if tally.out_of_thunks {
            self.add(
                Code::NotHooked,
                true,
                "it has more functions to hook than there is room for. Narrow --hook, or leave `opengl` out of -t.",
            );
        }
        if process.checkup.skipped_calls == Some(true) {
            let message = "some of its blocking calls went untimed. It was forked under a seccomp filter, may not \
                           read the clock, ran under a tight `ulimit -v` or `-f`, or had more threads than its ring has \
                           room for.";
            self.add(Code::NotHooked, false, message);
        }
        process.unmatched_hooks.iter().for_each(|hook| self.add(Code::HookUnmatched, true, unmatched(hook)));
    }
}

fn unmatched(UnmatchedHook { pattern, near_misses }: &UnmatchedHook) -> String {
    let hint =
        if near_misses.is_empty() { String::new() } else { format!("; the nearest: {}", near_misses.join(", ")) };
    format!(
        "--hook '{pattern}' matched no function in any process{hint}. Only what a library exports can be hooked, which \
         `nm -D` lists; C++ names are matched in their mangled form."
    )
}
