use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use forkline_formats::findings::Code;
use forkline_formats::text::{self, counted};
use forkline_shm_ring::arena;
use forkline_tracer::{CUDA_VARIABLE, INJECTION_VARIABLES, MAX_PATTERNS, NVTX_VARIABLE, PATTERN_BYTES, PayloadOptions};

use crate::cli::{Family, OnFull, Profile, Wait};
use crate::failure::say;
use crate::record::{self, Options, Totals};

const MAX_FINDING_LINES: usize = 5;
const DEFAULT_PYTHON_FREQUENCY: u32 = 100;

pub fn run(arguments: Profile) -> Result<ExitCode> {
    warn_of_inert_options(&arguments);
    let outcome = record::run(&Options {
        hooks: hooks(&arguments)?,
        python_frequency: python_frequency(&arguments),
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
        if arguments.stats
            && let Err(error) = super::stats::print_all_to_stderr(&outcome.path)
        {
            say(format_args!("cannot read {} back for --stats: {error}", outcome.path.display()));
        }
        summarise(&outcome.path, totals);
    }
    // With no status, we gave up on the command at a second Ctrl-C.
    let status =
        outcome.status.map_or(Some(128 + libc::SIGINT), |it| it.code().or(it.signal().map(|signal| 128 + signal)));
    Ok(ExitCode::from(status.unwrap_or(0) as u8))
}

fn hooks(arguments: &Profile) -> Result<Option<PayloadOptions>> {
    let patterns = arguments.hook.clone();
    ensure!(
        patterns.len() <= MAX_PATTERNS && patterns.join(",").len() < PATTERN_BYTES,
        "--hook takes at most {MAX_PATTERNS} patterns, of {PATTERN_BYTES} bytes in all; cover more with each, using `*`"
    );
    let wants = |family| arguments.trace.is_empty() || arguments.trace.contains(&family);
    let variables: &[_] = match (wants(Family::Nvtx), wants(Family::Cuda)) {
        (true, true) => &INJECTION_VARIABLES,
        (true, false) => &[NVTX_VARIABLE],
        (false, true) => &[CUDA_VARIABLE],
        (false, false) => &[],
    };
    let (osrt_threshold_ns, opengl) = (wants(Family::Osrt).then_some(arguments.osrt_threshold), wants(Family::Opengl));
    let wants_any = !variables.is_empty() || osrt_threshold_ns.is_some() || opengl || !patterns.is_empty();
    Ok(wants_any.then(|| PayloadOptions {
        variables,
        cupti: arguments.cupti.clone(),
        osrt_threshold_ns,
        opengl,
        patterns,
    }))
}

fn python_frequency(arguments: &Profile) -> Option<u32> {
    if !arguments.python_sampling && arguments.python_sampling_frequency.is_some() {
        say("--python-sampling-frequency has no effect without --python-sampling");
    }
    arguments.python_sampling.then(|| arguments.python_sampling_frequency.unwrap_or(DEFAULT_PYTHON_FREQUENCY))
}

fn warn_of_inert_options(arguments: &Profile) {
    let unhooked = arguments.trace.iter().filter(|family| matches!(family, Family::Cudnn | Family::Cublas));
    let families = unhooked.filter_map(ValueEnum::to_possible_value).map(|value| format!("-t {}", value.get_name()));
    let inert: Vec<_> = families.chain(arguments.inert.0.iter().cloned()).collect();
    if !inert.is_empty() {
        say(format_args!("these have no effect in this version: {}", inert.join(", ")));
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
