//! Whether a program will be able to open the payload's path. A wrong yes would have its loader print an error.

use std::fs;
use std::path::PathBuf;

use super::program::NewProgram;
use crate::inject::payload::Payload;
use crate::proc::{Dir, OWN};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    Yes,
    /// The path is right, but a security module may refuse it.
    Maybe,
    No,
}

/// What the kernel compares before it lets one process follow a link in another's `/proc` directory.
pub struct SecurityContext {
    user_namespace: Option<PathBuf>,
    uid_map: Option<Vec<u8>>,
    security_label: Option<Vec<u8>>,
}

impl SecurityContext {
    pub fn own() -> Self {
        let dir = Dir::of(nix::unistd::getpid());
        Self {
            user_namespace: fs::read_link(dir.path("ns/user")).ok(),
            uid_map: dir.read("uid_map").ok(),
            security_label: dir.read("attr/current").ok(),
        }
    }

    /// Compares the program with the tracer, whose context this is.
    pub(super) fn access(&self, program: &NewProgram, payload: &Payload) -> Access {
        let NewProgram { dir, status, .. } = program;
        let matches_ours = |field| status.field(field) == OWN.status.field(field);
        let same_namespace = fs::read_link(dir.path("ns/user")).ok() == self.user_namespace;
        // gVisor gives each process a link of its own.
        let has_our_rights = ["Uid", "Gid", "CapEff"].into_iter().all(matches_ours)
            && (same_namespace || dir.read("uid_map").ok() == self.uid_map);
        if !(has_our_rights && payload.is_visible_to(dir)) {
            return Access::No;
        }
        // Landlock leaves no trace but the flag that it requires, which we may have too.
        let may_be_landlocked = status.field("NoNewPrivs") == Some("1");
        let same_label = self.security_label.is_none() || dir.read("attr/current").ok() == self.security_label;
        if same_namespace && same_label && !may_be_landlocked { Access::Yes } else { Access::Maybe }
    }
}
