//! The embedded payload, made ready for one run.

pub(super) mod file;
pub(super) mod image;
pub mod options;

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;

use self::file::{PayloadFile, path_in_proc};
use self::image::{image_for, write_sealed};
use self::options::PayloadOptions;
use crate::proc::Dir;

/// The payload's shared object, configured and written to a file that programs can load.
pub struct Payload {
    options: PayloadOptions,
    file: PayloadFile,
    /// Kept open: programs may open the arena's path after the recording has ended, and must find no other file.
    _arena: File,
    /// The path, device and inode of each file that a program must be able to open.
    files: [(String, u64, u64); 2],
}

impl Payload {
    /// Writes the payload's file. Programs that load it will write to `arena`.
    pub fn new(arena: &File, options: PayloadOptions) -> io::Result<Self> {
        let arena = arena.try_clone()?;
        let arena_path = path_in_proc(&arena);
        let found =
            std::fs::metadata(&arena_path).map_err(|error| io::Error::new(error.kind(), "/proc is not mounted"))?;
        let image = image_for(&options, &arena_path, [found.dev(), found.ino(), found.uid().into()]);
        let file = PayloadFile::create(&image).map_err(|error| match error.kind() {
            io::ErrorKind::FileTooLarge => io::Error::other("`ulimit -f` leaves no room for them; raise that limit"),
            _ => error,
        })?;
        let written = std::fs::metadata(&file.path)?;
        let files = [(file.path.clone(), written.dev(), written.ino()), (arena_path, found.dev(), found.ino())];
        Ok(Self { options, file, _arena: arena, files })
    }

    pub(crate) fn path(&self) -> &str {
        &self.file.path
    }

    /// A program that can open the payload by this path can open the arena too.
    pub(super) fn path_in_proc(&self) -> String {
        self.file.path_in_proc()
    }

    /// The injection variables that are to name the payload.
    pub(crate) fn variables(&self) -> &'static [&'static str] {
        self.options.variables
    }

    pub(super) fn options(&self) -> &PayloadOptions {
        &self.options
    }

    /// Whether the process that has this directory finds the payload and the arena at their paths.
    pub(super) fn is_visible_to(&self, dir: &Dir) -> bool {
        self.files.iter().all(|(path, device, inode)| {
            std::fs::metadata(dir.path(&format!("root{path}")))
                .is_ok_and(|file| (file.dev(), file.ino()) == (*device, *inode))
        })
    }

    /// Fills a tracee's memfd. The copy names no arena, because that tracee is given one by `memfd::create_arena`.
    pub(super) fn copy_to(&self, file: &File) -> io::Result<()> {
        write_sealed(file, &image_for(&self.options, "", [0; 3]))
    }
}
