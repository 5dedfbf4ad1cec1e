use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use forkline_formats::model::text::{self, counted};
use serde_json::json;

use crate::cli::Sessions;
use crate::failure::say;
use crate::session::{self, Folder, Launch, Reply, Request, SessionRecording, ask_all};

struct Entry {
    name: String,
    /// The file, if it is recording.
    output: Option<String>,
    launches: Vec<Launch>,
}

pub fn run(arguments: &Sessions) -> Result<ExitCode> {
    let mut entries = Vec::new();
    for name in session::names()? {
        let folder = Folder::lock(&name)?;
        let output = SessionRecording::current(&folder).map(|recording| recording.path().display().to_string());
        let launches = ask_all(&folder, &Request::Describe);
        let output = output.or_else(|| launches.iter().find_map(Launch::own_recording));
        if output.is_some() || !launches.is_empty() {
            entries.push(Entry { name, output, launches });
        }
    }
    let mut out = io::stdout().lock();
    if arguments.json {
        let all = json!({ "sessions": Vec::from_iter(entries.iter().map(as_json)) });
        writeln!(out, "{}", text::printable_json(&all.to_string()))?;
    } else if entries.is_empty() {
        say("you have no sessions; `forkline launch CMD` begins one");
    } else {
        entries.iter().flat_map(lines).try_for_each(|line| writeln!(out, "{}", text::printable(&line)))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn as_json(Entry { name, output, launches }: &Entry) -> serde_json::Value {
    let launch = |Launch { pid, reply }: &Launch| match reply {
        Reply::Done { processes, command, .. } => json!({ "pid": pid, "processes": processes, "command": command }),
        Reply::Failed(why) => json!({ "pid": pid, "error": why }),
    };
    json!({ "name": name, "recording": output, "launches": Vec::from_iter(launches.iter().map(launch)) })
}

fn lines(Entry { name, output, launches }: &Entry) -> impl Iterator<Item = String> {
    let state = output.as_ref().map_or("idle".to_owned(), |path| format!("recording in {path}"));
    let launch = |Launch { pid, reply }: &Launch| match reply {
        Reply::Done { processes, command, .. } => {
            format!("  pid {pid}, {}: {command}", counted(*processes as u64, "process"))
        }
        Reply::Failed(why) => format!("  pid {pid}: {why}"),
    };
    let nothing = launches.is_empty().then(|| "  no launch is running".to_owned());
    [format!("{name}: {state}")].into_iter().chain(launches.iter().map(launch)).chain(nothing)
}
