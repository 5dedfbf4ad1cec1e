//! The embedded payload, in a sealed memory file that targets open through our `/proc` directory.
//! Nothing is written to disk, so no folder needs to be writable or executable, and nobody can swap the file.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use forkline_payload::handoff::{ARENA_PATH_BYTES, ARENA_PATH_MARKER};
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};

use crate::proc::OWN;

static IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/payload.so"));

pub struct Payload {
    /// Keeps `path` alive.
    _file: File,
    path: String,
    identity: (u64, u64),
}

impl Payload {
    /// Programs that load it will write to `arena`, which must stay open.
    pub fn new(arena: &File) -> io::Result<Self> {
        let file = File::from(memfd_create(c"forkline-payload", MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING)?);
        fill(&file, &public_path(arena)).map_err(|error| match error.kind() {
            io::ErrorKind::FileTooLarge => io::Error::other("`ulimit -f` leaves no room for them; raise that limit"),
            _ => error,
        })?;
        let path = public_path(&file);
        let found = std::fs::metadata(&path).map_err(|error| io::Error::new(error.kind(), "/proc is not mounted"))?;
        Ok(Self { _file: file, path, identity: (found.dev(), found.ino()) })
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub(super) fn is(&self, file: &std::fs::Metadata) -> bool {
        (file.dev(), file.ino()) == self.identity
    }

    /// Fills a target's own memory file. The arena reaches that target by another way.
    pub(super) fn copy_to(&self, file: &File) -> io::Result<()> {
        fill(file, "")
    }
}

fn public_path(file: &File) -> String {
    format!("{}/fd/{}", OWN.path.display(), file.as_raw_fd())
}

fn fill(mut file: &File, arena_path: &str) -> io::Result<()> {
    let at = memchr::memmem::find(IMAGE, ARENA_PATH_MARKER).expect("the payload has the marker");
    let mut patch = arena_path.as_bytes().to_vec();
    patch.resize(ARENA_PATH_BYTES, 0);
    for part in [&IMAGE[..at], &patch, &IMAGE[at + ARENA_PATH_BYTES..]] {
        file.write_all(part)?;
    }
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
    fn the_payload_has_one_place_for_the_arena_path() {
        assert_eq!(memmem::find_iter(IMAGE, ARENA_PATH_MARKER).count(), 1);
    }

    #[test]
    fn the_payload_asks_libc_for_nothing_that_allocates_or_locks_in_an_event() {
        let harmless = "__errno_location bcmp clock_gettime environ getauxval gnu_get_libc_version memcmp memcpy \
                        memmove memset pthread_getcpuclockid pthread_self strlen";
        let only_at_setup = "__register_atfork";
        let elf = goblin::elf::Elf::parse(IMAGE).unwrap();
        assert_eq!(elf.libraries, [""; 0]);
        for symbol in elf.dynsyms.iter().filter(|symbol| symbol.st_shndx == 0 && symbol.st_name != 0) {
            let name = &elf.dynstrtab[symbol.st_name];
            assert!(harmless.split(' ').chain(only_at_setup.split(' ')).any(|known| known == name), "{name}");
        }
    }
}
