//! What every recording has, whether its processes were launched or attached to: an arena, a payload and a drain.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::{Context, Result};
use forkline_formats::Change;
use forkline_shm_ring::arena::OnFull;
use forkline_shm_ring::gate::Policy;
use forkline_tracer::{Inbox, Injector, Payload, PayloadOptions, Remote, Trigger};
use nix::sys::signal::{Signal, kill};

use super::arena::{self, Arena, Blueprint};
use super::capture::{Capture, Ending, Plan};
use super::clock::Clock;
use super::describe;
use super::drain::Drain;
use super::feed::Feed;
use super::journal::{Destination, Journal, Totals};
use super::lifelines::Lifelines;
use super::message::{Controls, Message};
use super::roster::{Roster, Samplers};
use super::save::Saving;
use super::unmatched::HookSearch;
use crate::failure::say;

/// A thread that is stuck in the kernel cannot be let go until it comes out.
const PATIENCE_TO_DETACH: Duration = Duration::from_secs(2);

/// What to record.
pub struct Recipe {
    /// `None` to follow processes and inject nothing.
    pub hooks: Option<PayloadOptions>,
    pub no_hook: Vec<glob::Pattern>,
    /// Samples a second, if Python is to be sampled.
    pub python_frequency: Option<u32>,
    pub ring_bytes: usize,
    pub on_full: OnFull,
}

/// How a run's last recording ended.
pub struct Saved {
    /// `None` if there was none, or its file could not be written to its end.
    pub totals: Option<Totals>,
    /// The capture ended before the tree did, which has been let go.
    pub has_detached: bool,
    pub signal: Option<Signal>,
}

pub(super) struct Rig {
    recipe: Recipe,
    plan: Plan,
    clock: Clock,
    blueprint: Blueprint,
    arena: Arena,
    lifelines: Lifelines,
    pub payload: Option<Payload>,
    pub remote: Remote,
    inbox: Inbox,
    pub controls: Controls,
    messages: Receiver<Message>,
}

/// What is left for the tracer's thread.
pub(super) struct TracerParts {
    pub injector: Option<Injector>,
    pub feed: Feed,
    pub inbox: Inbox,
}

/// What is left for the drain's.
pub(super) struct DrainParts {
    recipe: Recipe,
    plan: Plan,
    clock: Clock,
    blueprint: Blueprint,
    arena: Arena,
    remote: Remote,
    controls: Controls,
    messages: Receiver<Message>,
}

impl Rig {
    /// Call it on the tracer's thread, before starting any other.
    pub fn new(clock: Clock, recipe: Recipe, plan: Plan) -> Result<Self> {
        let ((remote, inbox), (sender, messages)) = (Remote::new()?, mpsc::channel());
        let policy = Policy {
            triggers: plan.schedule().and_then(|schedule| schedule.triggers),
            is_selective: recipe.hooks.as_ref().is_some_and(PayloadOptions::is_selective),
        };
        let settings = arena::settings(recipe.ring_bytes, recipe.on_full, &clock);
        let blueprint = Blueprint { settings, policy, is_shut: Arc::new(AtomicBool::new(plan.starts_shut())) };
        let arena = Arena::create(&blueprint).context("cannot create shared memory")?;
        let mut lifelines = Lifelines::new();
        lifelines.add(&arena);
        let payload = recipe.hooks.clone().map(|hooks| Payload::new(arena.file(), hooks)).and_then(|payload| {
            payload
                .inspect_err(|error| say(format_args!("recording processes only: cannot set up the hooks: {error}")))
                .ok()
        });
        let controls = Controls(sender);
        Ok(Self { recipe, plan, clock, blueprint, arena, lifelines, payload, remote, inbox, controls, messages })
    }

    pub fn split(self) -> (TracerParts, DrainParts) {
        let Self { recipe, plan, clock, blueprint, arena, lifelines, payload, remote, inbox, controls, messages } =
            self;
        let injector = payload.map(|payload| Injector::new(payload, recipe.no_hook.clone()));
        let feed = Feed { clock, blueprint: blueprint.clone(), lifelines, drain: controls.0.clone(), root: None };
        (
            TracerParts { injector, feed, inbox },
            DrainParts { recipe, plan, clock, blueprint, arena, remote, controls, messages },
        )
    }
}

impl DrainParts {
    /// `prepare` and `report` run on the drain's thread, first and last.
    pub fn start(
        self,
        destination: Option<Destination>,
        prepare: impl FnOnce(&mut Roster) + Send + 'static,
        report: impl FnOnce(Saved) + Send + 'static,
    ) -> Result<Saving> {
        let Self { recipe, plan, clock, blueprint, arena, remote, controls, messages } = self;
        let (mut journal, path) = (
            Journal::new(recipe.hooks.as_ref().and_then(describe::nvtx_filter)),
            destination.as_ref().map(|it| it.file.path().to_owned()),
        );
        destination.map(|destination| journal.open(destination)).transpose()?;
        let (stall, (done, is_done)) = (journal.stall(), mpsc::channel());
        // They start before a traced command runs. Later they would compete with it for pids and process limits.
        let samplers = Samplers::start(clock, recipe.python_frequency);
        let thread = super::spawn("drain", move || {
            let (patterns, trigger) = recipe.hooks.map(|hooks| (hooks.patterns, hooks.trigger)).unwrap_or_default();
            let search = HookSearch::new(patterns);
            let mut roster = Roster::new(clock, arena, journal, samplers, remote.clone(), search, blueprint.is_shut);
            roster.set_sampling(matches!(plan, Plan::AtOnce));
            prepare(&mut roster);
            let mut drain = Drain::new(clock, roster, Capture::new(plan), blueprint.settings);
            let ending = drain.run(&messages);
            let saved = conclude(drain, ending, trigger.as_ref(), &remote, clock);
            // Those who still wait for an answer take its absence to mean that the file is whole.
            drop(messages);
            report(saved);
            let _ = done.send(());
        })?;
        Ok(Saving { drain: thread.thread().clone(), controls, is_done, stall, path })
    }
}

/// Finishes the file, and lets go of the tree if that has outlasted the capture.
fn conclude(
    mut drain: Drain,
    Ending { signal, asker }: Ending,
    trigger: Option<&Trigger>,
    remote: &Remote,
    clock: Clock,
) -> Saved {
    let roster = &mut drain.roster;
    let (has_detached, untraced) = (!drain.tree_has_ended && !roster.journal.tree().is_empty(), roster.untraced_pids());
    roster.finish();
    if let Some(awaited) = drain.capture.never_started(trigger, &roster.names_seen, clock.now()) {
        roster.journal.report_of_whole_tree(Change::NeverStarted(awaited));
    }
    let released = (!drain.tree_has_ended).then(|| {
        untraced.into_iter().for_each(|pid| _ = signal.map(|signal| kill(pid, signal)));
        remote.release_all(signal)
    });
    let written = roster.journal.close().transpose();
    released.inspect(|released| _ = released.recv_timeout(PATIENCE_TO_DETACH));
    asker.inspect(|asker| _ = asker.send(written.as_ref().map(|_| 0).map_err(ToString::to_string)));
    Saved { totals: written.ok().flatten(), has_detached, signal }
}
