//! What the path of a source file says: the part from its top package on, and who wrote it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use forkline_formats::model::CodeOrigin;
use forkline_tracer::Pid;
use forkline_tracer::proc::Dir;
use rustc_hash::FxHashMap;

const MAX_FOLDERS: usize = 4096;

/// `is_module` says whether the code is the file's top level.
pub fn origin(path: &[u8], is_module: bool) -> CodeOrigin {
    let names = Vec::from_iter(path.split(|&byte| byte == b'/'));
    let is_standard = |pair: &[&[u8]]| pair[0].starts_with(b"lib") && pair[1].starts_with(b"python");
    // An installed command is a few generated lines that call its package.
    let is_launcher = is_module && matches!(names[..], [.., b"bin", name] if !name.ends_with(b".py"));
    if is_launcher || names.iter().any(|name| matches!(*name, b"site-packages" | b"dist-packages")) {
        CodeOrigin::Package
    } else if path.starts_with(b"<frozen ") || names.windows(2).any(is_standard) {
        CodeOrigin::Standard
    } else {
        CodeOrigin::Own
    }
}

#[derive(Default)]
pub struct Packages {
    /// Whether each folder has an `__init__.py`.
    folders: FxHashMap<PathBuf, bool>,
}

impl Packages {
    /// `json/decoder.py` for `/usr/lib/python3.11/json/decoder.py`.
    pub fn shorten<'a>(&mut self, pid: Pid, path: &'a [u8]) -> &'a [u8] {
        let whole = Path::new(OsStr::from_bytes(path));
        let mut folders = whole.ancestors().skip(1);
        let outside = folders.find(|folder| folder.file_name().is_none() || !self.is_package(pid, folder));
        outside.and_then(|folder| whole.strip_prefix(folder).ok()).map_or(path, |short| short.as_os_str().as_bytes())
    }

    fn is_package(&mut self, pid: Pid, folder: &Path) -> bool {
        if let Some(&is_package) = self.folders.get(folder) {
            return is_package;
        }
        // The process may have its own mounts. Its links in /proc are gone once it has ended.
        let seen_by_process = match folder.strip_prefix("/") {
            Ok(relative) => Dir::of(pid).path("root").join(relative),
            Err(_) => Dir::of(pid).path("cwd").join(folder),
        };
        let is_package = seen_by_process.join("__init__.py").exists()
            || folder.is_absolute() && !seen_by_process.exists() && folder.join("__init__.py").exists();
        if self.folders.len() >= MAX_FOLDERS {
            self.folders.clear();
        }
        self.folders.insert(folder.to_owned(), is_package);
        is_package
    }
}
