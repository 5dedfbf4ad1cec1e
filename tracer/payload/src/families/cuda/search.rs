//! Where the user's libcupti may be, best first.
//!
//! The copy that the target would load itself comes first: the loader will give ours to anyone who asks for that name.

use core::ffi::CStr;
use core::ops::ControlFlow;

use forkline_wire::hook::file_name;

use crate::interpose::loader::{self, Object};
use crate::runtime::{config, environment};
use crate::sys::fixed_string::FixedString;
use crate::{arch, sys};

/// Newest first. A CUPTI that is newer than the driver fails to start, and the next is tried.
const FILE_NAMES: [&[u8]; 3] = [b"libcupti.so.13", b"libcupti.so.12", b"libcupti.so.11.8"];
const IN_SITE_PACKAGES: [&[u8]; 2] = [b"/nvidia/cu13/lib/", b"/nvidia/cuda_cupti/lib/"];
const IN_TOOLKIT: [&[u8]; 2] = [b"/lib64/", b"/extras/CUPTI/lib64/"];
const PYTHON_MINOR_VERSIONS: &[u8] = b"16 15 14 13 12 11 10 9 8";

/// Takes a path, and whether the user named it.
type Attempt<'a, T> = dyn FnMut(&CStr, bool) -> ControlFlow<T> + 'a;

fn loaded_copies() -> impl Iterator<Item = FixedString> {
    loader::objects().map(|object| object.path).filter(|path| file_name(path.bytes()).starts_with(b"libcupti"))
}

/// Calls `attempt` with each candidate, until it breaks.
pub fn try_each<T>(attempt: &mut Attempt<T>) -> ControlFlow<T> {
    if let Some(path) = config::text(&config::get().cupti_path) {
        return attempt(path, true);
    }
    for path in loaded_copies() {
        attempt(path.c_str(), false)?;
    }
    let mut search = Search(attempt);
    search.beside_loaded_libraries()?;
    let mut buffer = [0; 1024];
    let programs_prefix = sys::read_link(c"/proc/self/exe", &mut buffer).and_then(|path| before_last(path, b"/bin/"));
    let prefixes = [environment::variable(b"VIRTUAL_ENV"), programs_prefix, environment::variable(b"CONDA_PREFIX")];
    for prefix in prefixes.into_iter().flatten() {
        search.environment(prefix)?;
    }
    // With no folder, the loader looks in LD_LIBRARY_PATH and its cache.
    search.folders(b"", &[b""])?;
    let named = [environment::variable(b"CUDA_HOME"), environment::variable(b"CUDA_PATH")].into_iter().flatten();
    for root in named.chain([b"/usr/local/cuda".as_slice(), b"/opt/cuda"]) {
        search.folders(root, &IN_TOOLKIT)?;
        search.folders(root, &arch::CUDA_TARGET_LIBRARIES)?;
    }
    ControlFlow::Continue(())
}

/// What comes before the last `part` in `text`.
fn before_last<'a>(text: &'a [u8], part: &[u8]) -> Option<&'a [u8]> {
    let at = (0..text.len()).rfind(|&at| text.get(at..).is_some_and(|rest| rest.starts_with(part)))?;
    text.get(..at)
}

struct Search<'a, 'b, T>(&'a mut Attempt<'b, T>);

impl<T> Search<'_, '_, T> {
    #[inline(never)]
    fn folders(&mut self, root: &[u8], folders: &[&[u8]]) -> ControlFlow<T> {
        for name in FILE_NAMES {
            for folder in folders {
                self.0(FixedString::of(&[root, folder, name]).c_str(), false)?;
            }
        }
        ControlFlow::Continue(())
    }

    /// This needs no variable, so it also serves a worker with an empty environment.
    fn beside_loaded_libraries(&mut self) -> ControlFlow<T> {
        let mut previous = FixedString::of(&[]);
        for Object { path, .. } in loader::objects() {
            if let Some(start) = before_last(path.bytes(), b"-packages/").filter(|&start| start != previous.bytes()) {
                previous = FixedString::of(&[start]);
                self.folders(FixedString::of(&[start, b"-packages"]).bytes(), &IN_SITE_PACKAGES)?;
            }
            if let Some(folder) = before_last(path.bytes(), b"/libcudart.so") {
                self.folders(folder, &[b"/", b"/../extras/CUPTI/lib64/"])?;
            }
        }
        ControlFlow::Continue(())
    }

    /// Searches a Python virtual environment or a conda environment.
    fn environment(&mut self, prefix: &[u8]) -> ControlFlow<T> {
        for minor in PYTHON_MINOR_VERSIONS.split(|&byte| byte == b' ') {
            let packages = FixedString::of(&[prefix, b"/lib/python3.", minor, b"/site-packages"]);
            if sys::exists(packages.c_str()) {
                self.folders(packages.bytes(), &IN_SITE_PACKAGES)?;
            }
        }
        self.folders(prefix, &[b"/lib/"])
    }
}
