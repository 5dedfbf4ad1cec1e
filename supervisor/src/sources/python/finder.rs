//! Finds the module of a process that holds an interpreter.

use std::hash::BuildHasher;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use forkline_formats::model::PythonGap;
use forkline_tracer::Pid;
use forkline_tracer::proc::Dir;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::interpreter::Interpreter;
use super::memory::{ReadError, if_valid};
use super::modules::{self, Module};
use super::runtime::{Candidate, Failure, Runtime, TELLING_SYMBOL, no_interpreter, unsupported};
use super::symbol_table::SymbolTable;
use super::symbols::{self, DynamicSymbols, Symbols, Tables};

const MAX_KNOWN_MODULES: usize = 1 << 16;

/// One serves all processes, so that each program and library is searched once.
#[derive(Default)]
pub struct Finder {
    /// Hashes of the files that have no interpreter.
    without_python: FxHashSet<u64>,
}

impl Finder {
    /// `None` if the process has loaded no interpreter so far, or has ended. The interpreter need not have started.
    pub fn find(&mut self, pid: Pid) -> Result<Option<Interpreter>, PythonGap> {
        let dir = Dir::of(pid);
        let found = match std::fs::read(dir.path("maps")) {
            Ok(maps) => self.search(pid, &dir, &modules::parse(&maps)),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return denied(&dir),
            Err(_) => return Ok(None),
        };
        match found {
            Ok(runtime) => Ok(runtime.map(|runtime| Interpreter::new(pid, Arc::new(runtime)))),
            Err(Failure::Gap(gap)) => Err(gap),
            Err(Failure::Read(ReadError::Denied)) => Err(PythonGap::Denied),
            Err(Failure::Read(error @ ReadError::Failed(_))) => Err(PythonGap::Unreadable(error.to_string())),
            // The process ended, ran another program or unloaded the library meanwhile.
            Err(Failure::Read(_)) => Ok(None),
        }
    }

    fn search(&mut self, pid: Pid, dir: &Dir, modules: &[Module]) -> Result<Option<Runtime>, Failure> {
        if let Some(other) = modules.iter().find_map(|module| other_implementation(module.file_name())) {
            return Err(unsupported(other));
        }
        for module in modules {
            let Some(symbols) = self.python_symbols(&pid, module)? else { continue };
            let path = dir.link("exe");
            let path = path.as_os_str().as_bytes();
            let program = modules.iter().find(|other| other.path == path && other.path != module.path);
            let tables = program.map(|program| if_valid(symbols::open(&pid, program))).transpose()?.flatten();
            let candidate = Candidate {
                memory: &pid,
                symbols: &symbols,
                program_symbols: if let Some(Tables::Dynamic(symbols)) = &tables { Some(symbols) } else { None },
                addresses: module.addresses(),
                is_embedded: !is_named_like_python(modules::file_name(path)),
            };
            return candidate.inspect().map(Some);
        }
        let Some(named) = modules.iter().find(|module| is_named_like_python(module.file_name())) else {
            return Ok(None);
        };
        if dir.link("exe").as_os_str().as_bytes() == named.path { without_exports(pid, dir, named) } else { Ok(None) }
    }

    /// The module's symbols, if an interpreter's are among them.
    fn python_symbols<'a>(&mut self, pid: &'a Pid, module: &Module) -> Result<Option<DynamicSymbols<'a>>, Failure> {
        let addresses = module.addresses();
        let key = FxBuildHasher.hash_one((module.file_id, module.path, addresses.end.wrapping_sub(addresses.start)));
        if self.without_python.contains(&key) {
            return Ok(None);
        }
        let is_likely = is_named_like_python(module.file_name());
        let tables = match symbols::open(pid, module) {
            Ok(tables) => tables,
            // Where only the names can be seen, they decide whether anything is missed.
            Err(error) if error.is_lasting() && is_likely => return Err(error.into()),
            Err(_) => return Ok(None),
        };
        match tables {
            Tables::Elf32 if is_likely => return Err(unsupported("32-bit Python")),
            Tables::Dynamic(symbols) => match symbols.find(TELLING_SYMBOL) {
                Ok(Some(_)) => return Ok(Some(symbols)),
                Ok(None) => {}
                Err(_) => return Ok(None),
            },
            _ => {}
        }
        if self.without_python.len() >= MAX_KNOWN_MODULES {
            self.without_python.clear();
        }
        // An exec since `maps` was read could have put another program at the same address.
        if !is_likely {
            self.without_python.insert(key);
        }
        Ok(None)
    }
}

/// A program that is named like Python and exports none. Most often the loader has yet to map its libpython.
fn without_exports(pid: Pid, dir: &Dir, program: &Module) -> Result<Option<Runtime>, Failure> {
    let addresses = program.addresses();
    let table = dir.open("exe", libc::O_RDONLY).ok().and_then(|file| SymbolTable::read(file, addresses.start));
    match table {
        Some(symbols) if symbols.find(TELLING_SYMBOL)?.is_some() => {
            let candidate =
                Candidate { memory: &pid, symbols: &symbols, program_symbols: None, addresses, is_embedded: false };
            candidate.inspect().map(Some)
        }
        _ if matches!(symbols::open(&pid, program)?, Tables::Absent) => {
            Err(no_interpreter("it is linked statically and has no symbols"))
        }
        _ => Ok(None),
    }
}

/// Of a process whose `maps` are closed to us, only the names tell whether Python's stacks are being missed.
fn denied(dir: &Dir) -> Result<Option<Interpreter>, PythonGap> {
    let (name, command) = (dir.comm().unwrap_or_default(), dir.read("cmdline").unwrap_or_default());
    let names = [&name[..], command.split(|&byte| byte == 0).next().unwrap_or_default()];
    let is_python = names.into_iter().any(|name| is_named_like_python(modules::file_name(name)));
    if is_python { Err(PythonGap::Denied) } else { Ok(None) }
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
