//! The client's half of `bootstrap.sh`: gets from a new ssh session to an agent that is ready.

use std::io::{self, Write};
use std::time::Instant;

use anyhow::{Context, Result, anyhow, bail};
use forkline_formats::model::text;
use sha2::{Digest, Sha256};

use super::host::Host;
use super::protocol::{REPLY_PREFIX, VERSION};
use super::ssh::{self, Connection, Ssh};
use crate::failure::say;
use crate::sys::frame;

const SCRIPT: &str = include_str!("bootstrap.sh");
/// More than the script can have to say.
const MAX_REPLIES: usize = 16;
const MAX_QUOTED_CHARS: usize = 500;

pub fn start_agent(ssh: &mut Ssh, connection: &mut Connection, host: &Host) -> Result<()> {
    let program = std::fs::read("/proc/self/exe").context("cannot read forkline's own file, to copy it")?;
    let (machine, hash, size) = (std::env::consts::ARCH, Sha256::digest(&program), program.len());
    let script = format!("{SCRIPT}main {VERSION} 'Linux {machine}' {hash:x} {size}; exit\n");
    let mut dialogue = Dialogue { ssh, connection, stray_line: None };
    let mut step = format!("cannot log in to {host}");
    dialogue.send(script.as_bytes()).with_context(|| step.clone())?;
    let mut problems = Vec::new();
    for _ in 0..MAX_REPLIES {
        let reply = dialogue.next_reply().with_context(|| step.clone())?;
        step = format!("cannot start forkline on {host}");
        let (word, detail) = reply.split_once(' ').unwrap_or((&reply, ""));
        let detail = text::shorten(detail, MAX_QUOTED_CHARS).into_owned();
        match word {
            "hello" => dialogue.ssh.note_logged_in(),
            "send" => {
                say(format_args!("copying forkline ({}) to {detail} on {host}", text::bytes(size as u64)));
                step = format!("cannot copy forkline to {host}");
                dialogue.send(&program).with_context(|| step.clone())?;
            }
            "problem" => problems.push(detail),
            "own" => say(format_args!("using {detail} on {host}: {}", problems.join("; "))),
            "ready" if detail == VERSION => return Ok(()),
            "none" => return Err(no_forkline(host, &problems)),
            _ => break,
        }
    }
    Err(frame::malformed()).context(step)
}

fn no_forkline(host: &Host, problems: &[String]) -> anyhow::Error {
    for problem in problems {
        say(format_args!("{host}: {problem}"));
    }
    if problems.iter().any(|problem| problem.starts_with("cannot copy forkline to")) {
        say("to copy it elsewhere, have your login there set XDG_CACHE_HOME or TMPDIR");
    }
    anyhow!(
        "{host} has no forkline that this one can use. Install version {} there, on its PATH or in ~/.local/bin or \
         ~/.cargo/bin: with pip, from the forkline-profiler wheel that .ci/package makes; or with `pip install \
         git+URL` or `cargo install --git URL`, where URL is forkline's repository",
        env!("CARGO_PKG_VERSION")
    )
}

struct Dialogue<'a> {
    ssh: &'a mut Ssh,
    connection: &'a mut Connection,
    /// The latest line that was no reply. It may say why the login failed.
    stray_line: Option<String>,
}

impl Dialogue<'_> {
    fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self.connection.input.write_all(bytes) {
            // The next read finds out why.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            other => other,
        }
    }

    fn next_reply(&mut self) -> Result<String> {
        let (began, timeout) = (Instant::now(), self.connection.input.timeout);
        while let Some(line) = ssh::read_line(&mut self.connection.output)? {
            if let Some(reply) = line.strip_prefix(REPLY_PREFIX) {
                self.stray_line = None;
                return Ok(reply.to_owned());
            }
            // A login script that prints without end is no answer either.
            if began.elapsed() >= timeout {
                bail!(ssh::timed_out(timeout));
            }
            if !line.is_empty() {
                log::debug!("the login printed: {line}");
                self.stray_line = Some(line);
            }
        }
        let ending = self.ssh.wait().map_or("ssh closed its output".to_owned(), |it| format!("ssh ended with {it}"));
        let last_words =
            self.stray_line.as_ref().map(|line| format!(", after \"{}\"", text::shorten(line, MAX_QUOTED_CHARS)));
        bail!("{ending}{}; check that plain ssh can run `/bin/sh` there", last_words.unwrap_or_default())
    }
}
