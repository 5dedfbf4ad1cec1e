//! Records processes that are running already. They are not our children, so there is nobody to stand in for.

mod selector;
mod steward;

use std::ffi::OsString;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use forkline_formats::capture::Scope;
use forkline_formats::{Session, Time};
use forkline_tracer::{Pid, Tracer};

pub use self::selector::Selector;
use self::steward::Steward;
use super::rig::Rig;
use super::{Claim, Clock, Destination, Plan, Recipe, Saved, describe, relay};
use crate::failure::say;
use crate::inherited;

pub struct Options {
    pub pids: Vec<Pid>,
    pub selector: Option<Selector>,
    pub duration: Option<Duration>,
    pub output: Option<OsString>,
    pub overwrite: bool,
    pub keep: Option<Time>,
    pub recipe: Recipe,
}

/// This process must have only one thread. The processes are let go as it exits, which interrupts none of them.
pub fn run(mut options: Options, report: impl FnOnce(Saved) + Send + 'static) -> Result<()> {
    relay::block_signals()?;
    let first_pid = options.pids.first().copied().unwrap_or_else(nix::unistd::getpid);
    let claim = Claim::new(options.output.as_deref(), options.overwrite, first_pid)?.fit_for(options.keep)?;
    inherited::hand_over()?;
    let first_matches = first_matches(&mut options)?;

    let clock = Clock::start();
    let rig = Rig::new(clock, options.recipe, Plan::AtOnce)?;
    let (remote, controls) = (rig.remote.clone(), rig.controls.clone());
    let (parts, drain) = rig.split();
    let mut tracer = Tracer::without_root(parts.injector, parts.feed, parts.inbox, options.selector.is_some());
    // No process has been touched until the tracer runs, so a refusal leaves them all as they were.
    options.pids.sort_by_cached_key(|&pid| selector::identity(pid));
    for pid in options.pids {
        tracer.attach(pid).with_context(|| format!("cannot attach to process {pid}"))?;
    }

    let file = claim.commit()?;
    let session = Session { keep_ns: options.keep, ..describe::session(&clock, Scope::Attach) };
    let destination = Destination { file, session, share: None };
    let saving = drain.start(Some(destination), |_| {}, report)?;
    let requests_to_end = Arc::<AtomicUsize>::default();
    let (selector, duration) = (options.selector, options.duration);
    let steward = Steward { selector, duration, remote, controls, requests_to_end: requests_to_end.clone() };
    super::spawn("steward", move || steward.run(first_matches))?;
    tracer.run();
    let saved = saving.wait(|| requests_to_end.load(Relaxed), || tracer.keep_moving());
    tracer.finish();
    saved
}

/// With nothing else to record, waits for one.
fn first_matches(Options { pids, selector, duration, .. }: &mut Options) -> Result<Vec<Pid>> {
    let Some(selector) = selector else { return Ok(Vec::new()) };
    let mut matches = selector.new_matches();
    if matches.is_empty() && pids.is_empty() {
        let until = duration.and_then(|duration| Instant::now().checked_add(duration));
        say(format_args!(
            "none of your processes matches yet; waiting for one{}",
            until.map_or(" until Ctrl-C", |_| "")
        ));
        steward::search(selector, until, None, |pids| {
            matches = pids;
            ControlFlow::Break(())
        });
        ensure!(!matches.is_empty(), "none of your processes matched, so nothing was written; try it with --dry-run");
    }
    Ok(matches)
}
