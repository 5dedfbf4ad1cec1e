//! Decides which programs get the payload.

use std::path::Path;

use super::elf::{Elf, Loader};
use super::exec::access::SecurityContext;
use super::exec::program::NewProgram;
use super::exec::{self, Outcome};
use super::hooks::Hooks;
use super::payload::Payload;
use crate::arch;
use crate::proc::Status;

/// A payload, and the rules for which programs get it.
pub struct Injector {
    payload: Payload,
    excluded: Vec<glob::Pattern>,
    security_context: SecurityContext,
}

impl Injector {
    /// A program is `excluded` if a pattern matches the path or the file name of its executable or of its script.
    pub fn new(payload: Payload, excluded: Vec<glob::Pattern>) -> Self {
        Self { payload, excluded, security_context: SecurityContext::own() }
    }

    pub(crate) fn payload(&self) -> &Payload {
        &self.payload
    }

    pub(crate) fn inject_at_exec(&self, program: &NewProgram) -> Outcome {
        match program.elf.loader {
            _ if program.stack.is_secure() => Hooks::Setuid.into(),
            _ if program.only_inspects() => Hooks::Off.into(),
            Loader::Foreign => Hooks::UnsupportedArch.into(),
            _ if self.is_excluded(&[program.executable, program.stack.path_given_to_exec()]) => {
                exec::exclude(program, &self.payload).into()
            }
            Loader::None => Hooks::Static.into(),
            Loader::Glibc | Loader::Musl => exec::preload(program, &self.payload, &self.security_context),
        }
    }

    /// Whether a program that is running already is to get the hooks, or why not.
    pub(crate) fn hooks_for_running(&self, elf: &Elf, executable: &Path, status: &Status) -> Hooks {
        let refuse = |why: &str| Hooks::Failed(why.to_owned());
        match elf.loader {
            Loader::Foreign => Hooks::UnsupportedArch,
            _ if self.is_excluded(&[executable]) => Hooks::Excluded,
            Loader::None => Hooks::Static,
            Loader::Musl => refuse("musl cannot load them into a running program"),
            _ if status.has_own_seccomp_filter() => {
                refuse("its seccomp filter may punish the calls that would load them")
            }
            _ if arch::has_shadow_stack(|name| status.field(name)) => {
                refuse("its shadow stack forbids the call that would load them")
            }
            Loader::Glibc => Hooks::Injected { variables: self.payload.variables().to_vec(), replaced: Vec::new() },
        }
    }

    fn is_excluded(&self, paths: &[&Path]) -> bool {
        let names = paths.iter().flat_map(|&path| [Some(path), path.file_name().map(Path::new)]).flatten();
        names.into_iter().any(|name| self.excluded.iter().any(|pattern| pattern.matches_path(name)))
    }
}
