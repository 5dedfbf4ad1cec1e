use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use anyhow::Result;
use forkline_formats::capture::Scope;
use forkline_formats::{privacy, text};

use super::session::command;
use super::summary;
use crate::cli::{Launch, Wait};
use crate::failure::say;
use crate::record::{Job, Plan};
use crate::session::{Folder, Socket, Take};

const MAX_COMMAND_CHARS: usize = 1024;

pub fn run(Launch { session, job, what }: Launch) -> Result<ExitCode> {
    let (name, recipe) = (session.name, what.recipe(None, &job.inert.0)?);
    let words = privacy::mask_arguments(job.command.join("\0".as_ref()).as_bytes());
    let command_line =
        text::shorten(&text::command_line(words.iter().map(String::as_str)), MAX_COMMAND_CHARS).into_owned();

    // Under the lock, a `start` either has left its note or will find our socket.
    let folder = Folder::lock(&name)?;
    let forked = Job::fork(job.command)?;
    let (socket, take) = (Socket::bind(&folder)?, Take::current(&folder));
    let started = forked.start(recipe, if take.is_some() { Plan::AtOnce } else { Plan::OnRequest })?;
    let own = started.session(Scope::Session);
    let joined = take.map(|mut take| take.commit(&folder).and_then(|()| take.destination(&own)));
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
    socket.serve(started.controls(), own, command_line)?;
    drop(folder);

    let status = started.follow(joined.and_then(Result::ok), job.wait == Wait::All, move |saved| {
        drop(socket);
        summary::tell_of_detaching("the session is shut down", &saved);
        if saved.totals.is_some() && !saved.has_detached {
            say(format_args!("the job has ended; `{}` finishes its recording", command("stop", &name)));
        }
    });
    status.map(summary::exit_code)
}
