//! The options that say when `profile` records.

use clap::{Args, ValueEnum};
use forkline_formats::Time;
use forkline_tracer::Trigger;
use nix::sys::signal::Signal;

use super::{nvtx, values};

#[derive(Args)]
#[command(next_help_heading = "When to record")]
pub struct CaptureArgs {
    /// Record nothing for this long after the start
    #[arg(short = 'y', long, value_name = "SECONDS", default_value = "0", hide_default_value = true, value_parser = values::span)]
    pub delay: Time,
    /// Finish the recording this long after it first had a window, and let the job run on; 0 is no limit
    #[arg(short, long, value_name = "SECONDS", value_parser = values::span)]
    pub duration: Option<Time>,
    /// Record only while some process is inside the NVTX range that --nvtx-capture names, or between
    /// cudaProfilerStart and cudaProfilerStop
    #[arg(short, long, value_name = "TRIGGER", ignore_case = true)]
    pub capture_range: Option<CaptureRange>,
    /// The range that opens a window; with no DOMAIN, in any
    #[arg(short = 'p', long, value_name = "NAME[@DOMAIN]", value_parser = nvtx::range)]
    pub nvtx_capture: Option<Trigger>,
    /// At the end of a range: stop, wait for the next (N in all), or with `none` record on [default: stop]
    #[arg(long, value_name = "stop|repeat[:N]|none", value_parser = range_end)]
    pub capture_range_end: Option<RangeEnd>,
    /// What to send the whole tree when the duration or the last range is over
    #[arg(long, value_name = "SIGNAL", default_value = "none", ignore_case = true)]
    pub kill: Kill,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum CaptureRange {
    Nvtx,
    #[value(name = "cudaProfilerApi")]
    CudaProfilerApi,
    None,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RangeEnd {
    /// After this many windows.
    Stop(u32),
    Ignore,
}

/// Nsight Systems' `-shutdown` forms end the session too, which here the end of a capture always does.
fn range_end(text: &str) -> Result<RangeEnd, String> {
    let text = text.to_lowercase().replacen("-shutdown", "", 1);
    let end = match text.split_once(':') {
        None if text == "stop" => Some(RangeEnd::Stop(1)),
        None if text == "repeat" => Some(RangeEnd::Stop(u32::MAX)),
        None if text == "none" => Some(RangeEnd::Ignore),
        Some(("repeat", count)) => count.trim().parse().ok().filter(|&count| count > 0).map(RangeEnd::Stop),
        _ => None,
    };
    end.ok_or_else(|| "give stop, repeat, none, or a number of windows as in repeat:3".to_owned())
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Kill {
    None,
    #[value(aliases = ["term", "15"])]
    Sigterm,
    #[value(aliases = ["kill", "9"])]
    Sigkill,
}

impl Kill {
    pub fn signal(self) -> Option<Signal> {
        match self {
            Self::None => None,
            Self::Sigterm => Some(Signal::SIGTERM),
            Self::Sigkill => Some(Signal::SIGKILL),
        }
    }
}

impl CaptureArgs {
    /// The error is for options that contradict each other.
    pub fn trigger(&self) -> Result<Option<Trigger>, &'static str> {
        match (self.capture_range, &self.nvtx_capture) {
            (Some(CaptureRange::Nvtx), None) => {
                Err("--capture-range nvtx needs a range; name it with --nvtx-capture NAME")
            }
            (Some(CaptureRange::CudaProfilerApi), Some(_)) => {
                Err("--nvtx-capture is for --capture-range nvtx; leave one out")
            }
            (Some(CaptureRange::CudaProfilerApi), None) => Ok(Some(Trigger::CudaProfiler)),
            (Some(CaptureRange::None), _) => Ok(None),
            (Some(CaptureRange::Nvtx) | None, range) => Ok(range.clone()),
        }
    }
}
