//! The options of `attach`.

use clap::{ArgGroup, Args, ValueEnum};
use forkline_formats::Time;
use regex::bytes::Regex;

use super::{Output, RecordArgs, Remote, Summary, values};

#[derive(Args)]
#[command(group = ArgGroup::new("whom").args(["pids", "pattern", "uses"]).required(true).multiple(true))]
pub struct Attach {
    /// The processes to take, with their threads and their descendants
    #[arg(value_name = "PID", value_delimiter = ',', value_parser = clap::value_parser!(i32).range(1..))]
    pub pids: Vec<i32>,
    /// Take your processes whose command line matches, as for `pgrep -f`, and those that start later
    #[arg(long = "match", value_name = "REGEX")]
    pub pattern: Option<Regex>,
    /// Take your processes that have loaded this, now or later; with --match, only those that meet both
    #[arg(long, value_name = "WHAT", ignore_case = true)]
    pub uses: Option<Uses>,
    /// List the processes that would be taken now, and touch none
    #[arg(long)]
    pub dry_run: bool,
    /// Detach after this long; 0 is no limit [default: at Ctrl-C]
    #[arg(short, long, value_name = "SECONDS", value_parser = values::span)]
    pub duration: Option<Time>,
    #[command(flatten)]
    pub output: Output,
    /// Keep only the last SECONDS of the recording
    #[arg(long, value_name = "SECONDS", value_parser = values::keep)]
    pub keep: Option<Time>,
    #[command(flatten)]
    pub summary: Summary,
    #[command(flatten)]
    pub remote: Remote,
    #[command(flatten)]
    pub record: RecordArgs,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Uses {
    Cuda,
}
