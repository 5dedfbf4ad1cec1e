//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{ArgAction, Args, CommandFactory, Parser, Subcommand, ValueEnum};
use forkline_shm_ring::arena::{MAX_RING_BYTES, MIN_RING_BYTES};

/// A profiler for whole process trees: every process, and every event or the reason why not.
#[derive(Parser)]
#[command(name = "forkline", version, max_term_width = 110, args_override_self = true)]
#[command(after_help = "Example:\n  forkline profile -o run -- python app.py\n  forkline tree run.forkline")]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a command and record its whole process tree; exits with the command's status
    #[command(after_help = "Example:\n  forkline profile -o run -- python app.py")]
    Profile(Profile),
    /// Show who started what, with times and event counts
    #[command(after_help = "Example:\n  forkline tree run.forkline")]
    Tree(Input),
    /// Say what is missing from a recording and why, process by process
    #[command(after_help = "Example:\n  forkline explain run.forkline")]
    Explain(Explain),
    /// Try what forkline needs on this machine, and say how to fix what fails
    #[command(after_help = "Example:\n  forkline doctor")]
    Doctor(Doctor),
    /// What `doctor` records
    #[command(hide = true)]
    Probe {
        #[arg(long)]
        child: bool,
    },
    /// Write a recording in another tool's format
    #[command(after_help = "Example:\n  forkline export -t perfetto -o run.pftrace run.forkline")]
    Export(Export),
    /// Stop tracing one process, so that gdb or py-spy can attach; its events are still recorded
    #[command(after_help = "Example:\n  forkline release 4242 && gdb -p 4242")]
    Release(Release),
}

