//! Finds the `--hook` patterns that matched nowhere in the tree, and what the user may have meant.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use forkline_formats::model::{UnmatchedHook, text};
use forkline_wire::hook::{self, Pattern};
use goblin::elf::Elf;
use goblin::elf::sym::{STT_FUNC, STT_GNU_IFUNC};

use super::patterns::{MAX_NEAR_MISSES, MAX_TYPOS, Patterns, typos, without_wildcards};

const MAX_LIBRARIES: usize = 2000;
const MAX_PATH_BYTES: usize = 4096;
const MAX_NAME_CHARS: usize = 100;
/// Too many names contain a shorter pattern for that to make them near misses.
const MIN_CONTAINED_BYTES: usize = 4;

pub struct HookSearch {
    patterns: Patterns,
    libraries: BTreeSet<PathBuf>,
}

impl HookSearch {
    pub fn new(patterns: Vec<String>) -> Self {
        Self { patterns: Patterns::new(patterns), libraries: BTreeSet::new() }
    }

    pub fn note_matches(&mut self, bits: u64) {
        self.patterns.note_matches(bits);
    }

    /// `cwd` is that of the process which has loaded the library.
    pub fn note_library(&mut self, path: Vec<u8>, cwd: &str) {
        if self.libraries.len() < MAX_LIBRARIES && path.len() < MAX_PATH_BYTES {
            self.libraries.insert(Path::new(cwd).join(OsString::from_vec(path)));
        }
    }

    pub fn unmatched(&self) -> Vec<UnmatchedHook> {
        let mut nearest: Vec<_> = self.patterns.unmatched().map(|pattern| (pattern, BTreeSet::new())).collect();
        if nearest.is_empty() {
            return Vec::new();
        }
        for path in &self.libraries {
            let library = text::from_bytes(hook::file_name(path.as_os_str().as_bytes()));
            for_each_function(path, |name| {
                for (pattern, best) in &mut nearest {
                    if let Some(distance) = distance(pattern, name) {
                        best.insert((
                            distance,
                            name.len(),
                            format!("{library}:{}", text::shorten(name, MAX_NAME_CHARS)),
                        ));
                        if best.len() > MAX_NEAR_MISSES {
                            best.pop_last();
                        }
                    }
                }
            });
        }
        let report = |(pattern, best): (&String, BTreeSet<(_, _, String)>)| UnmatchedHook {
            pattern: pattern.clone(),
            near_misses: best.into_iter().map(|(.., name)| name).collect(),
        };
        nearest.into_iter().map(report).collect()
    }
}

/// The path comes from a target, so it may be anything.
fn for_each_function(path: &Path, visit: impl FnMut(&str)) -> Option<()> {
    path.metadata().ok().filter(|it| it.is_file())?;
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
    // SAFETY: it is a library that has been running, and those are replaced rather than written to.
    let bytes = unsafe { memmap2::Mmap::map(&file) }.ok()?;
    let elf = Elf::parse(&bytes).ok()?;
    let functions =
        elf.dynsyms.iter().filter(|it| it.st_shndx != 0 && [STT_FUNC, STT_GNU_IFUNC].contains(&it.st_type()));
    let names = functions.filter_map(|symbol| elf.dynstrtab.get_at(symbol.st_name));
    names.filter(|name| !hook::is_refused(name.as_bytes())).for_each(visit);
    Some(())
}

/// 0 for the right name in another library or another case, then typos, then names that contain it.
fn distance(pattern: &str, name: &str) -> Option<usize> {
    let glob = String::from_utf8_lossy(Pattern::parse(pattern.as_bytes()).symbol).to_lowercase();
    let (name, letters) = (name.to_lowercase(), without_wildcards(&glob));
    let is_contained = || letters.len() >= MIN_CONTAINED_BYTES && name.contains(&letters);
    typos(&glob, &name).filter(|_| !letters.is_empty()).or_else(|| is_contained().then_some(MAX_TYPOS + 1))
}
