//! Under a tracer with no privilege, a setuid program silently gains none. So the program's first system call is turned
//! into a second exec of itself, and it is detached just before the kernel carries that out.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;

use crate::arch::{RED_ZONE_BYTES, Registers};
use crate::inject::exec::environment::injection_variable_of;
use crate::inject::exec::initial_stack::InitialStack;
use crate::inject::payload::Payload;
use crate::proc::failure::OrLog;
use crate::proc::{Dir, OWN, Status};
use crate::ptrace::remote_syscalls::RemoteSyscalls;
use crate::ptrace::stop::SyscallStop;
use crate::ptrace::tracee::Tracee;

pub struct SetuidReexec {
    initial_stack_pointer: u64,
    /// Whether the tracer could read the program's memory at the exec stop.
    is_readable: bool,
    /// Whether the first exec's own syscall-exit stop has passed.
    has_left_exec: bool,
}

impl SetuidReexec {
    /// `None` if being traced makes no difference to this program.
    pub fn new(at_exec: Registers, status: &Status, is_readable: bool) -> Option<Self> {
        let loses_privilege = !OWN.status.has_cap_sys_ptrace() && status.number("NoNewPrivs") != Some(1);
        loses_privilege.then_some(Self {
            initial_stack_pointer: at_exec.stack_pointer(),
            is_readable,
            has_left_exec: false,
        })
    }

    /// Returns `None` until the program's first system call, and then whether that has become an exec.
    pub fn on_syscall(&mut self, tracee: &Tracee, payload: Option<&Payload>) -> Option<bool> {
        if !self.has_left_exec {
            self.has_left_exec = true;
            return None;
        }
        Some(self.exec_again(tracee, payload).or_log(tracee.tid(), "make a setuid program exec again").unwrap_or(false))
    }

    fn exec_again(&self, tracee: &Tracee, payload: Option<&Payload>) -> Result<bool, Errno> {
        let registers = tracee.registers()?;
        let mut calls = RemoteSyscalls::begin(tracee, SyscallStop::Entry)?;
        // Some systems install sudo as execute-only, which hides even its name until the process is dumpable.
        let mut set_dumpable = |yes: bool| match self.is_readable {
            true => Ok(0),
            false => calls.call(libc::SYS_prctl, &[libc::PR_SET_DUMPABLE as u64, yes.into()]),
        };
        set_dumpable(true)?;
        let arguments = self.exec_arguments(tracee, &registers, payload);
        set_dumpable(false)?;
        let Some(Some(arguments)) = arguments.or_log(tracee.tid(), "prepare a setuid program's second exec") else {
            return Ok(false);
        };
        calls.enter_instead(libc::SYS_execve, &arguments)?;
        Ok(true)
    }

    /// Writes the arguments for `execve`, and returns their addresses. `None` if the executable grants no privilege.
    fn exec_arguments(
        &self,
        tracee: &Tracee,
        registers: &Registers,
        payload: Option<&Payload>,
    ) -> std::io::Result<Option<[u64; 3]>> {
        let dir = Dir::of(tracee.tid());
        let executable = dir.open("exe", libc::O_PATH)?;
        if !grants_privilege(&executable)? {
            return Ok(None);
        }
        let stack = InitialStack::read(tracee, self.initial_stack_pointer, registers.word_bytes())?;
        let path = [path_to_exec(&dir, &executable, stack.path_given_to_exec()).as_os_str().as_bytes(), b"\0"].concat();
        let path_at = (registers.stack_pointer() - RED_ZONE_BYTES - path.len() as u64 - 8) / 8 * 8;
        tracee.write(path_at, &path)?;
        // The program may start a daemon as root, which must never load a file that another user chooses.
        let is_kept =
            |&entry: &u64| payload.is_none_or(|payload| injection_variable_of(payload, stack.string(entry)).is_none());
        let envp = registers.encode_words(&Vec::from_iter(stack.envp.iter().copied().filter(is_kept).chain([0])));
        let envp_at = path_at - envp.len() as u64;
        tracee.write(envp_at, &envp)?;
        Ok(Some([path_at, stack.argv_address(), envp_at]))
    }
}

fn grants_privilege(executable: &File) -> std::io::Result<bool> {
    let path = format!("/proc/self/fd/{}\0", executable.as_raw_fd());
    // SAFETY: both names are C strings, and with a size of 0 nothing is written.
    let capabilities =
        unsafe { libc::getxattr(path.as_ptr().cast(), c"security.capability".as_ptr(), std::ptr::null_mut(), 0) };
    Ok(executable.metadata()?.mode() & (libc::S_ISUID | libc::S_ISGID) != 0 || capabilities > 0)
}

/// The path given to the first exec keeps the program's name. It will not do for a script, whose argv is rewritten.
fn path_to_exec(dir: &Dir, executable: &File, given: &Path) -> PathBuf {
    let identity = |file: std::fs::Metadata| (file.dev(), file.ino());
    let from_outside =
        dir.path(if given.is_absolute() { "root" } else { "cwd" }).join(given.strip_prefix("/").unwrap_or(given));
    let is_same = std::fs::metadata(from_outside).map(identity).ok() == executable.metadata().map(identity).ok();
    if is_same { given.to_owned() } else { dir.link("exe") }
}
