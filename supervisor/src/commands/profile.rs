use std::process::ExitCode;

use anyhow::Result;
use forkline_formats::Session;
use forkline_formats::model::Scope;

use super::remote::{self, Reporter};
use super::summary;
use crate::cli::{self, CaptureArgs, Profile, RangeEnd, Wait};
use crate::failure::say;
use crate::logging::OrLog;
use crate::recorder::capture::{Plan, Schedule};
use crate::recorder::writer::Destination;
use crate::remote::Stdin;
use crate::session::ProfileSession;
use crate::target::launch::ForkedJob;

pub fn run(Profile { output, keep, summary, job, remote, capture, record }: Profile) -> Result<ExitCode> {
    let trigger = capture.trigger().unwrap_or_else(|message| cli::refuse(message));
    if let Some(host) = remote.host() {
        return remote::run(host, &remote, Stdin::Passed, Some(remote::download(output, keep, summary)));
    }
    let (place, reporter) = Reporter::new(output, keep, summary, &remote)?;
    let plan = plan(&capture, trigger.is_some());
    let mut options = record.options(trigger, &job.ignored.0)?;
    if let Some(hooks) = &mut options.hooks {
        hooks.trigger_never_ends = capture.range_end() == Some(RangeEnd::Ignore);
    }

    let command_line = super::launch::shown_command(&job.command);
    let forked = ForkedJob::new(job.command, &job.env_var.concat())?;
    let reservation = place.reserve(forked.pid(), keep)?;
    let started = forked.start(options, plan)?;
    let file = reservation.commit()?;
    let scope = if plan.schedule().is_some() { Scope::Windows } else { Scope::Whole };
    let session = Session { keep_ns: keep, ..started.session(scope) };
    let own_session =
        ProfileSession::open(started.controls(), file.path(), command_line).or_log("list the job as a session");
    let destination = Destination { file, session, mapping: None };
    let status = started.follow(Some(destination), job.wait == Wait::All, move |outcome| {
        drop(own_session);
        reporter.report(&outcome);
        summary::report_detach("the capture is over", &outcome);
    });
    status.map(summary::exit_code)
}

fn plan(capture: &CaptureArgs, has_trigger: bool) -> Plan {
    let windows = match capture.range_end() {
        Some(RangeEnd::Stop(windows) | RangeEnd::Shutdown(windows)) => windows,
        None | Some(RangeEnd::Ignore) => 1,
    };
    let (duration, signal) = (capture.duration.filter(|&duration| duration > 0), capture.signal());
    if capture.range_end().is_some() && !has_trigger {
        say("--capture-range-end has no effect without --capture-range");
    }
    if signal.is_some() && duration.is_none() && !has_trigger {
        say("--kill has no effect without --duration or --capture-range");
    }
    if capture.delay == 0 && duration.is_none() && !has_trigger {
        return Plan::AtOnce;
    }
    Plan::Windows(Schedule { delay: capture.delay, duration, triggers: has_trigger.then_some(windows), signal })
}
