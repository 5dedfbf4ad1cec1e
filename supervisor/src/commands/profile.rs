use std::process::ExitCode;

use anyhow::Result;
use forkline_formats::Session;
use forkline_formats::capture::Scope;

use super::summary;
use crate::cli::{self, Profile, RangeEnd, Wait, When};
use crate::failure::say;
use crate::record::{Claim, Destination, Job, Plan, Schedule};

pub fn run(Profile { output, keep, summary, job, when, what }: Profile) -> Result<ExitCode> {
    let trigger = when.trigger().unwrap_or_else(|message| cli::refuse(message));
    let plan = plan(&when, trigger.is_some());
    let mut recipe = what.recipe(trigger, &job.inert.0)?;
    recipe
        .hooks
        .iter_mut()
        .for_each(|hooks| hooks.trigger_never_ends = when.capture_range_end == Some(RangeEnd::Ignore));

    let forked = Job::fork(job.command)?;
    let claim = Claim::new(output.name.as_deref(), output.force_overwrite, forked.pid())?.fit_for(keep)?;
    let started = forked.start(recipe, plan)?;
    let file = claim.commit()?;
    let scope = if plan.schedule().is_some() { Scope::Windows } else { Scope::Whole };
    let session = Session { keep_ns: keep, ..started.session(scope) };
    let destination = Destination { file, session, share: None };
    let status = started.follow(Some(destination), job.wait == Wait::All, move |saved| {
        summary.print_saved(&saved, keep.is_some());
        summary::tell_of_detaching("the capture is over", &saved);
    });
    status.map(summary::exit_code)
}

fn plan(when: &When, has_trigger: bool) -> Plan {
    let windows = match when.capture_range_end {
        Some(RangeEnd::Stop(windows)) => windows,
        None | Some(RangeEnd::Ignore) => 1,
    };
    let (duration, signal) = (when.duration.filter(|&duration| duration > 0), when.kill.signal());
    if when.capture_range_end.is_some() && !has_trigger {
        say("--capture-range-end has no effect without --capture-range");
    }
    if signal.is_some() && duration.is_none() && !has_trigger {
        say("--kill has no effect without --duration or --capture-range");
    }
    if when.delay == 0 && duration.is_none() && !has_trigger {
        return Plan::AtOnce;
    }
    Plan::Windows(Schedule { delay: when.delay, duration, triggers: has_trigger.then_some(windows), signal })
}
