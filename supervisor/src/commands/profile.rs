use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::ValueEnum;
use forkline_formats::findings::Code;
use forkline_formats::text::{self, counted};
use forkline_shm_ring::arena;

use crate::cli::{Family, OnFull, Profile, Wait};
use crate::failure::say;
use crate::record::{self, Options, Totals};

const MAX_FINDING_LINES: usize = 5;

pub fn run(arguments: Profile) -> Result<ExitCode> {
    warn_of_idle_families(&arguments.trace);
    let outcome = record::run(&Options {
        hooks: arguments.trace.is_empty() || arguments.trace.contains(&Family::Nvtx),
        no_hook: arguments.no_hook,
        output: arguments.output,
        overwrite: arguments.force_overwrite,
        wait_for_all: arguments.wait == Wait::All,
        ring_bytes: arguments.buffer_size,
        on_full: match arguments.on_full {
            OnFull::Wait => arena::OnFull::Wait,
            OnFull::Drop => arena::OnFull::Drop,
        },
        command: arguments.command,
    })?;
    if let Some(totals) = &outcome.totals {
        summarise(&outcome.path, totals);
    }
    // With no status, we gave up on the command at a second Ctrl-C.
    let status =
        outcome.status.map_or(Some(128 + libc::SIGINT), |it| it.code().or(it.signal().map(|signal| 128 + signal)));
    Ok(ExitCode::from(status.unwrap_or(0) as u8))
}

fn warn_of_idle_families(families: &[Family]) {
    let idle = families.iter().filter(|family| !matches!(family, Family::Nvtx | Family::None));
    let names: Vec<_> =
        idle.filter_map(ValueEnum::to_possible_value).map(|value| value.get_name().to_owned()).collect();
    if !names.is_empty() {
        say(format_args!("this version has no hooks for {}", names.join(", ")));
    }
}

fn summarise(path: &Path, totals: &Totals) {
    let (processes, events) = (counted(totals.processes, "process"), counted(totals.events, "event"));
    let lost = match totals.lost {
        _ if totals.findings.contains_key(&Code::RingCorrupt) => "some".to_owned(),
        0 => "none".to_owned(),
        lost => text::grouped(lost),
    };
    say(format_args!("recorded {processes} and {events}, {lost} lost, in {}", path.display()));
    for (code, sighting) in totals.findings.iter().take(MAX_FINDING_LINES) {
        let others = if sighting.processes > 1 {
            format!(" and {} more", text::grouped(sighting.processes - 1))
        } else {
            String::new()
        };
        say(format_args!("{}: pid {}{others}: {}", code.name(), sighting.pid, sighting.headline));
    }
    let next = if totals.findings.is_empty() { "tree" } else { "explain" };
    let name = path.to_string_lossy();
    let folder = if name.starts_with('-') { "./" } else { "" };
    if path.is_file() {
        say(format_args!("next: forkline {next} {folder}{}", text::command_line([&*name])));
    }
}
