//! The manual page and the shell completions, both made from the command line's definition.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use clap_mangen::Man;

use crate::cli::Cli;

pub fn completions(shell: clap_complete::Shell) -> Result<ExitCode> {
    // The generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "forkline", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

/// One page, with a section for each command.
pub fn man_page() -> Result<ExitCode> {
    let mut cli = Cli::command().disable_help_subcommand(true);
    cli.build();
    let (top, mut out) = (Man::new(cli.clone()), io::stdout().lock());
    for render in [Man::render_title, Man::render_name_section, Man::render_synopsis_section] {
        render(&top, &mut out)?;
    }
    for command in cli.get_subcommands().filter(|command| !command.is_hide_set()) {
        let (page, mut sections) = (Man::new(command.clone()), Vec::new());
        for render in [
            Man::render_synopsis_section,
            Man::render_description_section,
            Man::render_options_section,
            Man::render_extra_section,
        ] {
            render(&page, &mut sections)?;
        }
        writeln!(out, ".SH \"FORKLINE {}\"", command.get_name().to_uppercase())?;
        for line in String::from_utf8_lossy(&sections).lines() {
            writeln!(out, "{}", if line.starts_with(".SH") { ".PP" } else { line })?;
        }
    }
    writeln!(out, ".SH \"EXIT STATUS\"\n{EXIT_STATUS}")?;
    Ok(ExitCode::SUCCESS)
}

const EXIT_STATUS: &str = "profile and launch exit with the status of their command, or \
    128 plus the number of the signal that ended it. \
    Otherwise 2 means bad usage, 125 a failure of forkline itself, 126 a command that cannot be run, \
    and 127 one that was not found. doctor exits 1 if a check fails, and diff if --fail-above is exceeded.";
