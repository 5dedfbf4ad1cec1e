//! Speed, size and memory, as ratios to baselines that are measured in the same run.

mod events;
mod jobs;
mod measure;
mod processes;
mod reports;
mod scale;
mod servers;
// The benchmark uses only part of it.
#[allow(dead_code, unused_imports, unused_macros)]
#[path = "../support/mod.rs"]
mod support;

use std::process::ExitCode;

use measure::Score;

type Benchmark = fn(&mut Score);

const USUAL: &[(&str, Benchmark)] = &[
    ("range", events::range),
    ("outside", events::outside_a_window),
    ("hook", events::hook),
    ("lock", events::lock),
    ("python-call", events::python_call),
    ("drain", events::drain),
    ("fork-exec", processes::fork_exec),
    ("threads", processes::threads),
    ("timer", processes::timer),
    ("start", processes::start),
    ("idle", processes::idle),
    ("pool", jobs::pool),
    ("sampling", jobs::sampling),
    ("sampler", jobs::sampler),
    ("build", jobs::build),
    ("dd", jobs::dd),
    ("ping-pong", jobs::ping_pong),
    ("mutex", jobs::mutex),
    ("nginx", servers::nginx),
    ("pgbench", servers::pgbench),
    ("stats", reports::stats),
    ("memory", reports::memory),
    ("bounds", reports::bounds),
    ("page", reports::page),
    ("why", reports::why),
    ("scale", scale::from_a_tenth),
];
/// These run only if they are named.
const LONG: &[(&str, Benchmark)] = &[("crowd", scale::crowd), ("tenfold", scale::to_tenfold)];

fn main() -> ExitCode {
    let all = || USUAL.iter().chain(LONG);
    let mut chosen = Vec::new();
    for word in std::env::args().skip(1).filter(|argument| !argument.starts_with('-')) {
        let Some(benchmark) = all().find(|(name, _)| *name == word) else {
            let names: Vec<_> = all().map(|(name, _)| *name).collect();
            eprintln!("there is no benchmark '{word}'; choose from {}", names.join(", "));
            return ExitCode::from(2);
        };
        chosen.push(*benchmark);
    }
    let mut score = Score::default();
    for (name, benchmark) in if chosen.is_empty() { USUAL } else { &chosen } {
        print!("{name}: ");
        benchmark(&mut score);
    }
    ExitCode::from(u8::from(score.has_misses()))
}
