use std::io;
use std::process::ExitCode;

use anyhow::Result;
use forkline_formats::analysis::tree;

use crate::cli::Tree;

pub fn run(arguments: &Tree) -> Result<ExitCode> {
    arguments.input.read(|recording| Ok(tree::write(recording, io::stdout().lock(), super::terminal_width())?))
}
