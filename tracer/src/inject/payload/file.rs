//! The file from which programs load the payload.
//!
//! Its path is left in the environment of whatever outlives forkline, so no other user must ever be able to put a file
//! there. A path under `/proc/PID` may become anybody's, and root can follow it. So the file is in a folder that only
//! its owner can write to. A user who has no such folder gets a memfd: an unprivileged process cannot follow another
//! user's `/proc/PID/fd` link, so a reused pid cannot mislead it.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::unistd::{Pid, geteuid};

use super::image::write_sealed;
use crate::proc::OWN;
use crate::proc::failure::OrLog;

/// How the name of every payload's file begins.
pub const FILE_STEM: &str = "forkline-payload";
const FOLDER: &str = "forkline-hooks";
/// Any of these may be read-only, or mounted `noexec`.
const SYSTEM_FOLDERS: [&str; 4] = ["/run", "/var/lib", "/var/cache", "/dev"];

/// A file on disk is removed when this is dropped, or failing that by the next forkline.
pub(super) struct PayloadFile {
    /// Locked for as long as the file is in use.
    file: File,
    pub path: String,
    has_name: bool,
}

impl PayloadFile {
    pub fn create(image: &[u8]) -> io::Result<Self> {
        let user_folder = format!("/run/user/{}", geteuid());
        let parents = SYSTEM_FOLDERS.into_iter().chain([user_folder.as_str()]).map(Path::new);
        let mut failure = None;
        for parent in parents.filter(|parent| is_private(parent)) {
            match Self::create_in(&parent.join(FOLDER), image) {
                Ok(file) => return Ok(file),
                Err(error) => {
                    log::debug!("cannot put the payload in {parent:?}: {error}");
                    failure = Some(error);
                }
            }
        }
        match failure.filter(|_| OWN.status.has_cap_sys_ptrace()) {
            Some(error) if error.kind() == io::ErrorKind::FileTooLarge => Err(error),
            Some(error) => Err(io::Error::other(format!(
                "one of {} must be writable and allow programs: {error}",
                SYSTEM_FOLDERS.join(", ")
            ))),
            None => Self::create_in_memory(image),
        }
    }

    pub fn path_in_proc(&self) -> String {
        path_in_proc(&self.file)
    }

    fn create_in(folder: &Path, image: &[u8]) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        if !is_private(folder) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        // Another forkline must not take the new file for a stale one before it is locked.
        let folder_lock = File::open(folder)?;
        folder_lock.lock()?;
        remove_stale_files(folder)?;
        let (writer, path) =
            tempfile::Builder::new().prefix(&format!("{FILE_STEM}-")).rand_bytes(12).tempfile_in(folder)?.into_parts();
        io::Write::write_all(&mut &writer, image)?;
        writer.set_permissions(fs::Permissions::from_mode(0o500))?;
        let file = OpenOptions::new().read(true).custom_flags(libc::O_NOFOLLOW).open(&path)?;
        file.lock()?;
        // SAFETY: nothing reads the mapping. It only proves that a loader may map the file as code.
        unsafe { memmap2::MmapOptions::new().len(1).map_exec(&file) }?;
        Ok(Self { file, path: path.keep()?.display().to_string(), has_name: true })
    }

    fn create_in_memory(image: &[u8]) -> io::Result<Self> {
        let file = File::from(memfd_create(FILE_STEM, MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING)?);
        write_sealed(&file, image)?;
        Ok(Self { path: path_in_proc(&file), file, has_name: false })
    }
}

impl Drop for PayloadFile {
    fn drop(&mut self) {
        if self.has_name {
            // A file that stays is harmless, and the next forkline tries again.
            fs::remove_file(&self.path).or_log(Pid::this(), "remove the payload's file");
        }
    }
}

pub(super) fn path_in_proc(file: &File) -> String {
    format!("{}/fd/{}", OWN.path.display(), file.as_raw_fd())
}

/// Whether we own the folder, and nobody else can write to it.
fn is_private(folder: &Path) -> bool {
    fs::symlink_metadata(folder)
        .is_ok_and(|found| found.is_dir() && found.uid() == geteuid().as_raw() && found.mode() & 0o022 == 0)
}

fn is_in_use(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| file.try_lock_shared().is_err())
}

/// Removes the files of any forkline that was killed.
fn remove_stale_files(folder: &Path) -> io::Result<()> {
    let paths: Vec<PathBuf> = fs::read_dir(folder)?.flatten().map(|entry| entry.path()).collect();
    for path in paths.iter().filter(|path| !is_in_use(path)) {
        // The forkline that made the file may be removing it too.
        fs::remove_file(path).or_log(Pid::this(), "remove a stale payload file");
    }
    Ok(())
}

/// Whether `path` is that of a payload whose forkline has gone.
pub fn is_stale(path: &Path) -> bool {
    match path.parent() {
        Some(folder) if folder.ends_with(FOLDER) => !is_in_use(path),
        Some(folder) => path.starts_with("/proc") && folder.ends_with("fd") && !path.exists(),
        None => false,
    }
}
