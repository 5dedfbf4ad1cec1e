//! Gets the payload into a program at its exec stop, before its loader has run.
//!
//! The program's environment is rebuilt on its stack with our preload in it, so whatever its parent passed makes no
//! difference. That takes no further stop, unless the payload's path leads nowhere from where the program stands.

mod elf;
mod environment;
mod handover;
mod late;
mod location;
mod new_stack;
mod options;
mod payload;
mod reach;
mod smuggle;
mod stack;

use std::path::Path;

use nix::errno::Errno;

pub(crate) use self::elf::ElfCache;
use self::elf::{Elf, Loader};
use self::environment::Plan;
pub(crate) use self::environment::variable_naming;
pub(crate) use self::late::{Injection, Layout, Recipient, Verdict};
pub use self::options::{Domains, PayloadOptions, Trigger};
pub use self::payload::Payload;
use self::reach::{Reach, Surroundings};
pub(crate) use self::smuggle::{Progress, Smuggle};
pub(crate) use self::stack::InitialStack;
use crate::Hooks;
use crate::proc::{Dir, Status};
use crate::stop::Tracee;

pub struct Injector {
    payload: Payload,
    excluded: Vec<glob::Pattern>,
    surroundings: Surroundings,
}

/// A program at its exec stop.
pub(crate) struct NewProgram<'a> {
    pub tracee: &'a Tracee,
    pub dir: &'a Dir,
    pub status: &'a Status,
    pub stack: &'a InitialStack,
    pub executable: &'a Path,
    pub elf: &'a Elf,
    pub stamp: u64,
}

#[derive(Default)]
pub(crate) struct Outcome {
    pub hooks: Hooks,
    pub mailbox: Option<u64>,
    pub smuggle: Option<Smuggle>,
}

impl From<Hooks> for Outcome {
    fn from(hooks: Hooks) -> Self {
        Self { hooks, ..Self::default() }
    }
}

impl Injector {
    /// A program is `excluded` if a pattern matches the path or the file name of its executable or of its script.
    pub fn new(payload: Payload, excluded: Vec<glob::Pattern>) -> Self {
        Self { payload, excluded, surroundings: Surroundings::own() }
    }

    pub(crate) fn payload(&self) -> &Payload {
        &self.payload
    }

    pub(crate) fn inject(&self, program: &NewProgram) -> Outcome {
        match program.elf.loader {
            _ if program.stack.is_secure() => Hooks::Setuid.into(),
            _ if program.only_inspects() => Hooks::Off.into(),
            Loader::Foreign => Hooks::UnsupportedArch.into(),
            _ if self.is_excluded(&[program.executable, program.stack.path_given_to_exec()]) => {
                self.exclude(program).into()
            }
            Loader::None => Hooks::Static.into(),
            Loader::Glibc | Loader::Musl => self.preload(program),
        }
    }

    /// Whether a program that is running already is to get the hooks, or why not.
    pub(crate) fn judge_running(&self, elf: &Elf, executable: &Path, status: &Status) -> Hooks {
        let refuse = |why: &str| Hooks::Failed(why.to_owned());
        match elf.loader {
            Loader::Foreign => Hooks::UnsupportedArch,
            _ if self.is_excluded(&[executable]) => Hooks::Excluded,
            Loader::None => Hooks::Static,
            Loader::Musl => refuse("musl cannot load them into a running program"),
            _ if status.has_own_seccomp_filter() => {
                refuse("its seccomp filter may punish the calls that would load them")
            }
            _ if status.field("x86_Thread_features").is_some_and(|features| features.contains("shstk")) => {
                refuse("its shadow stack forbids the call that would load them")
            }
            Loader::Glibc => Hooks::Injected { variables: self.payload.variables(), replaced: Vec::new() },
        }
    }

    fn is_excluded(&self, paths: &[&Path]) -> bool {
        let names = paths.iter().flat_map(|&path| [Some(path), path.file_name().map(Path::new)]).flatten();
        names.into_iter().any(|name| self.excluded.iter().any(|pattern| pattern.matches_path(name)))
    }

    fn exclude(&self, program: &NewProgram) -> Hooks {
        environment::withdraw(program, &self.payload).map_or_else(rewrite_failure, |()| Hooks::Excluded)
    }

    fn preload(&self, program: &NewProgram) -> Outcome {
        let elf = program.elf;
        let reach = self.surroundings.reach(program, &self.payload);
        if reach == Reach::No && program.status.has_own_seccomp_filter() {
            let why = "it cannot open the payload, and its seccomp filter may punish the calls that would hand it over";
            return Hooks::Failed(why.into()).into();
        }
        let is_musl = elf.loader == Loader::Musl;
        // musl's `dlopen` opens a path anew, and knows a loaded library only by a bare name.
        let library = if is_musl && reach == Reach::No { smuggle::BARE_NAME } else { self.payload.path() };
        let plan = Plan { library, payload: &self.payload, must_be_first: elf.asan_runtime.as_deref(), is_musl };
        match plan.carry_out(program) {
            Ok(done) => Outcome {
                hooks: Hooks::Injected { variables: self.payload.variables(), replaced: done.replaced.clone() },
                mailbox: Some(done.mailbox),
                smuggle: (reach != Reach::Yes).then(|| Smuggle::new(library, &done, reach, program.status)),
            },
            Err(errno) => rewrite_failure(errno).into(),
        }
    }
}

fn rewrite_failure(errno: Errno) -> Hooks {
    match errno {
        // It was killed, and never ran.
        Errno::ESRCH => Hooks::Off,
        _ => Hooks::Failed(format!("its stack could not be rewritten: {errno}")),
    }
}

impl NewProgram<'_> {
    /// Whether the loader will answer a question and run nothing, as under `ldd`, whose output would show the preload.
    fn only_inspects(&self) -> bool {
        const QUESTIONS: [&[u8]; 4] = [b"--list", b"--verify", b"--version", b"--help"];
        let is_question = |word: &[u8]| QUESTIONS.iter().any(|question| word.starts_with(question));
        let mut arguments = self.stack.arguments();
        // `ldd` tries the loader of each word size in turn, and musl's `ldd` is its loader under another name.
        let is_loader = self.elf.is_loader_itself
            || self.executable.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"ld-linux"));
        self.stack.variable("LD_TRACE_LOADED_OBJECTS").is_some()
            || (is_loader
                && (arguments.next().is_some_and(|name| name.ends_with(b"ldd"))
                    || arguments.next().is_none_or(is_question)))
    }

    /// LeakSanitizer attaches to its own process with raw system calls, which the payload cannot see coming.
    pub fn will_trace_itself(&self) -> bool {
        let mentions = |variable, word: &str| {
            self.stack.variable(variable).is_some_and(|value| memchr::memmem::find(value, word.as_bytes()).is_some())
        };
        let is_preloaded = elf::LEAK_SANITIZERS.iter().any(|name| mentions("LD_PRELOAD", name));
        let is_off = ["ASAN_OPTIONS", "LSAN_OPTIONS"].into_iter().any(|options| mentions(options, "detect_leaks=0"));
        (self.elf.has_leak_sanitizer || is_preloaded) && !is_off
    }
}
