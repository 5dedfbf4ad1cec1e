//! A launch's end of its socket.

use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result};
use forkline_formats::Session;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::Signal;

use super::Folder;
use super::protocol::{self, Reply, Request};
use crate::record::{self, Controls, Order};

pub(super) const ENDING: &str = ".sock";
/// A command sends its request as soon as it has connected to every launch.
const PATIENCE_FOR_REQUEST: Duration = Duration::from_secs(5);

/// Dropping it takes the launch out of its session.
pub struct Socket {
    listener: UnixListener,
    path: PathBuf,
}

impl Socket {
    /// Requests wait until [`Self::serve`].
    pub fn bind(folder: &Folder) -> Result<Self> {
        // Launches in different PID namespaces may have the same pid.
        let name = format!("{}-{}{ENDING}", std::process::id(), crate::record::monotonic_now().as_nanos());
        let path = folder.path(&name);
        let listener = UnixListener::bind(folder.short_path(&name))
            .with_context(|| format!("cannot create {}", path.display()))?;
        Ok(Self { listener, path })
    }

    /// `own` is the launch's time axis, and `command` what it ran.
    pub fn serve(&self, controls: Controls, own: Session, command: String) -> Result<()> {
        let (listener, server) = (self.listener.try_clone()?, Server { controls, own, command });
        let serve = move || {
            for stream in listener.incoming() {
                match stream {
                    Ok(stream) => drop(server.answer(&stream)),
                    // It is out of descriptors or memory, for now.
                    Err(_) => std::thread::sleep(Duration::from_millis(100)),
                }
            }
        };
        record::spawn("control", serve).map(drop)
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

struct Server {
    controls: Controls,
    own: Session,
    command: String,
}

impl Server {
    fn answer(&self, stream: &UnixStream) -> Result<()> {
        protocol::check_peer(stream)?;
        let Some(request) = protocol::receive(stream, PATIENCE_FOR_REQUEST)? else { return Ok(()) };
        // If we were stopped, it may have given up long ago and told the user that nothing happened.
        if has_hung_up(stream) {
            return Ok(());
        }
        let (asker, answer) = mpsc::channel();
        let order = match request {
            Request::Describe => Ok(Order::Count(asker)),
            Request::Start(take) => take.destination(&self.own).map(|it| Order::Start(Box::new(it), asker)),
            Request::Stop => Ok(Order::Stop(asker)),
            Request::Shutdown { signal } => Ok(Order::End(signal.map(Signal::try_from).transpose()?, Some(asker))),
        };
        let outcome = match order {
            Ok(order) => {
                self.controls.order(order);
                answer.recv()?
            }
            Err(error) => Err(format!("{error:#}")),
        };
        let reply =
            outcome.map_or_else(Reply::Failed, |processes| Reply::Done { processes, command: self.command.clone() });
        Ok(protocol::send(stream, &reply)?)
    }
}

fn has_hung_up(stream: &UnixStream) -> bool {
    let mut watched = [PollFd::new(stream.as_fd(), PollFlags::empty())];
    poll(&mut watched, 0u8) == Ok(1)
}
