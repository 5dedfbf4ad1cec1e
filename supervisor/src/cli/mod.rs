//! The command line.

mod attach;
mod capture;
mod cupti;
mod diff;
mod dump;
mod family;
mod gpus;
mod hook;
mod ignored;
mod merge;
mod nvtx;
mod profile;
mod record;
mod remote;
mod session;
mod stats;
mod switches;
mod tree;
mod values;

use std::path::PathBuf;

use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};
use forkline_formats::Time;

pub use self::attach::Attach;
pub use self::capture::{CaptureArgs, Kill, RangeEnd};
pub use self::diff::Diff;
pub use self::dump::Dump;
pub use self::family::Family;
pub use self::gpus::Gpus;
pub use self::ignored::say_ignored;
use self::ignored::{IgnoredOptions, OfExport};
pub use self::merge::Merge;
pub use self::profile::{Job, Output, Profile, Summary, Wait};
pub use self::record::{OnFull, RecordArgs, Sample};
pub use self::remote::Remote;
pub use self::session::{Launch, Sessions, Shutdown, Start, Stop};
pub use self::stats::{By, Stats, TableFormat};
pub use self::tree::Tree;

/// A profiler for whole process trees: every process, and every event or the reason why not.
#[derive(Parser)]
#[command(name = "forkline", version, max_term_width = 110, args_override_self = true)]
#[command(after_help = "Example:\n  forkline profile -o run -- python app.py\n  forkline why run.forkline")]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a command and record its whole process tree; exits with the command's status
    #[command(after_help = "Example:\n  forkline profile -o run -- python app.py")]
    Profile(Profile),
    /// Record processes that are running already, and then leave them running
    #[command(after_help = "Example:\n  forkline attach -o run -d 10 4242\n  forkline attach -o run --uses cuda")]
    Attach(Attach),
    /// Run a command, ready to be recorded from `start` to `stop`; exits with the command's status
    #[command(after_help = "Example:\n  forkline launch -- python server.py")]
    Launch(Launch),
    /// Begin a recording of what has been launched in a session, and of what is launched later
    #[command(after_help = "Example:\n  forkline start -o run")]
    Start(Start),
    /// Finish a session's recording; its jobs run on, ready for the next
    #[command(after_help = "Example:\n  forkline stop")]
    Stop(Stop),
    /// List your sessions and their launches
    #[command(after_help = "Example:\n  forkline sessions list")]
    Sessions(Sessions),
    /// End a session: finish its recording, and let go of its jobs
    #[command(after_help = "Example:\n  forkline shutdown --kill sigterm")]
    Shutdown(Shutdown),
    /// Say why a recorded job was slow, stuck or failed: the process, the function and the line
    #[command(after_help = "Example:\n  forkline why run.forkline")]
    Why(Why),
    /// Print what a running tree is doing now: each thread's stack, what it waits on, and any deadlock
    #[command(after_help = "Example:\n  forkline dump 4242\n  forkline dump --json $(pgrep -of train.py)")]
    Dump(Dump),
    /// Show who started what, how long each took, and what failed
    #[command(after_help = "Example:\n  forkline tree run.forkline\n  forkline tree --failed --full run.forkline")]
    Tree(Tree),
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
        #[arg(long)]
        cuda: bool,
    },
    /// What `--remote` runs on the other machine
    #[command(hide = true)]
    Agent {
        #[arg(long)]
        protocol: bool,
    },
    /// Print summary tables: where the time went, which worker straggled, what set the wall time
    #[command(after_help = "Example:\n  forkline stats -r nvtx_sum -f csv --by process run.forkline")]
    Stats(Stats),
    /// Compare two recordings of a job: what got slower or faster, the largest change first
    #[command(after_help = "Example:\n  forkline diff --fail-above 10% before.forkline after.forkline")]
    Diff(Diff),
    /// Write a recording in another tool's format
    #[command(after_help = "Example:\n  forkline export -t perfetto -o run.pftrace run.forkline")]
    Export(Export),
    /// Open the timeline page in a browser, and print its path
    #[command(after_help = "Example:\n  forkline view run.forkline")]
    View(View),
    /// Put the recordings of several ranks or hosts on one time axis
    Merge(Merge),
    /// Stop tracing one process, so that gdb or py-spy can attach; its events are still recorded
    #[command(after_help = "Example:\n  forkline release 4242 && gdb -p 4242")]
    Release(Release),
    /// Print the completion script for a shell
    #[command(
        after_help = "Example:\n  forkline completions bash > ~/.local/share/bash-completion/completions/forkline"
    )]
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Print the manual page
    #[command(after_help = "Example:\n  forkline man | man -l -")]
    Man,
}

