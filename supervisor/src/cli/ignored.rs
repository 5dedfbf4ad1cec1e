//! Options that appear in Nsight Systems recipes and have nothing to change here. A pasted command should still run.

use clap::{Arg, ArgMatches, Args, Command, Error, FromArgMatches};

/// Long and short names. Each option takes a value.
const OPTIONS: &[(&str, Option<char>)] = &[
    ("backtrace", Some('b')),
    ("cpuctxsw", None),
    ("cuda-graph-trace", None),
    ("cuda-memory-usage", None),
    ("cudabacktrace", None),
    ("gpu-metrics-device", None),
    ("gpu-metrics-devices", None),
    ("python-backtrace", None),
    ("show-output", Some('w')),
    ("stop-on-exit", Some('x')),
    ("trace-fork-before-exec", None),
];

/// The options that were given, as `--name=value`.
pub struct IgnoredOptions(pub Vec<String>);

impl Args for IgnoredOptions {
    fn augment_args(command: Command) -> Command {
        command.args(OPTIONS.iter().map(|&(long, short)| Arg::new(long).long(long).short(short).hide(true)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for IgnoredOptions {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        let given = |&(long, _): &(&str, _)| Some(format!("--{long}={}", matches.get_one::<String>(long)?));
        Ok(Self(OPTIONS.iter().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        Self::from_arg_matches(matches).map(|given| self.0.extend(given.0))
    }
}
