//! What every recording needs, whether its processes were launched or attached to: an arena, a payload and a recorder.

use std::os::unix::ffi::OsStrExt;
use std::process::ExitStatus;

use anyhow::{Context, Result};
use forkline_formats::Session;
use forkline_formats::model::{Scope, privacy, text};
use forkline_shm_ring::arena::OnFull;
use forkline_shm_ring::gate::Policy;
use forkline_tracer::{Domains, Injector, Payload, PayloadOptions, RequestReceiver, Tracer, TracerHandle};
use nix::unistd::{SysconfVar, sysconf};

use super::dump;
use super::observer::Forwarder;
use super::robust_list::RobustList;
use crate::failure::say;
use crate::recorder::arenas::{Arena, ArenaConfig};
use crate::recorder::capture::Plan;
use crate::recorder::running::RunningRecorder;
use crate::recorder::thread::{IdleRecorder, RecorderConfig};
use crate::sources::SourceOptions;
use crate::sys::clock::Clock;
use crate::sys::exit;

/// What to record.
pub struct RecordOptions {
    /// `None` to follow processes and inject nothing.
    pub hooks: Option<PayloadOptions>,
    /// How many of its patterns are from `--hook`, and so must match. The rest are for the libraries of `-t`.
    pub named_hooks: usize,
    pub no_hook: Vec<glob::Pattern>,
    pub sources: SourceOptions,
    /// Whether `--python-sampling` was given.
    pub asked_for_python: bool,
    pub ring_bytes: usize,
    pub on_full: OnFull,
}

pub(super) struct Setup {
    /// What the recording is to say of this run.
    pub session: Session,
    pub recorder: IdleRecorder,
    pub payload: Option<Payload>,
    pub no_hook: Vec<glob::Pattern>,
    pub observer: Forwarder,
    pub requests: RequestReceiver,
}

impl Setup {
    /// Call it on the tracer's thread, before starting any other.
    pub fn new(clock: Clock, options: RecordOptions, plan: Plan) -> Result<Self> {
        let RecordOptions { hooks, named_hooks, no_hook, sources, asked_for_python, ring_bytes, on_full } = options;
        let (tracer, requests) = TracerHandle::new()?;
        let policy = Policy {
            triggers: plan.schedule().and_then(|schedule| schedule.triggers),
            is_selective: hooks.as_ref().is_some_and(PayloadOptions::is_selective),
        };
        let arenas = ArenaConfig::new(ring_bytes, on_full, policy, plan.starts_shut(), &clock);
        let arena = Arena::create(&arenas).context("cannot create shared memory")?;
        let mut robust_list = RobustList::new();
        robust_list.add(&arena);
        let payload = hooks.clone().and_then(|hooks| set_up_payload(&arena, hooks));
        let nvtx_filter = hooks.as_ref().and_then(nvtx_filter);
        let has_gpu_counters = sources.gpu_metrics.is_some() || hooks.as_ref().is_some_and(|hooks| hooks.cuda_memory);
        let (mut hook_patterns, python_patterns, trigger) =
            hooks.map(|hooks| (hooks.patterns, hooks.python_patterns, hooks.trigger)).unwrap_or_default();
        hook_patterns.truncate(named_hooks);
        let python_functions = python_patterns.clone();
        let session = Session {
            nvtx_filter,
            asked_for_python,
            python_functions,
            has_gpu_counters,
            ..new_session(&clock, Scope::Whole)
        };
        let config =
            RecorderConfig { clock, plan, arenas: arenas.clone(), sources, hook_patterns, python_patterns, trigger };
        let recorder = IdleRecorder::new(config, arena, tracer);
        dump::server::start();
        let observer = Forwarder { clock, arenas, robust_list, controls: recorder.controls().clone(), root: None };
        Ok(Self { session, recorder, payload, no_hook, observer, requests })
    }
}

fn set_up_payload(arena: &Arena, hooks: PayloadOptions) -> Option<Payload> {
    let payload = Payload::new(arena.file(), hooks);
    payload.inspect_err(|error| say(format_args!("recording processes only: cannot set up the hooks: {error}"))).ok()
}

pub(super) fn injector(payload: Option<Payload>, no_hook: Vec<glob::Pattern>) -> Option<Injector> {
    payload.map(|payload| Injector::new(payload, no_hook))
}

/// Traces until the tree ends or the tracer is told to finish, waits for the file, and detaches from what is left.
/// `signals` lives until the file is finished, and `requests_to_end` asks it how many signals such as INT have come.
/// Returns the root's status, if there is a root and it has ended.
pub(super) fn run<S>(
    mut tracer: Tracer<Forwarder>,
    recorder: RunningRecorder,
    signals: S,
    requests_to_end: fn(&S) -> usize,
) -> Result<Option<ExitStatus>> {
    let status = tracer.run();
    let saved = recorder.wait(|| requests_to_end(&signals), || tracer.poll());
    drop(signals);
    if tracer.finish() {
        exit::note_tracees_left();
    }
    saved.map(|()| status)
}

/// Describes this host, and the time axis that `clock` begins.
pub fn new_session(clock: &Clock, scope: Scope) -> Session {
    Session {
        forkline_version: env!("CARGO_PKG_VERSION").to_owned(),
        hostname: text::from_bytes(nix::unistd::gethostname().unwrap_or_default().as_bytes()),
        boot_id: procfs::sys::kernel::random::boot_id().unwrap_or_default().trim().to_owned(),
        start_realtime_ns: clock.origin_realtime_ns,
        start_monotonic_ns: clock.origin_monotonic_ns(),
        clock: clock.source_name().to_owned(),
        cpus: std::thread::available_parallelism().ok().map(|count| count.get() as u32),
        host_cpus: sysconf(SysconfVar::_NPROCESSORS_ONLN).ok().flatten().map(|count| count as u32),
        scope,
        rank: privacy::RANK_VARIABLES.iter().find_map(|name| std::env::var(name).ok()),
        ..Session::default()
    }
}

/// The option that chose NVTX domains, if one did.
fn nvtx_filter(hooks: &PayloadOptions) -> Option<String> {
    let (option, names) = match &hooks.domains {
        Domains::Only(names) => ("include", names),
        Domains::AllBut(names) => ("exclude", names),
    };
    (!names.is_empty()).then(|| format!("--nvtx-domain-{option} {}", names.join(",")))
}
