//! `start`, `stop` and `shutdown`.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use forkline_formats::model::text::{self, counted};

use crate::cli::{Shutdown, Start, Stop, Summary, say_ignored};
use crate::failure::say;
use crate::output::reservation::Reservation;
use crate::session::{self, DEFAULT_NAME, Folder, Launch, Reply, Request, SessionRecording, ask_all};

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
fn report_failures(launches: &[Launch]) -> (usize, u64) {
    let (mut failures, mut total) = (0, 0);
    for Launch { pid, reply } in launches {
        match reply {
            Reply::Done { processes, .. } => total += *processes as u64,
            Reply::Failed(why) => {
                say(format_args!("the launch with pid {pid}: {why}"));
                failures += 1;
            }
        }
    }
    (failures, total)
}

fn shown(path: &Path) -> &Path {
    std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok()).unwrap_or(path)
}

pub fn start(Start { session, output, ignored }: &Start) -> Result<ExitCode> {
    say_ignored(&ignored.0);
    let (name, folder) = (&session.name, Folder::lock(&session.name)?);
    if let Some(recording) = SessionRecording::current(&folder) {
        bail!(
            "session '{name}' is recording already, in {}; finish that with `{}`",
            recording.path().display(),
            command("stop", name)
        );
    }
    let reservation = Reservation::new(output.name.as_deref(), output.force_overwrite, nix::unistd::getpid())?;
    let has_launches = !ask_all(&folder, &Request::Describe).is_empty();
    let mut recording = SessionRecording::begin(&folder, reservation)?;
    let launches = match has_launches {
        true => recording.commit(&folder).map(|()| ask_all(&folder, &Request::Start(recording.clone()))),
        false => Ok(Vec::new()),
    };
    let launches = launches.inspect_err(|_| recording.discard(&folder))?;
    let path = recording.path();
    let (failures, processes) = report_failures(&launches);
    if launches.is_empty() {
        let advice = how_to_begin(name);
        say(format_args!("nothing has been launched in session '{name}', so nothing is being recorded yet. {advice}"));
        say(format_args!("what you launch from now on goes in {}", shown(&path).display()));
    } else if failures == launches.len() {
        recording.discard(&folder);
        bail!("no launch in session '{name}' could start recording");
    } else {
        let (processes, path) = (counted(processes, "process"), shown(&path).display());
        say(format_args!("recording {processes} in {path} until `{}`", command("stop", name)));
    }
    Ok(ExitCode::SUCCESS)
}

pub fn stop(Stop { session, summary }: &Stop) -> Result<ExitCode> {
    let (name, folder) = (&session.name, Folder::lock(&session.name)?);
    let Some(recording) = SessionRecording::current(&folder) else {
        let launches = ask_all(&folder, &Request::Describe);
        if let Some(path) = launches.iter().find_map(Launch::own_recording) {
            let failures = report_failures(&ask_all(&folder, &Request::Shutdown { signal: None })).0;
            ensure!(failures == 0, "{path} is good so far, but not finished; try again");
            summary.print(shown(path.as_ref()), None);
            return Ok(ExitCode::SUCCESS);
        }
        let advice = if launches.is_empty() { how_to_begin(name) } else { String::new() };
        bail!("session '{name}' is not recording; `{}` begins that. {advice}", command("start", name));
    };
    let is_written = finish(&folder, &recording, &ask_all(&folder, &Request::Stop), summary)?;
    ensure!(is_written, "nothing was launched in session '{name}', so there is no recording. {}", how_to_begin(name));
    Ok(ExitCode::SUCCESS)
}

pub fn shutdown(Shutdown { session, kill }: &Shutdown) -> Result<ExitCode> {
    let (name, folder) = (&session.name, Folder::lock(&session.name)?);
    let recording = SessionRecording::current(&folder);
    let has_launches = !ask_all(&folder, &Request::Describe).is_empty();
    ensure!(
        recording.is_some() || has_launches,
        "there is no session '{name}'; `forkline sessions list` shows those that there are"
    );
    let launches = ask_all(&folder, &Request::Shutdown { signal: kill.signal().map(|signal| signal as i32) });
    match recording {
        Some(recording) => drop(finish(&folder, &recording, &launches, &Summary::default())?),
        None => ensure!(report_failures(&launches).0 == 0, "session '{name}' is not wholly shut down"),
    }
    let fate = match kill.signal() {
        _ if !has_launches => String::new(),
        Some(signal) => format!("; its processes were sent {signal}"),
        None => "; its processes run on, untraced".to_owned(),
    };
    say(format_args!("session '{name}' is shut down{fate}"));
    Ok(ExitCode::SUCCESS)
}

/// `launches` have been asked to stop. Returns whether there was anything to write.
fn finish(folder: &Folder, recording: &SessionRecording, launches: &[Launch], summary: &Summary) -> Result<bool> {
    // A launch that has not answered may write more, and then the file must not be marked as finished.
    if report_failures(launches).0 > 0 {
        let state = if recording.is_empty() { "has nothing in it yet, and is" } else { "is good so far, but" };
        bail!("{} {state} not finished; try again", shown(&recording.path()).display());
    }
    if recording.is_empty() {
        recording.discard(folder);
        return Ok(false);
    }
    let path = recording.finish(folder)?;
    summary.print(shown(&path), None);
    Ok(true)
}
