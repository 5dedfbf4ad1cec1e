//! Options that appear in Nsight Systems recipes and have nothing to change here. A pasted command should still run.

use std::marker::PhantomData;

use clap::{Arg, ArgMatches, Args, Command, Error, FromArgMatches};

use crate::failure::say;

/// The options that one command ignores.
pub trait OptionList {
    /// Names between spaces. `name:n` has a short form too, and `name?` needs no value.
    const LISTS: &[&str];
}

const ON_TARGET: &str = "backtrace:b cpuctxsw cuda-event-trace? cuda-flush-interval cuda-graph-trace \
    cuda-trace-all-apis? cuda-trace-scope cuda-um-cpu-page-faults? cuda-um-gpu-page-faults? cudabacktrace \
    cpu-core-events cpu-core-metrics cpu-socket-events cpu-socket-metrics dask debug-symbols discard-environment? \
    enable event-sample event-sampling-frequency flush-on-cudaprofilerstop? ftrace gpu-metrics-set gpu-video-device \
    gpuctxsw? ib-switch-metrics-device inherit-environment:n? isr? mpi-impl nic-metrics? opengl-gpu-workload? \
    os-events osrt-backtrace-depth osrt-backtrace-stack-size osrt-backtrace-threshold osrt-file-access? \
    python-backtrace python-functions-trace pytorch resolve-symbols? samples-per-backtrace sampling-period \
    sampling-trigger show-output:w soc-metrics? stop-on-exit:x trace-fork-before-exec vulkan-gpu-workload \
    accelerator-trace process-scope auto-report-name?";

/// Of `profile` and `launch`.
pub struct OfJob;
/// `launch` has said what to record, and `stop` says until when.
pub struct OfStart;
/// Of `stats` and `export`, which read the recording itself.
pub struct OfStats;
pub struct OfExport;

impl OptionList for OfJob {
    const LISTS: &[&str] = &[ON_TARGET];
}

impl OptionList for OfStart {
    const LISTS: &[&str] = &[
        ON_TARGET,
        "capture-range:c capture-range-end export gpu-metrics-device gpu-metrics-devices gpu-metrics-frequency \
         nvtx-capture:p sample:s sampling-frequency stats? stop-on-range-end?",
    ];
}

impl OptionList for OfStats {
    const LISTS: &[&str] = &["force-export? force-overwrite? quiet:q? sqlite timeunit"];
}

impl OptionList for OfExport {
    const LISTS: &[&str] = &["include-blobs? include-json? lazy:l? quiet:q? separate-strings? tables"];
}

/// The options that were given, as `--name=value`.
pub struct IgnoredOptions<List>(pub Vec<String>, PhantomData<List>);

/// Names the options in one line.
pub fn say_ignored(options: &[String]) {
    if !options.is_empty() {
        say(format_args!("these have no effect in this version: {}", options.join(", ")));
    }
}

fn arguments<List: OptionList>() -> impl Iterator<Item = Arg> {
    List::LISTS.iter().flat_map(|list| list.split_whitespace()).map(|entry| {
        let names = entry.trim_end_matches('?');
        let (long, short) = names.split_once(':').unwrap_or((names, ""));
        let option = Arg::new(long).long(long).short(short.chars().next()).hide(true);
        if names == entry { option } else { option.num_args(0..=1).require_equals(true).default_missing_value("true") }
    })
}

impl<List: OptionList> Args for IgnoredOptions<List> {
    fn augment_args(command: Command) -> Command {
        command.args(arguments::<List>())
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<List: OptionList> FromArgMatches for IgnoredOptions<List> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        let given = |it: Arg| Some(format!("--{}={}", it.get_id(), matches.get_one::<String>(it.get_id().as_str())?));
        Ok(Self(arguments::<List>().filter_map(given).collect(), PhantomData))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        Self::from_arg_matches(matches).map(|given| self.0.extend(given.0))
    }
}
