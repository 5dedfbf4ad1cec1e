//! A command that forkline starts, acts for, and follows to its end.

use std::ffi::OsString;
use std::process::ExitStatus;

use anyhow::{Context, Result};
use forkline_formats::Session;
use forkline_formats::model::Scope;
use forkline_tracer::{PendingRoot, Pid, Root, Tracer};

use super::observer::RootWatch;
use super::setup::{self, RecordOptions, Setup};
use crate::failure::{CannotRun, say};
use crate::logging::OrLog;
use crate::recorder::capture::Plan;
use crate::recorder::message::Controls;
use crate::recorder::thread::{Outcome, RootProcess};
use crate::recorder::writer::Destination;
use crate::signals::{self, Relay, RelayEvent};
use crate::sys::clock::Clock;
use crate::sys::inherited;

/// A child that has been forked, and has yet to run its command.
pub struct ForkedJob {
    clock: Clock,
    child: PendingRoot,
    command: Vec<OsString>,
}

/// A child whose exec has succeeded. If it is traced, it is stopped there.
pub struct StartedJob {
    root: Root,
    command: Vec<OsString>,
    setup: Setup,
    relay: Relay,
}

impl ForkedJob {
    /// The fork comes before all else, so that the child inherits none of it. This process must have only one thread.
    pub fn new(command: Vec<OsString>, variables: &[(String, String)]) -> Result<Self> {
        let (clock, mask) = (Clock::start(), signals::block_signals()?);
        let prepare = || {
            for (name, value) in variables {
                // SAFETY: this runs in the child, which has only one thread.
                unsafe { std::env::set_var(name, value) };
            }
            inherited::restore(&mask);
        };
        // SAFETY: no thread has been started.
        let child = unsafe { PendingRoot::fork(&command, prepare) }.context("cannot fork")?;
        Ok(Self { clock, child, command })
    }

    pub fn pid(&self) -> Pid {
        self.child.pid()
    }

    /// It closes the descriptors that forkline inherited, so a name such as /dev/stdout must be opened first.
    pub fn start(self, options: RecordOptions, plan: Plan) -> Result<StartedJob> {
        let Self { clock, child, command } = self;
        inherited::discard()?;
        let setup = Setup::new(clock, options, plan)?;
        let controls = setup.recorder.controls().clone();
        let relay = Relay::start(child.pid(), controls.tracer.clone(), move || controls.finish())?;
        let root = child
            .start(setup.payload.as_ref())
            .map_err(|error| CannotRun { program: command[0].clone().into(), error })?;
        relay.handle().send(RelayEvent::RootStarted);
        prepare_for_denial(&root);
        Ok(StartedJob { root, command, setup, relay })
    }
}

impl StartedJob {
    pub fn session(&self, scope: Scope) -> Session {
        let ptrace_denied = self.root.denial.as_ref().map(ToString::to_string);
        Session { scope, ptrace_denied, ..self.setup.session.clone() }
    }

    pub fn controls(&self) -> Controls {
        self.setup.recorder.controls().clone()
    }

    /// `report` is called when the file is finished, which may be long before the job is. Returns the job's status,
    /// or `None` if it was left running.
    pub fn follow(
        self,
        destination: Option<Destination>,
        waits_for_all: bool,
        report: impl FnOnce(Outcome) + Send + 'static,
    ) -> Result<Option<ExitStatus>> {
        let Self { root, command, setup: Setup { recorder, payload, no_hook, mut observer, requests, .. }, relay } =
            self;
        let process = RootProcess { pid: root.pid, untraced_command: root.denial.is_some().then_some(command) };
        let recorder = recorder.start(destination, Some(process), report)?;
        observer.root = Some(RootWatch { pid: root.pid, relay: relay.handle(), ends_recording: !waits_for_all });
        let tracer = Tracer::new(&root, setup::injector(payload, no_hook), observer, requests);
        setup::run(tracer, recorder, relay, Relay::requests_to_end)
    }
}

/// If ptrace was denied, says what that costs, and adopts the tree's orphans.
fn prepare_for_denial(root: &Root) {
    if let Some(denial) = &root.denial {
        say(format_args!("cannot trace: {denial}"));
        say("recording through inherited variables: that misses children that clear theirs, \
             and brief ones with no events");
        for variable in &root.displaced {
            say(format_args!("{variable} named another tool. It can name only one, and forkline has taken its place"));
        }
        // Without a tracer, orphans can be waited for only as our children.
        nix::sys::prctl::set_child_subreaper(true).or_log("become a subreaper");
    }
}
