//! The drain's thread: what it does before the first round, and after the last.

use std::ffi::OsString;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::Result;
use forkline_formats::Change;
use forkline_tracer::{Pid, TracerHandle, Trigger};
use nix::sys::signal::{Signal, kill};

use super::Recorder;
use super::arenas::{Announcements, Arena, ArenaConfig, Arenas};
use super::capture::{Capture, Ending, Plan};
use super::drain::Drain;
use super::message::{Controls, Message};
use super::processes::{ProcessTable, traced, untraced};
use super::rings::RingReader;
use super::running::RunningRecorder;
use super::source_list::SourceList;
use super::timelines::Timelines;
use super::unmatched::Unmatched;
use super::writer::{Destination, Totals, Writer};
use crate::logging::OrLog;
use crate::sources::waits::LinkTable;
use crate::sources::{self, SourceOptions};
use crate::sys::clock::Clock;
use crate::sys::thread::spawn;

/// A thread that is stuck in the kernel cannot be detached from until it comes out.
const DETACH_TIMEOUT: Duration = Duration::from_secs(2);

pub struct RecorderConfig {
    pub clock: Clock,
    pub plan: Plan,
    pub arenas: ArenaConfig,
    pub sources: SourceOptions,
    pub hook_patterns: Vec<String>,
    pub python_patterns: Vec<String>,
    pub trigger: Option<Trigger>,
}

/// The command that forkline has started.
pub struct RootProcess {
    pub pid: Pid,
    /// Its command line, if ptrace was denied and no tracer will report that.
    pub untraced_command: Option<Vec<OsString>>,
}

/// How a run's last recording ended.
pub struct Outcome {
    /// `None` if there was no recording, or its file could not be written to its end.
    pub totals: Option<Totals>,
    /// The capture ended before the tree did, so the tracer has detached.
    pub has_detached: bool,
    /// What the tree was sent before that.
    pub signal: Option<Signal>,
}

/// A recorder that takes messages already, and will read them once it is started.
pub struct IdleRecorder {
    config: RecorderConfig,
    arena: Arena,
    controls: Controls,
    messages: Receiver<Message>,
}

impl IdleRecorder {
    pub fn new(config: RecorderConfig, arena: Arena, tracer: TracerHandle) -> Self {
        let (drain, messages) = mpsc::channel();
        let links =
            LinkTable::map(arena.file(), &config.arenas.settings).or_log("map the link table").unwrap_or_default();
        Self { config, arena, controls: Controls { drain, thread: Default::default(), tracer, links }, messages }
    }

    pub fn controls(&self) -> &Controls {
        &self.controls
    }

    /// `report` runs on the drain's thread when the file is finished.
    pub fn start(
        self,
        destination: Option<Destination>,
        root: Option<RootProcess>,
        report: impl FnOnce(Outcome) + Send + 'static,
    ) -> Result<RunningRecorder> {
        let Self { config, arena, controls, messages } = self;
        let path = destination.as_ref().map(|destination| destination.file.path().to_owned());
        let mut writer = Writer::default();
        if let Some(destination) = destination {
            writer.open(destination, std::iter::empty())?;
        }
        // Their threads start before a traced command runs. Later they would compete with it for pids and process
        // limits.
        let sources = sources::start_all(config.clock, &config.sources, &controls.tracer, &controls.links);
        let sources = SourceList::new(sources, writer.shift());
        let write_timer = writer.write_timer();
        let tracer = controls.tracer.clone();
        let (done, is_done) = mpsc::channel();
        let thread = spawn("drain", move || {
            let mut recorder = Recorder {
                clock: config.clock,
                processes: ProcessTable::default(),
                arenas: Arenas::new(arena, &config.arenas),
                announcements: Announcements::new(tracer.clone()),
                rings: RingReader::new(config.clock),
                sources,
                timelines: Timelines::new(writer.shift()),
                writer,
                unmatched: Unmatched::new(config.hook_patterns, config.python_patterns),
                previous_round: 0,
            };
            recorder.set_sampling(matches!(config.plan, Plan::AtOnce));
            if let Some(root) = root {
                add_root(&mut recorder, root);
            }
            let mut drain = Drain::new(recorder, Capture::new(config.plan), config.arenas.settings);
            let ending = drain.run(&messages);
            let outcome = conclude(drain, ending, config.trigger.as_ref(), &tracer);
            // Whoever still waits for a reply takes its absence to mean that the file is whole.
            drop(messages);
            report(outcome);
            // The main thread may have given up waiting.
            let _ = done.send(());
        })?;
        controls.thread.get_or_init(|| thread.thread().clone());
        Ok(RunningRecorder { drain: thread.thread().clone(), controls, is_done, write_timer, path })
    }
}

fn add_root(recorder: &mut Recorder, root: RootProcess) {
    let id = traced::add_root(&mut recorder.processes, root.pid);
    if let Some(command) = root.untraced_command {
        untraced::watch_root(&mut recorder.processes, id, &command);
    }
    recorder.publish_changes();
}

/// Finishes the file, and detaches from the tree if that has outlasted the capture.
fn conclude(
    mut drain: Drain,
    Ending { signal, reply }: Ending,
    trigger: Option<&Trigger>,
    tracer: &TracerHandle,
) -> Outcome {
    let (has_tree_ended, recorder) = (drain.has_tree_ended(), &mut drain.recorder);
    let has_detached = !has_tree_ended && !recorder.processes.tree().is_empty();
    let untraced: Vec<_> = untraced::pids(&recorder.processes).collect();
    recorder.finish();
    if let Some(awaited) = drain.capture.never_started(trigger, &recorder.unmatched.ranges, recorder.clock.now()) {
        recorder.writer.note_of_whole_tree(Change::NeverStarted(awaited));
    }
    let detached = if has_tree_ended { None } else { Some(signal_and_detach(signal, &untraced, tracer)) };
    let written = recorder.writer.close();
    if detached.is_some_and(|detached| detached.recv_timeout(DETACH_TIMEOUT) == Err(RecvTimeoutError::Timeout)) {
        log::debug!("the tracer has not detached from every thread after {DETACH_TIMEOUT:?}");
    }
    if let Some(reply) = reply {
        reply.send(written.as_ref().map(|_| 0).map_err(ToString::to_string));
    }
    Outcome { totals: written.ok().flatten(), has_detached, signal }
}

/// The channel closes when no process is traced.
fn signal_and_detach(signal: Option<Signal>, untraced: &[Pid], tracer: &TracerHandle) -> Receiver<()> {
    if let Some(signal) = signal {
        for &pid in untraced {
            kill(pid, signal).or_log(format_args!("send {signal} to process {pid}"));
        }
    }
    tracer.release_all(signal)
}
