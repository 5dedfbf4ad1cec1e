//! Records processes that are running already. They are not our children, so there are no signals to relay.

mod monitor;
mod selector;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use forkline_formats::model::Scope;
use forkline_formats::{Session, Time};
use forkline_tracer::{Pid, Tracer};

use self::monitor::Monitor;
pub use self::selector::Selector;
use super::setup::{self, RecordOptions, Setup};
use crate::failure::say;
use crate::output::place::Place;
use crate::recorder::capture::Plan;
use crate::recorder::thread::Outcome;
use crate::recorder::writer::Destination;
use crate::signals;
use crate::sys::clock::Clock;
use crate::sys::inherited;
use crate::sys::thread::spawn;

pub struct Options {
    pub pids: Vec<Pid>,
    pub selector: Option<Selector>,
    pub duration: Option<Duration>,
    pub keep: Option<Time>,
    pub record: RecordOptions,
}

/// This process must have only one thread. Its exit detaches from the processes, which interrupts none of them.
pub fn run(mut options: Options, place: Place, report: impl FnOnce(Outcome) + Send + 'static) -> Result<()> {
    signals::block_signals()?;
    let first_pid = options.pids.first().copied().unwrap_or_else(nix::unistd::getpid);
    let output = place.reserve(first_pid, options.keep)?;
    inherited::discard()?;
    let first_matches = first_matches(&mut options)?;

    let Setup { session, recorder, payload, no_hook, observer, requests } =
        Setup::new(Clock::start(), options.record, Plan::AtOnce)?;
    let controls = recorder.controls().clone();
    let mut tracer =
        Tracer::without_root(setup::injector(payload, no_hook), observer, requests, options.selector.is_some());
    // No process has been touched until the tracer runs, so a refusal leaves them all as they were.
    options.pids.sort_by_cached_key(|&pid| selector::identity(pid));
    for pid in options.pids {
        tracer.attach(pid).with_context(|| format!("cannot attach to process {pid}"))?;
    }

    let session = Session { scope: Scope::Attach, keep_ns: options.keep, ..session };
    let destination = Destination { file: output.commit()?, session, mapping: None };
    let recorder = recorder.start(Some(destination), None, report)?;
    let requests_to_end = Arc::<AtomicUsize>::default();
    let (selector, duration) = (options.selector, options.duration);
    let monitor = Monitor { selector, duration, controls, requests_to_end: requests_to_end.clone() };
    spawn("monitor", move || monitor.run(first_matches))?;
    setup::run(tracer, recorder, requests_to_end, |count| count.load(Relaxed)).map(drop)
}

/// The processes that the selector matches now. If there is nothing else to record, it waits for a match.
fn first_matches(Options { pids, selector, duration, .. }: &mut Options) -> Result<Vec<Pid>> {
    let Some(selector) = selector else { return Ok(Vec::new()) };
    let mut matches = selector.new_matches();
    if matches.is_empty() && pids.is_empty() {
        let until = duration.and_then(|duration| Instant::now().checked_add(duration));
        say(format_args!(
            "none of your processes matches yet; waiting for one{}",
            until.map_or(" until Ctrl-C", |_| "")
        ));
        monitor::search(selector, until, None, |pids| {
            matches = pids;
            ControlFlow::Break(())
        });
        ensure!(!matches.is_empty(), "none of your processes matched, so nothing was written; try it with --dry-run");
    }
    Ok(matches)
}
