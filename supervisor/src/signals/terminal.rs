//! The controlling terminal, if there is one.

use std::fs::File;

use forkline_tracer::Pid;
use forkline_tracer::proc::Dir;
use nix::sys::termios::{LocalFlags, tcgetattr};
use nix::unistd::{getpgid, getpgrp, tcgetpgrp, tcsetpgrp};

pub struct Terminal(Option<File>);

impl Terminal {
    pub fn open() -> Self {
        Self(File::open("/dev/tty").ok())
    }

    pub fn exists(&self) -> bool {
        self.0.is_some()
    }

    pub fn is_held_by(&self, group: Pid) -> bool {
        self.0.as_ref().is_some_and(|terminal| tcgetpgrp(terminal) == Ok(group))
    }

    /// If the terminal is ours and the root leads a group of its own. Returns whether it did.
    pub fn give_to(&self, root: Pid) -> bool {
        getpgid(Some(root)) == Ok(root) && self.pass(getpgrp(), root)
    }

    pub fn take_from(&self, root: Pid) {
        self.pass(root, getpgrp());
    }

    fn pass(&self, from: Pid, to: Pid) -> bool {
        self.is_held_by(from) && self.0.as_ref().is_some_and(|terminal| tcsetpgrp(terminal, to).is_ok())
    }

    /// A line editor takes the terminal out of canonical mode, and a plainer prompt blocks in a read of it.
    pub fn shows_prompt(&self, root: Pid) -> bool {
        let Some(terminal) = self.0.as_ref().filter(|_| self.is_held_by(getpgrp())) else { return false };
        let is_editing = tcgetattr(terminal).is_ok_and(|modes| !modes.local_flags.contains(LocalFlags::ICANON));
        let (dir, read_of_stdin) = (Dir::of(root), format!("{} 0x0 ", libc::SYS_read));
        let is_reading = dir.read("syscall").is_ok_and(|call| call.starts_with(read_of_stdin.as_bytes()))
            && ["/dev/pts/", "/dev/tty"].iter().any(|prefix| dir.link("fd/0").to_string_lossy().starts_with(prefix));
        is_editing || is_reading
    }
}
