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

const MAX_LIBRARIES: usize = 2000;
const MAX_PATH_BYTES: usize = 4096;
const MAX_NEAR_MISSES: usize = 3;

pub struct HookSearch {
    patterns: Vec<String>,
    /// A bit for each pattern that has matched somewhere.
    matched: u64,
    libraries: BTreeSet<PathBuf>,
}

impl HookSearch {
    pub fn new(patterns: Vec<String>) -> Self {
        Self { patterns, matched: 0, libraries: BTreeSet::new() }
    }

    pub fn note_matches(&mut self, bits: u64) {
        self.matched |= bits;
    }

    /// `cwd` is that of the process which has loaded the library.
    pub fn note_library(&mut self, path: Vec<u8>, cwd: &str) {
        if self.libraries.len() < MAX_LIBRARIES && path.len() < MAX_PATH_BYTES {
            self.libraries.insert(Path::new(cwd).join(OsString::from_vec(path)));
        }
    }

    pub fn unmatched(&self) -> Vec<UnmatchedHook> {
        let unmatched = self.patterns.iter().enumerate().filter(|(index, _)| self.matched >> index & 1 == 0);
        let mut nearest: Vec<_> = unmatched.map(|(_, pattern)| (pattern, BTreeSet::new())).collect();
        if nearest.is_empty() {
            return Vec::new();
        }
        for path in &self.libraries {
            let library = text::from_bytes(hook::file_name(path.as_os_str().as_bytes()));
            for_each_function(path, |name| {
                for (pattern, best) in &mut nearest {
                    if let Some(distance) = distance(pattern, name) {
                        best.insert((distance, name.len(), format!("{library}:{}", text::shorten(name, 100))));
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
    let (name, letters) = (name.to_lowercase(), glob.replace(['*', '?'], ""));
    if hook::matches(glob.as_bytes(), name.as_bytes()) {
        return (!letters.is_empty()).then_some(0);
    }
    let compared = name.get(..letters.len()).filter(|_| glob.ends_with('*')).unwrap_or(&name);
    let allowed = (letters.len() / 4).clamp(1, 3);
    let typos = (compared.len().abs_diff(letters.len()) <= allowed).then(|| strsim::osa_distance(compared, &letters));
    typos.filter(|&typos| typos <= allowed).or((letters.len() > 3 && name.contains(&letters)).then_some(allowed + 1))
}
