//! Tells whether a process has Python in it, far more cheaply than py-spy's search for an interpreter would.

use std::fs::File;
use std::os::unix::fs::MetadataExt;

use forkline_tracer::proc::Dir;
use goblin::container::Ctx;
use goblin::elf::section_header::SHT_DYNSYM;
use goblin::elf::{Elf, SectionHeader};
use memmap2::Mmap;
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    CPython,
    Unsupported(&'static str),
    Other,
}

#[derive(Clone, Copy, Default)]
struct Executable {
    is_32_bit: bool,
    /// A program with an interpreter linked in exports its API, for extension modules.
    has_python_api: bool,
}

#[derive(Default)]
pub struct Recogniser {
    /// By device, inode and time of change.
    executables: FxHashMap<(u64, u64, i64), Executable>,
}

impl Recogniser {
    pub fn judge(&mut self, dir: &Dir) -> Verdict {
        let executable = self.executable(dir).unwrap_or_default();
        let (maps, path) = (std::fs::read(dir.path("maps")).unwrap_or_default(), dir.link("exe"));
        let maps = String::from_utf8_lossy(&maps);
        let libraries = maps.lines().filter_map(|line| line.rsplit_once('/')?.1.strip_prefix("lib"));
        let names = libraries.chain(path.file_name().and_then(|name| name.to_str()));
        match names.filter_map(by_name).next().or(executable.has_python_api.then_some(Verdict::CPython)) {
            Some(Verdict::CPython) if executable.is_32_bit => Verdict::Unsupported("32-bit Python"),
            verdict => verdict.unwrap_or(Verdict::Other),
        }
    }

    fn executable(&mut self, dir: &Dir) -> Option<Executable> {
        let file = File::open(dir.path("exe")).ok()?;
        let about = file.metadata().ok()?;
        let known = self.executables.entry((about.dev(), about.ino(), about.ctime()));
        Some(*known.or_insert_with(|| inspect(&file).unwrap_or_default()))
    }
}

/// `name` is a program's, or a library's without its `lib`.
fn by_name(name: &str) -> Option<Verdict> {
    if name.starts_with("pypy") {
        return Some(Verdict::Unsupported("PyPy"));
    }
    if name.starts_with("graalpy") || name.starts_with("pythonvm.") {
        return Some(Verdict::Unsupported("GraalPy"));
    }
    let version = name.strip_prefix("python")?.split(".so").next()?.trim_end_matches(" (deleted)");
    match version.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.') {
        "t" | "td" => Some(Verdict::Unsupported("free-threaded Python")),
        "" | "m" | "d" | "u" | "dm" => Some(Verdict::CPython),
        _ => None,
    }
}

fn inspect(file: &File) -> Option<Executable> {
    // SAFETY: the kernel refuses writes to a running program. If it ends and is then cut, only the reader dies.
    let bytes = unsafe { Mmap::map(file) }.ok()?;
    let header = Elf::parse_header(&bytes).ok()?;
    let context = Ctx::new(header.container().ok()?, header.endianness().ok()?);
    let has_python_api = || {
        let sections = SectionHeader::parse(&bytes, header.e_shoff as usize, header.e_shnum.into(), context).ok()?;
        let symbols = sections.iter().find(|section| section.sh_type == SHT_DYNSYM)?;
        let names = bytes.get(sections.get(symbols.sh_link as usize)?.file_range()?)?;
        memchr::memmem::find(names, b"\0Py_GetVersion\0")
    };
    Some(Executable { is_32_bit: !context.is_big(), has_python_api: has_python_api().is_some() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn file_names_tell_interpreters_from_their_neighbours() {
        for name in ["python", "python3.11", "python3.6m.so.1.0", "python3.12 (deleted)"] {
            assert_eq!(by_name(name), Some(Verdict::CPython), "{name}");
        }
        for name in ["pypy3.9-c.so", "python3.13t", "python3.14t.so.1.0", "graalpy"] {
            assert!(matches!(by_name(name), Some(Verdict::Unsupported(_))), "{name}");
        }
        for name in ["python-lint", "boost_python311.so", "c.so.6"] {
            assert_eq!(by_name(name), None, "{name}");
        }
    }
}
