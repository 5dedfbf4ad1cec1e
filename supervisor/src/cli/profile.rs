//! The options of `profile`.

use std::ffi::OsString;

use clap::{ArgAction, Args, ValueEnum};
use forkline_formats::Time;

use super::ignored::{IgnoredOptions, OfJob};
use super::{CaptureArgs, Format, RecordArgs, Remote};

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

#[derive(Args, Default)]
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
    /// Export the recording at the end, beside it, in these formats of `export`
    #[arg(long, value_name = "FORMAT", value_delimiter = ',', value_parser = export)]
    pub export: Vec<Option<Format>>,
}

fn export(text: &str) -> Result<Option<Format>, String> {
    let format =
        Format::from_str(text, true).map_err(|_| "give sqlite, perfetto, json, html, folded or none".to_owned());
    if text.eq_ignore_ascii_case("none") { Ok(None) } else { format.map(Some) }
}

/// Names and their values.
pub type Variables = Vec<(String, String)>;

/// A comma that no `NAME=` follows is part of a value, as in `CUDA_VISIBLE_DEVICES=0,1`.
fn variables(text: &str) -> Result<Variables, String> {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    let mut variables = Variables::new();
    for part in text.split(',') {
        match (part.split_once('=').filter(|(name, _)| is_name(name.trim())), variables.last_mut()) {
            (Some((name, value)), _) => variables.push((name.trim().to_owned(), value.to_owned())),
            (None, Some((_, value))) => value.extend([",", part]),
            (None, None) => return Err("give NAME=value, or several with commas between".to_owned()),
        }
    }
    Ok(variables)
}

#[derive(Args)]
pub struct Job {
    /// When to finish
    #[arg(long, value_name = "WHOM", default_value = "all")]
    pub wait: Wait,
    /// Set these variables for the command; may be repeated
    #[arg(short, long, value_name = "NAME=VALUE[,...]", value_parser = variables)]
    pub env_var: Vec<Variables>,
    #[command(flatten)]
    pub ignored: IgnoredOptions<OfJob>,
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
