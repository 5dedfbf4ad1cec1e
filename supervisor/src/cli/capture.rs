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
    #[arg(short = 'y', long, value_name = "SECONDS", default_value = "0", hide_default_value = true)]
    #[arg(value_parser = values::span)]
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
    /// At the end of a range: stop, wait for the next (N in all), or with `none` record on; stop-shutdown and
    /// repeat-shutdown:N also end the job [default: stop]
    #[arg(long, value_name = "stop|repeat[:N]|none", value_parser = range_end)]
    capture_range_end: Option<RangeEnd>,
    /// Nsight Systems' older way to say --capture-range-end stop or none
    #[arg(long, hide = true, conflicts_with = "capture_range_end")]
    stop_on_range_end: Option<bool>,
    /// What to send the whole tree when the duration or the last range is over [default: none, or sigterm to shut down]
    #[arg(long, value_name = "SIGNAL", ignore_case = true)]
    kill: Option<Kill>,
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
    /// The same, and the job is ended.
    Shutdown(u32),
    Ignore,
}

/// A last part such as `:async` says when each window's file is written. All windows share one here, which is always
/// up to date.
fn range_end(text: &str) -> Result<RangeEnd, String> {
    let text = text.to_lowercase();
    let mut parts = Vec::from_iter(text.split(':').map(str::trim));
    parts.pop_if(|mode| ["async", "sync", "defer"].contains(mode));
    let count = |text: &str| text.parse().ok().filter(|&count| count > 0);
    let end = match parts[..] {
        ["none"] => Some(RangeEnd::Ignore),
        ["stop"] => Some(RangeEnd::Stop(1)),
        ["stop-shutdown"] => Some(RangeEnd::Shutdown(1)),
        ["repeat"] => Some(RangeEnd::Stop(u32::MAX)),
        ["repeat-shutdown"] => Some(RangeEnd::Shutdown(u32::MAX)),
        ["repeat", windows] => count(windows).map(RangeEnd::Stop),
        ["repeat-shutdown", windows] => count(windows).map(RangeEnd::Shutdown),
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
    pub fn range_end(&self) -> Option<RangeEnd> {
        let older = self.stop_on_range_end.map(|stops| if stops { RangeEnd::Stop(1) } else { RangeEnd::Ignore });
        self.capture_range_end.or(older)
    }

    /// What the tree is sent when the capture is over.
    pub fn signal(&self) -> Option<Signal> {
        let shuts_down =
            matches!(self.capture_range_end, Some(RangeEnd::Shutdown(_))) && matches!(self.trigger(), Ok(Some(_)));
        self.kill.unwrap_or(if shuts_down { Kill::Sigterm } else { Kill::None }).signal()
    }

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
