//! The session of a running `profile`, through which `sessions list` shows it and `stop` finishes its recording.

use std::path::Path;

use anyhow::Result;

use super::folder::Folder;
use super::server::{Role, Socket};
use crate::logging::OrLog;
use crate::recorder::message::Controls;

/// Dropping it removes the session.
pub struct ProfileSession {
    name: String,
    socket: Option<Socket>,
}

impl ProfileSession {
    pub fn open(controls: Controls, recording: &Path, command: String) -> Result<Self> {
        let name = format!("profile-{}", std::process::id());
        let socket = Socket::bind(&Folder::lock(&name)?)?;
        socket.serve(controls, Role::Profile(std::path::absolute(recording)?), command)?;
        Ok(Self { name, socket: Some(socket) })
    }
}

impl Drop for ProfileSession {
    fn drop(&mut self) {
        drop(self.socket.take());
        Folder::remove_if_unused(&self.name).or_log("remove the session");
    }
}
