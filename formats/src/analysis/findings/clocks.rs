//! Why times from a clock other than forkline's are missing.

use super::code::Code;
use super::finding::Findings;
use crate::model::LossCounters;
use crate::model::text::{counted, duration};

/// A program that is stopped in mid-flight always leaves about this many GPU times unread.
const USUAL_UNREAD: u64 = 16;

pub(super) fn check_clocks(found: &mut Findings, losses: &LossCounters) {
    if losses.skewed > 0 {
        let events = counted(losses.skewed, "event");
        let distance = match losses.max_skew_ns {
            0 => String::new(),
            ns => format!(", off by up to {}", duration(ns)),
        };
        let message = format!(
            "{events} had a time outside the recording, or at odds with the GPU's own clock{distance}. Such GPU \
             work is left out, and such a counter sample is placed at its call. Look for a GPU that was reset or \
             slept, or a counter that names the wrong clock."
        );
        found.add(Code::ClockSkew, true, message);
    }
    let untimed = losses.gl_untimed;
    for (count, needs_attention, cause) in [
        (
            untimed.no_timer,
            true,
            "no timer query could be made. That takes a current context with OpenGL 3.3, ARB_timer_query, or ES 3 \
             and EXT_disjoint_timer_query; a counter of more than 0 bits; and no display list under way. After \
             an attach, the context must also have been made current since.",
        ),
        (
            untimed.queue_full,
            true,
            "too many results were outstanding. Use fewer debug groups, or let the GPU catch up with glFinish.",
        ),
        (
            untimed.unread,
            untimed.unread > USUAL_UNREAD,
            "the context or the program ended before the results were read. That is usual for the last frames \
             of a program that is killed. Call glFinish before the end.",
        ),
    ] {
        if count > 0 {
            let spans = counted(count, "OpenGL span");
            found.add(Code::GpuTimeMissing, needs_attention, format!("the GPU time of {spans} is missing: {cause}"));
        }
    }
}
