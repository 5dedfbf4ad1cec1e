//! Why CUDA activity is missing.

use super::code::Code;
use super::finding::Findings;
use crate::model::cuda::{Cuda, Gap, GapCause};
use crate::model::text::{counted, duration};

/// A lost tail is reported only if the process has ended. Otherwise the recording's end explains it.
pub(super) fn check_cuda(found: &mut Findings, cuda: &Cuda, has_ended: bool) {
    for gap in cuda.gaps.iter().filter(|gap| has_ended || !matches!(gap.cause, GapCause::TailLost(_))) {
        let (code, message) = explain(gap, &cuda.cupti);
        found.add(code, true, message);
    }
    for device in cuda.devices.iter().filter(|device| device.unknown_events > 0) {
        let (id, events) = (device.id, counted(device.unknown_events, "event"));
        let message = format!(
            "CUPTI did not describe device {id}, which has {events}. They are recorded, on an unknown GPU. \
             Name a CUPTI that is as new as the driver with --cupti."
        );
        found.add(Code::CuptiError, true, message);
    }
}

fn explain(Gap { time, cause }: &Gap, cupti: &str) -> (Code, String) {
    match cause {
        GapCause::NotFound => (
            Code::CuptiNotFound,
            "it started CUDA, but no libcupti was found, so its CUDA activity is missing. Install one with \
             `pip install nvidia-cuda-cupti` (for CUDA 12, `nvidia-cuda-cupti-cu12`), or name one with --cupti."
                .to_owned(),
        ),
        GapCause::Failed(what) => (
            Code::CuptiError,
            format!(
                "its CUDA activity is missing: {what}. CUPTI must be 11.8 or later and no newer than the driver; \
                 name another with --cupti."
            ),
        ),
        GapCause::Denied(what) => (
            Code::CuptiError,
            format!(
                "this machine's GPU needs root for tracing, so its CUDA activity is missing: {what}. Everything else \
                 is recorded. Run forkline with sudo to get that too."
            ),
        ),
        GapCause::InUse(function) if function.is_empty() => (
            Code::CuptiInUse,
            "it was using CUPTI before it started CUDA, so its CUDA activity is missing. CUPTI feeds only one \
             profiler, and forkline left it to that one. Turn the other off to see the activity here."
                .to_owned(),
        ),
        GapCause::InUse(function) => (
            Code::CuptiInUse,
            format!(
                "it called {function} at {}, so its CUDA activity from then on is missing. CUPTI feeds only one \
                 profiler, and forkline stepped aside. Turn the other off, such as torch.profiler, to see the rest \
                 here.",
                duration(*time)
            ),
        ),
        GapCause::SecondCopy(path) => (
            Code::CuptiInUse,
            format!(
                "it loaded {path} after forkline had started {cupti}. The driver serves only the first CUPTI, and \
                 forkline could not pass this one's calls on, so if its own profiler failed, leave `cuda` out of -t."
            ),
        ),
        GapCause::BuiltInCopy(path) => (
            Code::CuptiInUse,
            format!(
                "{path} has a CUPTI of its own built in, so its CUDA activity is missing. The driver serves only one, \
                 and forkline left it to that one. If it does not profile itself, name a CUPTI with --cupti."
            ),
        ),
        GapCause::TailLost(end) => (
            Code::CudaTailLost,
            format!(
                "CUDA activity from its last {} may be missing. It ended before CUPTI's buffers could be flushed, as \
                 after SIGKILL. Work that finished behind a kernel that was still running is missing too.",
                duration(end.saturating_sub(*time))
            ),
        ),
    }
}
