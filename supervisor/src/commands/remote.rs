//! What `--remote` changes in a command: on the machine where it was typed, and on the one that does the work.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::FromRawFd;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use forkline_formats::Time;

use crate::cli::{Output, Remote, Summary};
use crate::logging::OrLog;
use crate::output::forward::Piece;
use crate::output::place::Place;
use crate::recorder::thread::Outcome;
use crate::remote::{self, Download, Host, Request, Stdin};

/// Has the forkline on `host` run this one's command line.
pub fn run(host: &Host, options: &Remote, stdin: Stdin, download: Option<Download>) -> Result<ExitCode> {
    let mut arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    if let Some(columns) = super::terminal_width() {
        arguments.insert(1, format!("--client-columns={columns}").into());
    }
    let timeout = Duration::from_secs(options.remote_timeout.into());
    remote::run(Request { host: host.clone(), timeout, arguments, stdin, download })
}

pub fn download(output: Output, keep: Option<Time>, summary: Summary) -> Download {
    let summarise = Box::new(move |path: &_| summary.print(path, None));
    Download { pattern: output.name, overwrite: output.force_overwrite, keep, summarise }
}

impl Remote {
    /// That of the user's terminal, on whichever machine it is.
    pub fn terminal_width(&self) -> Option<usize> {
        self.client_columns.or_else(super::terminal_width)
    }
}

/// Tells the user that a recording is finished.
pub enum Reporter {
    Here {
        summary: Summary,
        is_cut: bool,
    },
    /// The machine that has the file prints the summary. This is the socket that leads there.
    Client(File),
}

impl Reporter {
    /// Also returns where the recording goes. Call it once, and before the job is forked.
    pub fn new(output: Output, keep: Option<Time>, summary: Summary, remote: &Remote) -> Result<(Place, Self)> {
        let Some(fd) = remote.agent_socket else {
            let place = Place::File { pattern: output.name, overwrite: output.force_overwrite };
            return Ok((place, Self::Here { summary, is_cut: keep.is_some() }));
        };
        // SAFETY: the calls touch only the descriptor's flags. Everything that this process opens is close-on-exec, so
        // one that is open and is not was inherited, and has no owner here.
        let socket = unsafe {
            let is_inherited = libc::fcntl(fd, libc::F_GETFD) == 0;
            ensure!(is_inherited && libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) == 0, "{fd} is no agent's socket");
            File::from_raw_fd(fd)
        };
        Ok((Place::Forwarded(socket.try_clone()?), Self::Client(socket)))
    }

    pub fn report(self, outcome: &Outcome) {
        match self {
            Self::Here { summary, is_cut } => summary.print_outcome(outcome, is_cut),
            Self::Client(socket) if outcome.has_detached => {
                Piece::Detached.write_to(socket).or_log("say that the recording is finished");
            }
            Self::Client(_) => {}
        }
    }
}
