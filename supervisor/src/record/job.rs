//! A command that forkline starts, stands in for, and follows to its end.

use std::ffi::OsString;
use std::process::ExitStatus;

use anyhow::{Context, Result};
use forkline_formats::Session;
use forkline_formats::capture::Scope;
use forkline_tracer::launch::{Held, Root};
use forkline_tracer::{Pid, Tracer};

use super::capture::Plan;
use super::clock::Clock;
use super::describe;
use super::feed::RootWatch;
use super::journal::Destination;
use super::message::Controls;
use super::relay::{self, News, Relay};
use super::rig::{Recipe, Rig, Saved};
use super::roster::Roster;
use crate::failure::{CannotRun, say};
use crate::inherited;

/// It has been forked, and has yet to run its command.
pub struct Job {
    clock: Clock,
    held: Held,
    command: Vec<OsString>,
}

/// Its exec has succeeded. If it is traced, it stands still there.
pub struct Started {
    clock: Clock,
    root: Root,
    command: Vec<OsString>,
    rig: Rig,
    relay: Relay,
}

impl Job {
    /// The fork comes before all else, so that the child inherits none of it. This process must have only one thread.
    pub fn fork(command: Vec<OsString>) -> Result<Self> {
        let (clock, mask) = (Clock::start(), relay::block_signals()?);
        // SAFETY: no thread has been started.
        let held = unsafe { Held::fork(&command, || inherited::restore(&mask)) }.context("cannot fork")?;
        Ok(Self { clock, held, command })
    }

    pub fn pid(&self) -> Pid {
        self.held.pid()
    }

    /// It lets go of the descriptors that forkline inherited, so a name such as /dev/stdout must be opened first.
    pub fn start(self, recipe: Recipe, plan: Plan) -> Result<Started> {
        let Self { clock, held, command } = self;
        inherited::hand_over()?;
        let rig = Rig::new(clock, recipe, plan)?;
        let relay = Relay::start(held.pid(), rig.remote.clone(), rig.controls.0.clone())?;
        let root = held
            .start(rig.payload.as_ref())
            .map_err(|error| CannotRun { program: command[0].clone().into(), error })?;
        relay.messenger().tell(News::RootStarted);
        announce_conditions(&root);
        Ok(Started { clock, root, command, rig, relay })
    }
}

impl Started {
    pub fn session(&self, scope: Scope) -> Session {
        Session {
            ptrace_denied: self.root.denial.as_ref().map(ToString::to_string),
            ..describe::session(&self.clock, scope)
        }
    }

    pub fn controls(&self) -> Controls {
        self.rig.controls.clone()
    }

    /// `report` is called when the file is finished, which may be long before the job is. Returns the job's status,
    /// or `None` if it was left running.
    pub fn follow(
        self,
        destination: Option<Destination>,
        waits_for_all: bool,
        report: impl FnOnce(Saved) + Send + 'static,
    ) -> Result<Option<ExitStatus>> {
        let Self { root, command, rig, relay, .. } = self;
        let finish_with_root = (!waits_for_all).then(|| rig.remote.clone());
        let (mut parts, drain) = rig.split();
        let (pid, is_traced) = (root.pid, root.denial.is_none());
        let add_root = move |roster: &mut Roster| {
            roster.add_root(pid);
            if !is_traced {
                roster.watch_root(&command);
            }
        };
        let saving = drain.start(destination, add_root, report)?;
        parts.feed.root = Some(RootWatch { pid, relay: relay.messenger(), finish_with_root });
        let mut tracer = Tracer::new(&root, parts.injector, parts.feed, parts.inbox);
        let status = tracer.run();
        let saved = saving.wait(|| relay.requests_to_end(), || tracer.keep_moving());
        drop(relay);
        tracer.finish();
        saved.map(|()| status)
    }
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
