//! The options that say what to record, for `profile`, `launch` and `attach`.

use std::path::PathBuf;

use clap::{ArgAction, Args, ValueEnum};

use super::Family;

#[derive(Args)]
#[command(next_help_heading = "What to record")]
pub struct RecordArgs {
    /// What to record, separated by commas [default: nvtx,cuda,osrt,opengl]
    #[arg(short, long, value_name = "LIST", value_delimiter = ',', ignore_case = true)]
    pub trace: Vec<Family>,
    /// Record only these NVTX domains, separated by commas; `default` is the one with no name
    #[arg(long, value_name = "LIST", value_parser = super::nvtx::domains, conflicts_with = "nvtx_domain_exclude")]
    pub nvtx_domain_include: Vec<super::nvtx::DomainList>,
    /// Leave these NVTX domains out
    #[arg(long, value_name = "LIST", value_parser = super::nvtx::domains)]
    pub nvtx_domain_exclude: Vec<super::nvtx::DomainList>,
    /// What a thread does when its process's ring is full
    #[arg(long, value_name = "WHAT", default_value = "wait")]
    pub on_full: OnFull,
    /// The most memory that one process's ring may use, rounded down to a power of two
    #[arg(long, value_name = "BYTES", default_value = "16M", value_parser = super::values::ring_size)]
    pub buffer_size: usize,
    /// Follow, but do not inject, programs whose path or file name matches; may be repeated
    #[arg(long, value_name = "GLOB")]
    pub no_hook: Vec<glob::Pattern>,
    /// Keep blocking calls that take longer than this; in nanoseconds, or with a unit
    #[arg(long, value_name = "NS", default_value = "10000", value_parser = super::values::nanoseconds)]
    pub osrt_threshold: u64,
    /// Time each call to these shared-library functions, such as 'libz*:deflate*'; may be repeated
    #[arg(long, value_name = "[LIB:]SYMBOL", value_delimiter = ',', value_parser = super::hook::pattern)]
    pub hook: Vec<String>,
    /// Time each call of the Python functions whose module.qualname matches, such as 'mypkg.*'; may be repeated
    #[arg(long, value_name = "PATTERN", value_delimiter = ',', value_parser = super::hook::python_pattern)]
    pub python_functions: Vec<String>,
    /// The CUPTI library to use, or a folder with one [default: the program's own, then pip's, conda's or a toolkit's]
    #[arg(long, value_name = "PATH")]
    pub cupti: Option<PathBuf>,
    /// Record how much GPU memory each process has allocated
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", hide_possible_values = true)]
    pub cuda_memory_usage: Option<bool>,
    /// Record the utilisation, clocks and memory of these GPUs: all, cuda-visible, or numbers as in nvidia-smi
    #[arg(long, alias = "gpu-metrics-device", value_name = "LIST", value_parser = super::gpus::list)]
    pub gpu_metrics_devices: Option<super::Gpus>,
    /// Readings a second of each of those; NVML has no more than 100 [default: 10]
    #[arg(long, value_name = "HZ", value_parser = clap::value_parser!(u32).range(1..))]
    pub gpu_metrics_frequency: Option<u32>,
    /// Sample the stacks of every Python process and thread [default: true, except under -t none]
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", hide_possible_values = true)]
    pub python_sampling: Option<bool>,
    /// Samples a second of each thread's Python stack and state, from 1 to 2000 [default: 100]
    #[arg(long, value_name = "HZ", value_parser = clap::value_parser!(u32).range(1..=2000))]
    pub python_sampling_frequency: Option<u32>,
    /// How to sample native stacks [default: auto, except under -t none]
    #[arg(short, long, value_name = "HOW", ignore_case = true)]
    pub sample: Option<Sample>,
    /// Samples of a thread's native stack for each second of its CPU time, from 1 to 10000 [default: 1000]
    #[arg(long, value_name = "HZ", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    pub sampling_frequency: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Sample {
    /// With perf events, where this user may have them
    Auto,
    /// The same, and elsewhere by briefly interrupting running threads
    #[value(alias = "cpu", alias = "true")]
    ProcessTree,
    #[value(hide = true)]
    SystemWide,
    /// Not at all
    #[value(alias = "false")]
    None,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum OnFull {
    /// Wait for room, and show the wait on the timeline
    Wait,
    /// Drop events, and count them
    Drop,
}
