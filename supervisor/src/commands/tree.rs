use std::io;
use std::process::ExitCode;

use anyhow::Result;
use forkline_formats::analysis::tree;

use crate::cli::Tree;

pub fn run(&Tree { failed, min_duration, depth, full, json, ref input }: &Tree) -> Result<ExitCode> {
    let options = tree::Options { failed_only: failed, min_duration_ns: min_duration, depth, is_full: full };
    let out = io::stdout().lock();
    input.read(|recording| match json {
        true => Ok(tree::write_json(recording, &options, out)?),
        false => Ok(tree::write(recording, &options, out, super::terminal_width())?),
    })
}
