//! An interactive bash on a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Child;
use std::time::{Duration, Instant};

use nix::fcntl::OFlag;
use nix::poll::{PollFd, PollFlags, poll};
use nix::pty::{PtyMaster, grantpt, posix_openpt, ptsname_r, unlockpt};

use crate::support::Lab;

const TIME_LIMIT: Duration = Duration::from_secs(30);
pub const PROMPT: &str = "outer> ";
pub const CTRL_C: &str = "\x03";
pub const CTRL_Z: &str = "\x1a";

/// Dropping it hangs up, which ends the shell's jobs.
pub struct Terminal {
    master: Option<PtyMaster>,
    shell: Child,
    screen: String,
    seen: usize,
}

impl Terminal {
    pub fn open(lab: &Lab) -> Self {
        let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let flags = OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
        let slave =
            File::from(nix::fcntl::open(&*ptsname_r(&master).unwrap(), flags, nix::sys::stat::Mode::empty()).unwrap());
        let shell = format!("exec env --default-signal PS1='{PROMPT}' TERM=dumb HISTFILE= bash --norc --noediting -ib");
        let mut command = lab.command(&shell);
        command.stdin(slave.try_clone().unwrap()).stdout(slave.try_clone().unwrap()).stderr(slave);
        // SAFETY: the child makes only system calls.
        unsafe {
            command.pre_exec(|| {
                libc::setsid();
                libc::ioctl(0, libc::TIOCSCTTY, 0);
                Ok(())
            })
        };
        let mut terminal =
            Self { master: Some(master), shell: command.spawn().unwrap(), screen: String::new(), seen: 0 };
        terminal.expect(PROMPT);
        terminal
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.master.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Types a line, and passes over its echo.
    #[track_caller]
    pub fn enter(&mut self, line: &str) -> &mut Self {
        self.press(&format!("{line}\n")).expect(line)
    }

    /// Reads on to the end of `text`.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> &mut Self {
        let (began, master) = (Instant::now(), self.master.as_mut().unwrap());
        loop {
            if let Some(at) = self.screen[self.seen..].find(text) {
                self.seen += at + text.len();
                return self;
            }
            assert!(began.elapsed() < TIME_LIMIT, "timed out waiting for {text:?} after:\n{}", self.screen);
            if poll(&mut [PollFd::new(std::os::fd::AsFd::as_fd(master), PollFlags::POLLIN)], 100u8) == Ok(1) {
                let mut bytes = [0; 4096];
                let len = master.read(&mut bytes).unwrap();
                self.screen += &String::from_utf8_lossy(&bytes[..len]);
            }
        }
    }

    #[track_caller]
    pub fn expect_status(&mut self, status: i32) -> &mut Self {
        self.expect(PROMPT).enter("echo status $?.").expect(&format!("status {status}.")).expect(PROMPT)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        drop(self.master.take());
        let _ = self.shell.wait();
    }
}
