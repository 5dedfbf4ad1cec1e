//! Finds the module of a process that holds an interpreter.

use std::hash::BuildHasher;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use forkline_formats::model::PythonGap;
use forkline_tracer::proc::Dir;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::interpreter::Interpreter;
use super::memory::{ReadError, if_valid};
use super::modules::{self, Module};
use super::runtime::{Candidate, Failure, MARKER_SYMBOL, Runtime, no_interpreter, unsupported};
use super::symbols::{self, DynamicSymbols, Symbols, Tables};
use crate::logging::OrLog;
use crate::sources::native::ProgramSymbols;
use crate::sources::process_memory::Process;

const MAX_KNOWN_MODULES: usize = 1 << 16;

/// One serves all processes, so that each program and library is searched once.
#[derive(Default)]
pub struct Finder {
    /// Hashes of the files that have no interpreter.
    without_python: FxHashSet<u64>,
}

pub enum Found {
    /// It need not have started.
    Interpreter(Box<Interpreter>),
    /// None of the modules that are loaded so far has one.
    Nothing,
    /// The mappings could not be read, or a module was being loaded or unloaded.
    TryAgain,
}

enum Exports<'a> {
    Python(DynamicSymbols<'a>),
    Python32,
    Other,
}

impl Finder {
    pub fn find(&mut self, mut process: Process) -> Result<Found, PythonGap> {
        let pid = process.pid;
        let maps = match process.read_maps() {
            Ok(maps) => maps,
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return denied(&process.dir()),
            Err(error) => {
                log::debug!("cannot read the mappings of {pid} to look for Python: {error}");
                return Ok(Found::TryAgain);
            }
        };
        match self.search(process, &process.dir(), &modules::parse(&maps)) {
            Ok(Some(runtime)) => Ok(Found::Interpreter(Box::new(Interpreter::new(process, Arc::new(runtime))))),
            Ok(None) => Ok(Found::Nothing),
            Err(Failure::Gap(gap)) => Err(gap),
            Err(Failure::Read(ReadError::Denied)) => Err(PythonGap::Denied),
            Err(Failure::Read(error @ ReadError::Failed(_))) => Err(PythonGap::Unreadable(error.to_string())),
            Err(Failure::Read(error)) => {
                log::debug!("cannot finish looking for Python in {pid}: {error}");
                Ok(Found::TryAgain)
            }
        }
    }

    fn search(&mut self, process: Process, dir: &Dir, modules: &[Module]) -> Result<Option<Runtime>, Failure> {
        if let Some(other) = modules.iter().find_map(|module| other_implementation(module.file_name())) {
            return Err(unsupported(other));
        }
        let mut is_incomplete = false;
        for module in modules {
            let Some(exports) = if_valid(self.exports(&process, module))? else {
                is_incomplete = true;
                continue;
            };
            let symbols = match exports {
                Exports::Python(symbols) => symbols,
                Exports::Python32 => return Err(unsupported("32-bit Python")),
                Exports::Other => continue,
            };
            let path = dir.link("exe");
            let path = path.as_os_str().as_bytes();
            let program = modules.iter().find(|other| other.path == path && other.path != module.path);
            let tables = program.map(|program| if_valid(symbols::open(&process, program))).transpose()?.flatten();
            let candidate = Candidate {
                memory: &process,
                symbols: &symbols,
                program_symbols: if let Some(Tables::Dynamic(symbols)) = &tables { Some(symbols) } else { None },
                addresses: module.addresses(),
                is_embedded: !is_named_like_python(modules::file_name(path)),
            };
            return candidate.inspect().map(Some);
        }
        if is_incomplete {
            return Err(ReadError::Invalid.into());
        }
        let Some(named) = modules.iter().find(|module| is_named_like_python(module.file_name())) else {
            return Ok(None);
        };
        if dir.link("exe").as_os_str().as_bytes() == named.path {
            without_exports(process, dir, named)
        } else {
            Ok(None)
        }
    }

