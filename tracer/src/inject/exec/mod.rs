//! Gets the payload into a program at its exec stop, before its loader has run.
//!
//! The program's environment is rebuilt on its stack with our preload in it, so whatever its parent passed makes no
//! difference. That takes no further stop, unless the program cannot open the payload's path.

pub mod access;
pub mod environment;
pub mod initial_stack;
pub mod memfd_injection;
mod new_stack;
pub mod program;

use nix::errno::Errno;

use self::access::{Access, SecurityContext};
use self::environment::Preload;
use self::memfd_injection::{BARE_NAME, MemfdInjection};
use self::program::NewProgram;
use super::elf::Loader;
use super::hooks::Hooks;
use super::payload::Payload;

#[derive(Default)]
pub struct Outcome {
    pub hooks: Hooks,
    pub mailbox: Option<u64>,
    /// Set if the program's loader must be stepped, because it may not be able to open the payload.
    pub memfd_injection: Option<MemfdInjection>,
}

impl From<Hooks> for Outcome {
    fn from(hooks: Hooks) -> Self {
        Self { hooks, ..Self::default() }
    }
}

/// Makes sure that the program does not load the payload through variables that it has inherited.
pub(super) fn exclude(program: &NewProgram, payload: &Payload) -> Hooks {
    environment::remove_injection_variables(program, payload).map_or_else(rewrite_failure, |()| Hooks::Excluded)
}

pub(super) fn preload(program: &NewProgram, payload: &Payload, tracer_context: &SecurityContext) -> Outcome {
    let elf = program.elf;
    let access = tracer_context.access(program, payload);
    if access == Access::No && program.status.has_own_seccomp_filter() {
        let why = "it cannot open the payload, and its seccomp filter may punish the calls that would hand it over";
        return Hooks::Failed(why.into()).into();
    }
    let is_musl = elf.loader == Loader::Musl;
    // musl's `dlopen` opens a path anew, and knows a loaded library only by a bare name.
    let library = if is_musl && access == Access::No { BARE_NAME } else { payload.path() };
    let preload = Preload { library, payload, must_be_first: elf.asan_runtime.as_deref(), is_musl };
    match preload.apply(program) {
        Ok(preloaded) => Outcome {
            mailbox: Some(preloaded.mailbox),
            memfd_injection: (access != Access::Yes)
                .then(|| MemfdInjection::new(library, &preloaded, access, program.status)),
            hooks: Hooks::Injected { variables: preloaded.variables, replaced: preloaded.replaced },
        },
        Err(errno) => rewrite_failure(errno).into(),
    }
}

fn rewrite_failure(errno: Errno) -> Hooks {
    match errno {
        // The program was killed, and never ran.
        Errno::ESRCH => Hooks::Off,
        _ => Hooks::Failed(format!("its stack could not be rewritten: {errno}")),
    }
}
