//! Whether a program will be able to open the payload's path. A wrong yes would have its loader print an error.

use std::fs;
use std::path::PathBuf;

use super::{NewProgram, Payload};
use crate::proc::{Dir, OWN};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reach {
    Yes,
    /// The path is right, but a security module may refuse it.
    Perhaps,
    No,
}

/// What the kernel compares before it lets one process follow a link in another's `/proc` directory.
pub(super) struct Surroundings {
    user_namespace: Option<PathBuf>,
    uid_map: Option<Vec<u8>>,
    security_label: Option<Vec<u8>>,
}

impl Surroundings {
    pub fn own() -> Self {
        let dir = Dir::of(nix::unistd::getpid());
        Self {
            user_namespace: fs::read_link(dir.path("ns/user")).ok(),
            uid_map: dir.read("uid_map").ok(),
            security_label: dir.read("attr/current").ok(),
        }
    }

    pub fn reach(&self, program: &NewProgram, payload: &Payload) -> Reach {
        let NewProgram { dir, status, .. } = program;
        let is_as_ours = |field| status.field(field) == OWN.status.field(field);
        let same_namespace = fs::read_link(dir.path("ns/user")).ok() == self.user_namespace;
        // gVisor gives each process a link of its own.
        let has_our_rights = ["Uid", "Gid", "CapEff"].into_iter().all(is_as_ours)
            && (same_namespace || dir.read("uid_map").ok() == self.uid_map);
        if !(has_our_rights && payload.is_seen_from(dir)) {
            return Reach::No;
        }
        // Landlock leaves no trace but the flag that it requires.
        let same_label = self.security_label.is_none() || dir.read("attr/current").ok() == self.security_label;
        if same_namespace && same_label && is_as_ours("NoNewPrivs") { Reach::Yes } else { Reach::Perhaps }
    }
}
