use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use anyhow::Result;
use forkline_formats::model::{Scope, privacy, text};

use super::session::command;
use super::summary;
use crate::cli::{Launch, Wait};
use crate::failure::say;
use crate::recorder::capture::Plan;
use crate::session::{Folder, Role, SessionRecording, Socket};
use crate::target::launch::ForkedJob;

const MAX_COMMAND_CHARS: usize = 1024;

/// As `sessions list` shows it, with no secrets.
pub(super) fn shown_command(command: &[OsString]) -> String {
    let words = privacy::mask_arguments(command.join("\0".as_ref()).as_bytes());
    text::shorten(&text::command_line(words.iter().map(String::as_str)), MAX_COMMAND_CHARS).into_owned()
}

pub fn run(Launch { session, job, record }: Launch) -> Result<ExitCode> {
    let (name, options) = (session.name, record.options(None, &job.ignored.0)?);
    let command_line = shown_command(&job.command);

    // Under the lock, a `start` either has left its note or will find our socket.
    let folder = Folder::lock(&name)?;
    let forked = ForkedJob::new(job.command, &job.env_var.concat())?;
    let (socket, recording) = (Socket::bind(&folder)?, SessionRecording::current(&folder));
    let started = forked.start(options, if recording.is_some() { Plan::AtOnce } else { Plan::OnRequest })?;
    let own = started.session(Scope::Session);
    let joined = recording.map(|mut recording| recording.commit(&folder).and_then(|()| recording.destination(&own)));
    match &joined {
        None => {
            say(format_args!("launched in session '{name}'; nothing is recorded until `{}`", command("start", &name)))
        }
        Some(Ok(it)) => {
            say(format_args!("recording in {} until `{}`", it.file.path().display(), command("stop", &name)))
        }
        Some(Err(error)) => {
            say(format_args!("not recording: {error:#}; run `{}`, and start again", command("stop", &name)))
        }
    }
    socket.serve(started.controls(), Role::Launch(Box::new(own)), command_line)?;
    drop(folder);

    let status = started.follow(joined.and_then(Result::ok), job.wait == Wait::All, move |outcome| {
        drop(socket);
        summary::report_detach("the session is shut down", &outcome);
        if outcome.totals.is_some() && !outcome.has_detached {
            say(format_args!("the job has ended; `{}` finishes its recording", command("stop", &name)));
        }
    });
    status.map(summary::exit_code)
}
