//! The embedded payload, in a sealed memory file that targets open through our `/proc` directory.
//! Nothing is written to disk, so no folder needs to be writable or executable, and nobody can swap the file.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use forkline_payload::handoff::{ARENA_PATH_BYTES, ARENA_PATH_MARKER, CUPTI_PATH_BYTES, CUPTI_PATH_MARKER};
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};

use crate::proc::OWN;

static IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/payload.so"));

/// What the payload is to record.
#[derive(Clone)]
pub struct PayloadOptions {
    /// The injection variables that are to name it. There must be at least one.
    pub variables: &'static [&'static str],
    /// Shorter than [`CUPTI_PATH_BYTES`].
    pub cupti: Option<PathBuf>,
}

pub struct Payload {
    options: PayloadOptions,
    /// Keeps `path` alive.
    _file: File,
    path: String,
    identity: (u64, u64),
}

impl Payload {
    /// Programs that load it will write to `arena`, which must stay open.
    pub fn new(arena: &File, options: PayloadOptions) -> io::Result<Self> {
        let file = File::from(memfd_create(c"forkline-payload", MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING)?);
        fill(&file, &public_path(arena), &options).map_err(|error| match error.kind() {
            io::ErrorKind::FileTooLarge => io::Error::other("`ulimit -f` leaves no room for them; raise that limit"),
            _ => error,
        })?;
        let path = public_path(&file);
        let found = std::fs::metadata(&path).map_err(|error| io::Error::new(error.kind(), "/proc is not mounted"))?;
        Ok(Self { options, _file: file, path, identity: (found.dev(), found.ino()) })
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn variables(&self) -> &'static [&'static str] {
        self.options.variables
    }

    pub(super) fn is(&self, file: &std::fs::Metadata) -> bool {
        (file.dev(), file.ino()) == self.identity
    }

    /// Fills a target's own memory file. The arena reaches that target by another way.
    pub(super) fn copy_to(&self, file: &File) -> io::Result<()> {
        fill(file, "", &self.options)
    }
}

fn public_path(file: &File) -> String {
    format!("{}/fd/{}", OWN.path.display(), file.as_raw_fd())
}

fn fill(mut file: &File, arena_path: &str, options: &PayloadOptions) -> io::Result<()> {
    let cupti_path = options.cupti.as_ref().map_or(&[][..], |path| path.as_os_str().as_bytes());
    let mut image = IMAGE.to_vec();
    for (marker, room, text) in [
        (ARENA_PATH_MARKER, ARENA_PATH_BYTES, arena_path.as_bytes()),
        (CUPTI_PATH_MARKER, CUPTI_PATH_BYTES, cupti_path),
    ] {
        let at = memchr::memmem::find(IMAGE, marker).expect("the payload has the marker");
        let place = &mut image[at..at + room];
        place.fill(0);
        place[..text.len()].copy_from_slice(text);
    }
    file.write_all(&image)?;
    let seals = SealFlag::F_SEAL_WRITE | SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_GROW | SealFlag::F_SEAL_SEAL;
    Ok(fcntl(file, FcntlArg::F_ADD_SEALS(seals)).map(drop)?)
}

#[cfg(test)]
mod tests {
    use memchr::memmem;

    use super::*;

    #[test]
    fn the_payload_cannot_panic() {
        assert_eq!(memmem::find(IMAGE, b"<forkline panic>"), None);
    }

    #[test]
    fn the_payload_has_one_place_for_each_path() {
        assert_eq!(
            [ARENA_PATH_MARKER, CUPTI_PATH_MARKER].map(|marker| memmem::find_iter(IMAGE, marker).count()),
            [1, 1]
        );
    }

    #[test]
    fn the_payload_asks_libc_for_nothing_that_allocates_or_locks_in_an_event() {
        let harmless = "__errno_location bcmp clock_gettime environ getauxval gnu_get_libc_version memcmp memcpy \
                        memmove memset pthread_getcpuclockid pthread_self strlen";
        let only_at_setup = "__register_atfork dlsym";
        let elf = goblin::elf::Elf::parse(IMAGE).unwrap();
        assert_eq!(elf.libraries, [""; 0]);
        for symbol in elf.dynsyms.iter().filter(|symbol| symbol.st_shndx == 0 && symbol.st_name != 0) {
            let name = &elf.dynstrtab[symbol.st_name];
            assert!(harmless.split(' ').chain(only_at_setup.split(' ')).any(|known| known == name), "{name}");
        }
    }
}
