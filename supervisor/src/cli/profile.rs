//! The options of `profile`.

use std::ffi::OsString;

use clap::{ArgAction, Args, ValueEnum};
use forkline_formats::Time;

use super::ignored::IgnoredOptions;
use super::{CaptureArgs, RecordArgs, Remote};

#[derive(Args)]
pub struct Profile {
    #[command(flatten)]
    pub output: Output,
    /// Keep only the last SECONDS of the recording, however long the job runs
    #[arg(long, value_name = "SECONDS", value_parser = super::values::keep)]
    pub keep: Option<Time>,
    #[command(flatten)]
    pub summary: Summary,
    #[command(flatten)]
    pub job: Job,
    #[command(flatten)]
    pub remote: Remote,
    #[command(flatten)]
    pub capture: CaptureArgs,
    #[command(flatten)]
    pub record: RecordArgs,
}

#[derive(Args)]
pub struct Output {
    /// Write NAME.forkline; %p is the command's pid, %h the host, %q{VAR} a variable, %% a percent sign
    /// [default: report1, report2, ...]
    #[arg(short = 'o', long = "output", value_name = "NAME")]
    pub name: Option<OsString>,
    /// Replace the recording if it exists
    #[arg(short, long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(
        default_value = "false",
        default_missing_value = "true",
        hide_default_value = true,
        hide_possible_values = true
    )]
    pub force_overwrite: bool,
}

#[derive(Args)]
pub struct Summary {
    /// Print the summary tables at the end, on stderr
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(
        default_value = "false",
        default_missing_value = "true",
        hide_default_value = true,
        hide_possible_values = true
    )]
    pub stats: bool,
}

#[derive(Args)]
pub struct Job {
    /// When to finish
    #[arg(long, value_name = "WHOM", default_value = "all")]
    pub wait: Wait,
    #[command(flatten)]
    pub ignored: IgnoredOptions,
    /// The command and its arguments
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Wait {
    /// When the last process of the tree has ended
    All,
    /// When the command itself has ended; the rest run on
    Primary,
}
