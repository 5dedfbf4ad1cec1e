//! Makes a recording.
//!
//! ```text
//! main thread     tracer ──messages──┐
//! drain thread    rings ───────────▶ roster ─▶ journal ──bounded queue──▶ writer thread ─▶ file
//! relay thread    signals ─▶ the root, the tracer, the drain
//! ```
//!
//! The tracer never waits for the drain, and the drain waits for the disk only when the queue is full.

mod arena;
mod clock;
mod describe;
mod drain;
mod feed;
mod inherited;
mod journal;
mod output;
mod python;
mod relay;
mod ring;
mod roster;
mod sampler;
mod save;
mod timeline;
mod unmatched;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitStatus;

use anyhow::{Context, Result};
use forkline_shm_ring::arena::OnFull;
use forkline_tracer::launch::{Held, Root};
use forkline_tracer::{Injector, Payload, PayloadOptions, Remote, Tracer};

pub use self::arena::ARENA_NAME;
use self::arena::Arena;
use self::clock::Clock;
use self::drain::Drain;
use self::feed::{Feed, Message};
pub use self::inherited::is_ignored;
use self::journal::Journal;
pub use self::journal::Totals;
use self::output::Claim;
pub use self::output::EXTENSION;
pub use self::python::reader::serve as serve_python_reader;
pub use self::relay::release_signal;
use self::relay::{News, Relay};
use self::unmatched::HookSearch;
use crate::failure::{CannotRun, say};

pub struct Options {
    pub command: Vec<OsString>,
    pub output: Option<OsString>,
    pub overwrite: bool,
    /// `None` to follow processes and inject nothing.
    pub hooks: Option<PayloadOptions>,
    pub no_hook: Vec<glob::Pattern>,
    /// Samples a second, if Python is to be sampled.
    pub python_frequency: Option<u32>,
    pub wait_for_all: bool,
    pub ring_bytes: usize,
    pub on_full: OnFull,
}

pub struct Outcome {
    pub path: PathBuf,
    /// `None` if the command was left running.
    pub status: Option<ExitStatus>,
    /// `None` if the file could not be written to its end.
    pub totals: Option<Totals>,
}

/// This process must have only one thread.
pub fn run(options: &Options) -> Result<Outcome> {
    let clock = Clock::start();
    let mask = relay::block_signals()?;
    // The fork comes first, so that the child inherits nothing of what follows.
    // SAFETY: no thread has been started.
    let held = unsafe { Held::fork(&options.command, || inherited::restore(&mask)) }.context("cannot fork")?;
    // The name may stand for a descriptor that we are about to let go of, as /dev/stdout does.
    let claim = Claim::new(options.output.as_deref(), options.overwrite, held.pid())?;
    inherited::let_go()?;
    let (remote, inbox) = Remote::new()?;
    let (sender, messages) = std::sync::mpsc::channel();
    let relay = Relay::start(held.pid(), remote.clone(), sender.clone())?;
    let settings = arena::settings(options.ring_bytes, options.on_full, &clock);
    let arena = Arena::create(settings).context("cannot create shared memory")?;
    let payload = options.hooks.clone().map(|hooks| Payload::new(arena.file(), hooks)).and_then(|payload| {
        payload
            .inspect_err(|error| say(format_args!("recording processes only: cannot set up the hooks: {error}")))
            .ok()
    });

    let root = held
        .start(payload.as_ref())
        .map_err(|error| CannotRun { program: options.command[0].clone().into(), error })?;
    relay.messenger().tell(News::RootStarted);
    let (path, file) = claim.commit()?;
    announce_conditions(&root);

    let journal = Journal::start(file, path.clone(), describe::session(&clock, &root))?;
    let stall = journal.stall();
    let (drain_remote, root_pid) = (remote.clone(), root.pid);
    let untraced_command = root.denial.is_some().then(|| options.command.clone());
    let search = HookSearch::new(options.hooks.iter().flat_map(|hooks| hooks.patterns.clone()).collect());
    let python_frequency = options.python_frequency;
    let (saved, totals) = std::sync::mpsc::channel();
    let drain = spawn("drain", move || {
        let mut drain = Drain::new(clock, arena, journal, drain_remote, root_pid, untraced_command, search);
        if let Some(frequency) = python_frequency {
            drain.sample_python(frequency);
        }
        let _ = saved.send(drain.run(&messages));
    })?;
    let finish_with_root = (!options.wait_for_all).then_some(remote);
    let feed =
        Feed { clock, settings, root: root.pid, drain: sender.clone(), relay: relay.messenger(), finish_with_root };

    let mut tracer =
        Tracer::new(&root, payload.map(|payload| Injector::new(payload, options.no_hook.clone())), feed, inbox);
    let status = tracer.run();
    let _ = sender.send(Message::TracerDone);
    drain.thread().unpark();
    let totals = save::wait(&totals, &stall, &relay, &path, || tracer.keep_moving())?;
    Ok(Outcome { path, status, totals })
}

fn announce_conditions(root: &Root) {
    if let Some(denial) = &root.denial {
        say(format_args!("cannot trace: {denial}"));
        say(
            "recording through inherited variables: that misses children that clear theirs, and brief ones with no events",
        );
        for variable in &root.displaced {
            say(format_args!("{variable} named another tool. It can name only one, and forkline has taken its place"));
        }
        // Without a tracer, orphans can be waited for only as our children.
        let _ = nix::sys::prctl::set_child_subreaper(true);
    }
}

fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<std::thread::JoinHandle<T>> {
    let thread = std::thread::Builder::new().name(name.to_owned()).stack_size(512 * 1024);
    thread.spawn(work).with_context(|| format!("cannot start the {name} thread"))
}
