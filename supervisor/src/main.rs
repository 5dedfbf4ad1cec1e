//! The `forkline` binary: the command line, and the supervisor that runs the tracer and the drain side by side.

mod cli;
mod commands;
mod failure;
mod logging;
mod output;
mod recorder;
mod remote;
mod session;
mod signals;
mod sources;
mod sys;
mod target;

use std::process::ExitCode;

use cli::Command;

fn main() -> ExitCode {
    sys::address_space::share_one_heap_if_limited();
    logging::init();
    let result = match cli::parse() {
        Command::Profile(arguments) => commands::profile::run(arguments),
        Command::Attach(arguments) => commands::attach::run(arguments),
        Command::Launch(arguments) => commands::launch::run(arguments),
        Command::Start(arguments) => commands::session::start(&arguments),
        Command::Stop(arguments) => commands::session::stop(&arguments),
        Command::Shutdown(arguments) => commands::session::shutdown(&arguments),
        Command::Sessions(arguments) => commands::sessions::run(&arguments),
        Command::Why(arguments) => commands::why(&arguments),
        Command::Dump(arguments) => commands::dump::run(&arguments),
        Command::Tree(arguments) => commands::tree::run(&arguments),
        Command::Explain(arguments) => commands::explain(&arguments),
        Command::Doctor(arguments) => commands::doctor::run(&arguments),
        Command::Probe { cuda: true, .. } => Ok(commands::doctor::cuda::probe()),
        Command::Probe { child, .. } => commands::doctor::probe::run(child),
        Command::Agent { protocol: true } => Ok(remote::agent::print_protocol()),
        Command::Agent { protocol: false } => remote::agent::run(),
        Command::Stats(arguments) => commands::stats::run(&arguments),
        Command::Diff(arguments) => commands::diff::run(&arguments),
        Command::Completions { shell } => commands::manual::completions(shell),
        Command::Man => commands::manual::man_page(),
        Command::Export(arguments) => commands::export::run(&arguments),
        Command::View(arguments) => commands::view::run(&arguments),
        Command::Merge(arguments) => commands::merge::run(&arguments),
        Command::Release(arguments) => commands::release::run(&arguments),
    };
    sys::exit::detach_first(result.unwrap_or_else(|error| failure::report(&error)))
}