#[derive(Args)]
pub struct Profile {
    /// What to record, separated by commas [default: all four]
    #[arg(short, long, value_name = "LIST", value_delimiter = ',', ignore_case = true)]
    pub trace: Vec<Family>,
    /// Write NAME.forkline; %p is the command's pid, %h the host, %q{VAR} a variable, %% a percent sign
    /// [default: report1, report2, ...]
    #[arg(short, long, value_name = "NAME")]
    pub output: Option<OsString>,
    /// Replace the recording if it exists
    #[arg(short, long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(
        default_value = "false",
        default_missing_value = "true",
        hide_default_value = true,
        hide_possible_values = true
    )]
    pub force_overwrite: bool,
    /// When to finish
    #[arg(long, value_name = "WHOM", default_value = "all")]
    pub wait: Wait,
    /// What a thread does when its process's ring is full
    #[arg(long, value_name = "WHAT", default_value = "wait")]
    pub on_full: OnFull,
    /// The most memory that one process's ring may use, rounded down to a power of two
    #[arg(long, value_name = "BYTES", default_value = "16M", value_parser = ring_size)]
    pub buffer_size: usize,
    /// Follow, but do not inject, programs whose path or file name matches; may be repeated
    #[arg(long, value_name = "GLOB")]
    pub no_hook: Vec<glob::Pattern>,
    /// The command and its arguments
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Family {
    Nvtx,
    Cuda,
    Osrt,
    Opengl,
    None,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Wait {
    /// When the last process of the tree has ended
    All,
    /// When the command itself has ended; the rest run on
    Primary,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum OnFull {
    /// Wait for room, and show the wait on the timeline
    Wait,
    /// Drop events, and count them
    Drop,
}

#[derive(Args)]
pub struct Input {
    /// The recording; .forkline may be left off
    #[arg(value_name = "REC")]
    pub recording: PathBuf,
}

#[derive(Args)]
pub struct Explain {
    /// Print JSON, with an entry for every process
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub input: Input,
}

#[derive(Args)]
pub struct Doctor {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Export {
    /// The format
    #[arg(short = 't', long = "type", value_name = "FORMAT", ignore_case = true)]
    pub format: Format,
    /// The file to write, or - for stdout [default: the recording's name, with the format's extension]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub input: Input,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// For ui.perfetto.dev
    Perfetto,
    /// Tables as Nsight Systems scripts expect them
    Sqlite,
}

#[derive(Args)]
pub struct Release {
    /// A process that a running forkline is tracing
    #[arg(value_parser = clap::value_parser!(i32).range(1..))]
    pub pid: i32,
}

pub fn parse() -> Command {
    Cli::parse_from(attach_switch_values(std::env::args_os().collect())).command
}

/// Turns `-f true CMD` into `-f=true CMD`. With no word after it, `true` is the command.
fn attach_switch_values(mut words: Vec<OsString>) -> Vec<OsString> {
    let cli = Cli::command();
    let Some(subcommand) = words.get(1).and_then(|name| cli.find_subcommand(name)) else { return words };
    let mut at = 2;
    while let Some(word) =
        words.get(at).and_then(|word| word.to_str()).filter(|word| word.starts_with('-') && *word != "--")
    {
        let by_short = |letter| subcommand.get_arguments().find(|option| option.get_short() == Some(letter));
        let takes_next = |option: &clap::Arg| option.get_action().takes_values() && !option.is_require_equals_set();
        // The option that the next word might belong to. In a cluster, one that takes a value swallows the rest.
        let last = match word.strip_prefix("--") {
            Some(long) => subcommand.get_arguments().find(|option| option.get_long() == Some(long)),
            None if word[1..].chars().rev().skip(1).filter_map(by_short).any(takes_next) => None,
            None => word.chars().last().and_then(by_short),
        };
        let is_boolean = |word: &OsString| word == "true" || word == "false";
        if last.is_some_and(clap::Arg::is_require_equals_set) && words.len() > at + 2 && is_boolean(&words[at + 1]) {
            let value = words.remove(at + 1);
            words[at].extend(["=".into(), value]);
        }
        at += if last.is_some_and(takes_next) { 2 } else { 1 };
    }
    words
}

fn ring_size(text: &str) -> Result<usize, String> {
    let (number, unit) = text.split_at(text.find(|c: char| c.is_alphabetic()).unwrap_or(text.len()));
    let shift = match unit.to_ascii_lowercase().trim_end_matches('b').trim_end_matches('i') {
        "" => Some(0),
        "k" => Some(10),
        "m" => Some(20),
        "g" => Some(30),
        _ => None,
    };
    let bytes =
        shift.zip(number.trim().parse::<f64>().ok()).map(|(shift, number)| (number * f64::from(1 << shift)) as usize);
    let bytes = bytes.filter(|bytes| (MIN_RING_BYTES..=MAX_RING_BYTES).contains(bytes));
    bytes.map(|bytes| 1 << bytes.ilog2()).ok_or_else(|| "give a size from 16K to 1G, such as 64M".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn profile(line: &str) -> (bool, String) {
        let words = ["forkline", "profile"].into_iter().chain(line.split(' ')).map(OsString::from).collect();
        let Command::Profile(parsed) = Cli::parse_from(attach_switch_values(words)).command else { unreachable!() };
        (parsed.force_overwrite, parsed.command.join(" ".as_ref()).into_string().unwrap())
    }

    #[test]
    fn true_is_the_value_of_force_only_if_a_word_follows() {
        for (line, force, command) in [
            ("-f true", true, "true"),
            ("-f false", true, "false"),
            ("-f true ls", true, "ls"),
            ("-f false ls -f true x", false, "ls -f true x"),
            ("--force-overwrite false -o x -- ls", false, "ls"),
            ("-o x --force-overwrite=true true x", true, "true x"),
            ("-fo true ls", true, "ls"),
            ("-oelf true x", false, "true x"),
            ("-f -- true x", true, "true x"),
        ] {
            assert_eq!(profile(line), (force, command.to_owned()), "{line}");
        }
    }

    #[test]
    fn sizes_are_read_as_people_write_them() {
        assert_eq!(["65536", "64k", "64kB", "64 KiB", "0.1M"].map(ring_size), [const { Ok(65536) }; 5]);
        assert!(["", "1", "2G", "-1M", "1x", "nan"].map(ring_size).iter().all(Result::is_err));
    }
}
