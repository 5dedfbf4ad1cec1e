//! What a process's descriptors lead to. None is opened, so no pipe gains a reader or a writer.

use std::ffi::CString;
use std::fs;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::sys::stat::fstatat;

use super::dir::Dir;

/// Tells one file from all others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileId {
    /// The major and minor numbers of its device.
    pub device: (u32, u32),
    /// Its inode.
    pub inode: u64,
}

/// The kinds of file that are waited on in different ways.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileType {
    /// A pipe or a FIFO.
    Pipe,
    /// A socket.
    Socket,
    /// A character device.
    Device,
    /// Anything else.
    Other,
}

/// The file behind a descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpenFile {
    /// Which file it is.
    pub id: FileId,
    /// Its kind.
    pub file_type: FileType,
    /// False only for the writing end of a pipe.
    pub can_read: bool,
    /// False only for the reading end of a pipe.
    pub can_write: bool,
}

impl OpenFile {
    /// The file at a path. A plain `stat` would make NFS write out the file's pages, and would ask a FUSE server.
    pub fn at(path: &Path) -> Option<Self> {
        Self::relative_to(AT_FDCWD, path)
    }

    /// `link` is that of a descriptor.
    fn behind(folder: BorrowedFd, link: &Path) -> Option<Self> {
        let mut file = Self::relative_to(folder, link)?;
        if file.file_type == FileType::Pipe {
            // The link's own permissions are the descriptor's mode.
            let mode = fstatat(folder, link, AtFlags::AT_SYMLINK_NOFOLLOW).ok()?.st_mode;
            (file.can_read, file.can_write) = (mode & libc::S_IRUSR != 0, mode & libc::S_IWUSR != 0);
        }
        Some(file)
    }

    fn relative_to(folder: BorrowedFd, path: &Path) -> Option<Self> {
        let path = CString::new(path.as_os_str().as_bytes()).ok()?;
        let (flags, wanted) = (libc::AT_STATX_DONT_SYNC | libc::AT_NO_AUTOMOUNT, libc::STATX_TYPE | libc::STATX_INO);
        // SAFETY: zeros are a valid `statx`, the call only fills it in, and the path ends in a NUL.
        let stat = unsafe {
            let mut stat: libc::statx = std::mem::zeroed();
            let result =
                libc::syscall(libc::SYS_statx, folder.as_raw_fd(), path.as_ptr(), flags, wanted, &raw mut stat);
            (result == 0).then_some(stat)?
        };
        let file_type = match u32::from(stat.stx_mode) & libc::S_IFMT {
            libc::S_IFIFO => FileType::Pipe,
            libc::S_IFSOCK => FileType::Socket,
            libc::S_IFCHR => FileType::Device,
            _ => FileType::Other,
        };
        let id = FileId { device: (stat.stx_dev_major, stat.stx_dev_minor), inode: stat.stx_ino };
        Some(Self { id, file_type, can_read: true, can_write: true })
    }

    /// Whether it is a pipe, a FIFO or a socket.
    pub fn is_channel(&self) -> bool {
        matches!(self.file_type, FileType::Pipe | FileType::Socket)
    }
}

impl Dir {
    /// `None` if the descriptor is closed, or may not be examined.
    pub fn open_file(&self, fd: u32) -> Option<OpenFile> {
        OpenFile::behind(AT_FDCWD, &self.path(&format!("fd/{fd}")))
    }

    /// The same for many, at less cost. Those that give `None` are left out.
    pub fn open_files(&self, descriptors: Vec<u32>) -> io::Result<impl Iterator<Item = (u32, OpenFile)> + use<>> {
        let folder = fs::File::open(self.path("fd"))?;
        let examine = move |fd: u32| Some((fd, OpenFile::behind(folder.as_fd(), fd.to_string().as_ref())?));
        Ok(descriptors.into_iter().filter_map(examine))
    }

    /// The numbers of the open descriptors, lowest first.
    pub fn descriptors(&self) -> io::Result<impl Iterator<Item = u32> + use<>> {
        Ok(fs::read_dir(self.path("fd"))?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()))
    }
}
