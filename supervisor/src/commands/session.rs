//! `start`, `stop` and `shutdown`.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use forkline_formats::text::{self, counted};

use crate::cli::{Shutdown, Start, Stop, Summary};
use crate::failure::say;
use crate::record::Claim;
use crate::session::{self, DEFAULT_NAME, Folder, Launch, Reply, Request, Take, ask_all};

/// As the user would type it.
pub(super) fn command(verb: &str, session: &str) -> String {
    let option = ["--session", session].into_iter().filter(|_| session != DEFAULT_NAME);
    text::command_line(["forkline", verb].into_iter().chain(option))
}

/// For someone who may have skipped a step, or misspelt a name.
fn how_to_begin(name: &str) -> String {
    let others: Vec<_> = session::names().unwrap_or_default().into_iter().filter(|other| other != name).collect();
    let others =
        if others.is_empty() { String::new() } else { format!(" Your other sessions: {}.", others.join(", ")) };
    format!(
        "Run the job with `{} CMD`, or for processes that are running already, use `forkline attach PID`.{others}",
        command("launch", name)
    )
}

/// Says what went wrong with each launch that failed. Returns how many did, and how many processes the rest have.
fn take_stock(launches: &[Launch]) -> (usize, u64) {
    launches.iter().fold((0, 0), |(failures, total), Launch { pid, reply }| match reply {
        Reply::Done { processes, .. } => (failures, total + *processes as u64),
        Reply::Failed(why) => {
            say(format_args!("the launch with pid {pid}: {why}"));
            (failures + 1, total)
        }
    })
}

fn shown(path: &Path) -> &Path {
    std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok()).unwrap_or(path)
}

pub fn start(Start { session, output }: &Start) -> Result<ExitCode> {
    let (name, folder) = (&session.name, Folder::lock(&session.name)?);
    if let Some(take) = Take::current(&folder) {
        bail!(
            "session '{name}' is recording already, in {}; finish that with `{}`",
            take.path().display(),
            command("stop", name)
        );
    }
    let claim = Claim::new(output.name.as_deref(), output.force_overwrite, nix::unistd::getpid())?;
    let has_launches = !ask_all(&folder, &Request::Describe).is_empty();
    let mut take = Take::begin(&folder, claim)?;
    let launches = match has_launches {
        true => take.commit(&folder).map(|()| ask_all(&folder, &Request::Start(take.clone()))),
        false => Ok(Vec::new()),
    };
    let (launches, path) = (launches.inspect_err(|_| take.discard(&folder))?, take.path());
    let (failures, processes) = take_stock(&launches);
    if launches.is_empty() {
        let advice = how_to_begin(name);
        say(format_args!("nothing has been launched in session '{name}', so nothing is being recorded yet. {advice}"));
        say(format_args!("what you launch from now on goes in {}", shown(&path).display()));
    } else if failures == launches.len() {
        take.discard(&folder);
        bail!("no launch in session '{name}' could start recording");
    } else {
        let (processes, path) = (counted(processes, "process"), shown(&path).display());
        say(format_args!("recording {processes} in {path} until `{}`", command("stop", name)));
    }
    Ok(ExitCode::SUCCESS)
}

pub fn stop(Stop { session, summary }: &Stop) -> Result<ExitCode> {
    let (name, folder) = (&session.name, Folder::lock(&session.name)?);
    let Some(take) = Take::current(&folder) else {
        let advice = if ask_all(&folder, &Request::Describe).is_empty() { how_to_begin(name) } else { String::new() };
        bail!("session '{name}' is not recording; `{}` begins that. {advice}", command("start", name));
    };
    let is_written = finish(&folder, &take, &ask_all(&folder, &Request::Stop), summary)?;
    ensure!(is_written, "nothing was launched in session '{name}', so there is no recording. {}", how_to_begin(name));
    Ok(ExitCode::SUCCESS)
}

pub fn shutdown(Shutdown { session, kill }: &Shutdown) -> Result<ExitCode> {
    let (name, folder) = (&session.name, Folder::lock(&session.name)?);
    let (take, was_there) = (Take::current(&folder), ask_all(&folder, &Request::Describe).len());
    ensure!(
        take.is_some() || was_there > 0,
        "there is no session '{name}'; `forkline sessions list` shows those that there are"
    );
    let launches = ask_all(&folder, &Request::Shutdown { signal: kill.signal().map(|signal| signal as i32) });
    match take {
        Some(take) => drop(finish(&folder, &take, &launches, &Summary { stats: false })?),
        None => ensure!(take_stock(&launches).0 == 0, "session '{name}' is not wholly shut down"),
    }
    let fate = match kill.signal() {
        _ if was_there == 0 => String::new(),
        Some(signal) => format!("; its processes were sent {signal}"),
        None => "; its processes run on, untraced".to_owned(),
    };
    say(format_args!("session '{name}' is shut down{fate}"));
    Ok(ExitCode::SUCCESS)
}

/// `launches` have been asked to stop. Returns whether there was anything to write.
fn finish(folder: &Folder, take: &Take, launches: &[Launch], summary: &Summary) -> Result<bool> {
    // One that has not answered may write more, and then the file must not claim to be whole.
    if take_stock(launches).0 > 0 {
        let state = if take.is_empty() { "has nothing in it yet, and is" } else { "is good so far, but" };
        bail!("{} {state} not finished; try again", shown(&take.path()).display());
    }
    if take.is_empty() {
        take.discard(folder);
        return Ok(false);
    }
    let path = take.finish(folder)?;
    summary.print(shown(&path), None);
    Ok(true)
}