#[derive(Args)]
pub struct Input {
    /// The recording; .forkline may be left off
    #[arg(value_name = "REC")]
    pub recording: PathBuf,
}

#[derive(Args)]
pub struct Filter {
    /// Only these processes, separated by commas; HOST:PID picks one host's
    #[arg(long, value_name = "PID", value_delimiter = ',')]
    pub pid: Vec<forkline_formats::Pid>,
    /// Only what ends at or after this time: seconds from the start, or with a unit, as in 200ms
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    pub from: Option<Time>,
    /// Only what starts at or before this time
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    pub to: Option<Time>,
}

#[derive(Args)]
pub struct Why {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Explain the time of these processes and not the command's, separated by commas; HOST:PID picks one host's
    #[arg(long, value_name = "PID", value_delimiter = ',')]
    pub pid: Vec<forkline_formats::Pid>,
    /// Explain the time from here on: seconds from the start, or with a unit, as in 200ms
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    pub from: Option<Time>,
    /// Explain the time up to here
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    pub to: Option<Time>,
    #[command(flatten)]
    pub input: Input,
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
    /// The CUPTI library to try, as for `profile`
    #[arg(long, value_name = "PATH", value_parser = cupti::library)]
    pub cupti: Option<PathBuf>,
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
    /// What folded stacks are made of [default: auto]
    #[arg(long, value_name = "WHAT", ignore_case = true)]
    pub stacks: Option<Stacks>,
    /// Whether to replace a file that exists [default: true]
    #[arg(short, long, value_name = "BOOL", action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", hide_possible_values = true)]
    pub force_overwrite: Option<bool>,
    #[command(flatten)]
    pub ignored: IgnoredOptions<OfExport>,
    #[command(flatten)]
    pub filter: Filter,
    #[command(flatten)]
    pub input: Input,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// For ui.perfetto.dev
    Perfetto,
    /// Tables as Nsight Systems scripts expect them
    Sqlite,
    /// Chrome's trace events
    Json,
    /// The timeline page, which works offline
    Html,
    /// Folded stacks, for flame graphs
    Folded,
}

impl Format {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Perfetto => "pftrace",
            Self::Sqlite => "sqlite",
            Self::Json => "json",
            Self::Html => "html",
            Self::Folded => "folded",
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Stacks {
    /// A process's NVTX push/pop ranges if it has any, and else its samples
    Auto,
    /// Python and native samples
    Samples,
    /// NVTX push/pop ranges
    Ranges,
    /// The calls that --python-functions timed
    Calls,
}

#[derive(Args)]
pub struct View {
    #[command(flatten)]
    pub filter: Filter,
    #[command(flatten)]
    pub input: Input,
}

#[derive(Args)]
pub struct Release {
    /// A process that a running forkline is tracing
    #[arg(value_parser = clap::value_parser!(i32).range(1..))]
    pub pid: i32,
}

pub fn parse() -> Command {
    let mut command = Cli::parse_from(switches::attach_switch_values(std::env::args_os().collect())).command;
    if command.window().is_some_and(|(from, to)| from > to) {
        refuse("--from is later than --to; swap them");
    }
    if let Some(path) = command.local_cupti() {
        let given = path.to_string_lossy().into_owned();
        *path = cupti::library(&given)
            .unwrap_or_else(|why| refuse(format_args!("invalid value '{given}' for '--cupti <PATH>': {why}")));
    }
    command
}

/// For bad usage that clap cannot see.
pub fn refuse(message: impl std::fmt::Display) -> ! {
    Cli::command().error(clap::error::ErrorKind::ArgumentConflict, message).exit()
}

impl Command {
    /// `--cupti`, unless it is a path on another machine.
    fn local_cupti(&mut self) -> Option<&mut PathBuf> {
        match self {
            Self::Profile(Profile { record, remote, .. }) | Self::Attach(Attach { record, remote, .. }) => {
                record.cupti.as_mut().filter(|_| remote.host().is_none())
            }
            Self::Launch(launch) => launch.record.cupti.as_mut(),
            _ => None,
        }
    }

    /// `--from` and `--to`, if both are given.
    fn window(&self) -> Option<(Time, Time)> {
        match self {
            Self::Stats(Stats { filter, .. })
            | Self::Export(Export { filter, .. })
            | Self::View(View { filter, .. }) => filter.from.zip(filter.to),
            Self::Why(why) => why.from.zip(why.to),
            _ => None,
        }
    }
}