    /// Fails with [`ReadError::Invalid`] if the module is only partly mapped.
    fn exports<'a>(&mut self, process: &'a Process, module: &Module) -> Result<Exports<'a>, ReadError> {
        let addresses = module.addresses();
        let key = FxBuildHasher.hash_one((module.file_id, module.path, addresses.end.wrapping_sub(addresses.start)));
        if self.without_python.contains(&key) {
            return Ok(Exports::Other);
        }
        let is_likely = is_named_like_python(module.file_name());
        let tables = match symbols::open(process, module) {
            Ok(tables) => tables,
            // Where only the names can be seen, they decide whether anything is missed.
            Err(ReadError::Denied | ReadError::Failed(_)) if !is_likely => return Ok(Exports::Other),
            Err(error) => return Err(error),
        };
        match tables {
            Tables::Elf32 if is_likely => return Ok(Exports::Python32),
            Tables::Dynamic(symbols) if symbols.find(MARKER_SYMBOL)?.is_some() => return Ok(Exports::Python(symbols)),
            // The address may have been reused since `maps` was read, so this is not remembered.
            Tables::NotElf => return Ok(Exports::Other),
            _ => {}
        }
        if self.without_python.len() >= MAX_KNOWN_MODULES {
            self.without_python.clear();
        }
        // An exec since `maps` was read could have put another program at the same address.
        if !is_likely {
            self.without_python.insert(key);
        }
        Ok(Exports::Other)
    }
}

/// A program that is named like Python and exports none. Most often the loader has yet to map its libpython.
fn without_exports(process: Process, dir: &Dir, program: &Module) -> Result<Option<Runtime>, Failure> {
    let addresses = program.addresses();
    let table = dir.open("exe", libc::O_RDONLY).and_then(|file| ProgramSymbols::read(file, addresses.start));
    match table.or_log(format_args!("read the symbols of {}", program.file_name())) {
        Some(symbols) if symbols.find(MARKER_SYMBOL).is_some() => {
            let candidate =
                Candidate { memory: &process, symbols: &symbols, program_symbols: None, addresses, is_embedded: false };
            candidate.inspect().map(Some)
        }
        _ if matches!(symbols::open(&process, program)?, Tables::Absent) => {
            Err(no_interpreter("it is linked statically and has no symbols"))
        }
        _ => Ok(None),
    }
}

/// Of a process whose `maps` are closed to us, only the names tell whether Python's stacks are being missed.
fn denied(dir: &Dir) -> Result<Found, PythonGap> {
    let (name, command) = (dir.comm().unwrap_or_default(), dir.read("cmdline").unwrap_or_default());
    let names = [&name[..], command.split(|&byte| byte == 0).next().unwrap_or_default()];
    let is_python = names.into_iter().any(|name| is_named_like_python(modules::file_name(name)));
    if is_python { Err(PythonGap::Denied) } else { Ok(Found::Nothing) }
}

fn other_implementation(file_name: &str) -> Option<&'static str> {
    let name = file_name.strip_prefix("lib").unwrap_or(file_name);
    let is_pypy = name.strip_prefix("pypy").is_some_and(|rest| !rest.starts_with(char::is_alphabetic));
    let is_graalpy = name.starts_with("graalpy") || name.starts_with("pythonvm.");
    is_pypy.then_some("PyPy").or(is_graalpy.then_some("GraalPy"))
}

/// Whether a program or library has a name such as `python3.13t` or `libpython3.6m.so.1.0`.
pub fn is_named_like_python(file_name: &str) -> bool {
    let name = file_name.trim_start_matches("lib").trim_start_matches("platform-");
    let Some(version) = name.strip_prefix("python").and_then(|rest| rest.split(".so").next()) else { return false };
    version.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.').chars().all(|flag| "dmtu".contains(flag))
}
