//! A launch's end of its socket.

use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use forkline_formats::Session;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::Signal;

use super::folder::Folder;
use super::protocol::{self, Reply, Request};
use crate::logging::OrLog;
use crate::output::draft::remove_if_present;
use crate::recorder::capture::{self, Ending};
use crate::recorder::message::{Controls, Message};
use crate::sys::clock::monotonic_now;
use crate::sys::thread::spawn;

pub(super) const SOCKET_SUFFIX: &str = ".sock";
/// A command sends its request as soon as it has connected to every launch.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

/// The command that serves a socket.
pub enum Role {
    /// With its own time axis.
    Launch(Box<Session>),
    /// With its recording.
    Profile(PathBuf),
}

/// Dropping it takes the launch out of its session.
pub struct Socket {
    listener: UnixListener,
    path: PathBuf,
}

impl Socket {
    /// Requests wait until [`Self::serve`].
    pub fn bind(folder: &Folder) -> Result<Self> {
        // Launches in different PID namespaces may have the same pid.
        let name = format!("{}-{}{SOCKET_SUFFIX}", std::process::id(), monotonic_now().as_nanos());
        let path = folder.path(&name);
        let listener = UnixListener::bind(folder.short_path(&name))
            .with_context(|| format!("cannot create {}", path.display()))?;
        Ok(Self { listener, path })
    }

    /// `command` is what it ran.
    pub fn serve(&self, controls: Controls, role: Role, command: String) -> Result<()> {
        let (listener, server) = (self.listener.try_clone()?, Server { controls, role, command });
        let serve = move || {
            for stream in listener.incoming() {
                if let Some(stream) = stream.or_log("accept a session command") {
                    server.answer(&stream).or_log("answer a session command");
                } else {
                    // We are out of descriptors or memory, for now.
                    std::thread::sleep(Duration::from_millis(100));
                }
            }
        };
        spawn("control", serve).map(drop)
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        remove_if_present(&self.path);
    }
}

struct Server {
    controls: Controls,
    role: Role,
    command: String,
}

impl Server {
    fn answer(&self, stream: &UnixStream) -> Result<()> {
        protocol::check_peer(stream)?;
        let Some(request) = protocol::receive(stream, REQUEST_TIMEOUT)? else { return Ok(()) };
        // If we were stopped, the command may have given up long ago and told the user that nothing happened.
        if has_hung_up(stream) {
            return Ok(());
        }
        let (reply, answer) = capture::Reply::channel();
        let outcome = match self.translate(request, reply) {
            Ok(request) => {
                self.controls.send(Message::Request(request));
                answer.recv()?
            }
            Err(error) => Err(format!("{error:#}")),
        };
        let recording = if let Role::Profile(path) = &self.role { Some(path.display().to_string()) } else { None };
        let reply = outcome.map_or_else(Reply::Failed, |processes| Reply::Done {
            processes,
            command: self.command.clone(),
            recording,
        });
        Ok(protocol::send(stream, &reply)?)
    }

    fn translate(&self, request: Request, reply: capture::Reply) -> Result<capture::Request> {
        Ok(match request {
            Request::Describe => capture::Request::Count(reply),
            Request::Start(recording) => match &self.role {
                Role::Launch(own) => capture::Request::Start(Box::new(recording.destination(own)?), reply),
                Role::Profile(_) => bail!("it is a `profile`, which makes one recording of its own"),
            },
            Request::Stop => capture::Request::Stop(reply),
            Request::Shutdown { signal } => {
                capture::Request::End(Ending { signal: signal.map(Signal::try_from).transpose()?, reply: Some(reply) })
            }
        })
    }
}

fn has_hung_up(stream: &UnixStream) -> bool {
    let mut watched = [PollFd::new(stream.as_fd(), PollFlags::empty())];
    poll(&mut watched, 0u8) == Ok(1)
}
