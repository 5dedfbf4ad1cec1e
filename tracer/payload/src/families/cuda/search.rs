//! Where the user's libcupti may be, best first.
//!
//! The copy that the target would load itself comes first: the loader will give ours to anyone who asks for that name.

use core::ffi::CStr;
use core::ops::ControlFlow;

use forkline_wire::hook::file_name;

use crate::line::{self, Line};
use crate::loader::{self, Object};
use crate::{config, environment, sys};

/// Newest first. One that is newer than the driver fails to start, and the next is tried.
const FILE_NAMES: [&[u8]; 3] = [b"libcupti.so.13", b"libcupti.so.12", b"libcupti.so.11.8"];
const IN_SITE_PACKAGES: [&[u8]; 2] = [b"/nvidia/cu13/lib/", b"/nvidia/cuda_cupti/lib/"];
const IN_TOOLKIT: [&[u8]; 3] = [b"/lib64/", b"/extras/CUPTI/lib64/", b"/targets/x86_64-linux/lib/"];
const PYTHON_MINOR_VERSIONS: &[u8] = b"16 15 14 13 12 11 10 9 8";

/// Takes a path, and whether the user named it.
type Attempt<'a, T> = dyn FnMut(&CStr, bool) -> ControlFlow<T> + 'a;

pub fn loaded_copies() -> impl Iterator<Item = Line> {
    loader::objects().map(|object| object.path).filter(|path| file_name(path.bytes()).starts_with(b"libcupti"))
}

pub fn try_each<T>(attempt: &mut Attempt<T>) -> ControlFlow<T> {
    if let Some(path) = config::text(&config::get().cupti_path) {
        return attempt(path, true);
    }
    loaded_copies().try_for_each(|path| attempt(path.c_str(), false))?;
    let mut search = Search(attempt);
    search.beside_loaded_libraries()?;
    let mut buffer = [0; 1024];
    let programs_prefix = sys::read_link(c"/proc/self/exe", &mut buffer).and_then(|path| line::before(path, b"/bin/"));
    let prefixes = [environment::variable(b"VIRTUAL_ENV"), programs_prefix, environment::variable(b"CONDA_PREFIX")];
    prefixes.into_iter().flatten().try_for_each(|prefix| search.environment(prefix))?;
    // With no folder, the loader looks in LD_LIBRARY_PATH and its cache.
    search.folders(b"", &[b""])?;
    let named = [environment::variable(b"CUDA_HOME"), environment::variable(b"CUDA_PATH")].into_iter().flatten();
    named.chain([b"/usr/local/cuda".as_slice(), b"/opt/cuda"]).try_for_each(|root| search.folders(root, &IN_TOOLKIT))
}

struct Search<'a, 'b, T>(&'a mut Attempt<'b, T>);

impl<T> Search<'_, '_, T> {
    #[inline(never)]
    fn folders(&mut self, root: &[u8], folders: &[&[u8]]) -> ControlFlow<T> {
        for name in FILE_NAMES {
            folders.iter().try_for_each(|folder| self.0(Line::of(&[root, folder, name]).c_str(), false))?;
        }
        ControlFlow::Continue(())
    }

    /// These need no variable, so they serve a worker with an empty environment too.
    fn beside_loaded_libraries(&mut self) -> ControlFlow<T> {
        let mut previous = Line::of(&[]);
        for Object { path, .. } in loader::objects() {
            if let Some(start) = line::before(path.bytes(), b"-packages/").filter(|&start| start != previous.bytes()) {
                previous = Line::of(&[start]);
                self.folders(Line::of(&[start, b"-packages"]).bytes(), &IN_SITE_PACKAGES)?;
            }
            if let Some(folder) = line::before(path.bytes(), b"/libcudart.so") {
                self.folders(folder, &[b"/", b"/../extras/CUPTI/lib64/"])?;
            }
        }
        ControlFlow::Continue(())
    }

    /// A virtual environment, or one of conda's.
    fn environment(&mut self, prefix: &[u8]) -> ControlFlow<T> {
        for minor in PYTHON_MINOR_VERSIONS.split(|&byte| byte == b' ') {
            let packages = Line::of(&[prefix, b"/lib/python3.", minor, b"/site-packages"]);
            if sys::exists(packages.c_str()) {
                self.folders(packages.bytes(), &IN_SITE_PACKAGES)?;
            }
        }
        self.folders(prefix, &[b"/lib/"])
    }
}
