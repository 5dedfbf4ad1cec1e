//! Prints what running trees are doing now.

mod fold;
mod json;
mod stack;
mod text;
mod words;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use forkline_tracer::Pid;
use forkline_tracer::proc::Dir;

use crate::cli::Dump;
use crate::remote::Stdin;
use crate::target::dump;

/// Where stdout is no terminal.
const DEFAULT_WIDTH: usize = 120;

pub fn run(Dump { json, pids, remote }: &Dump) -> Result<ExitCode> {
    if let Some(host) = remote.host() {
        return super::remote::run(host, remote, Stdin::Unused, None);
    }
    let (mut roots, mut missing) = (Vec::new(), Vec::new());
    for &id in pids {
        match Dir::of(Pid::from_raw(id)).status().ok().and_then(|status| status.process()) {
            Some(pid) => roots.push(pid),
            None => missing.push(id.to_string()),
        }
    }
    let dump = dump::take(&roots);
    if !dump.processes.is_empty() {
        let mut out = BufWriter::new(io::stdout().lock());
        match json {
            true => json::write(&dump, &mut out)?,
            false => text::write(&dump, &mut out, remote.terminal_width().unwrap_or(DEFAULT_WIDTH))?,
        }
        out.flush()?;
    }
    ensure!(missing.is_empty(), "there is no process {}; `ps -e` lists those that there are", missing.join(" or "));
    ensure!(!dump.processes.is_empty(), "there is nothing to show: that is forkline itself, or a job that has ended");
    Ok(ExitCode::SUCCESS)
}
