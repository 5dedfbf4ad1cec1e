//! The fields of a `status` file.

use nix::unistd::Pid;

use super::dir::{Dir, OWN};

const CAP_SYS_PTRACE: u32 = 19;
const SECCOMP_MODE_FILTER: u64 = 2;

/// The text of a `status` file, parsed on demand: the tracer reads one at most stops, and wants only a few lines.
#[derive(Default)]
pub struct Status(pub(super) String);

impl Status {
    /// A thread's name may be any bytes.
    pub(super) fn from_bytes(bytes: Vec<u8>) -> Self {
        Self(
            String::from_utf8(bytes).unwrap_or_else(|invalid| String::from_utf8_lossy(invalid.as_bytes()).into_owned()),
        )
    }

    /// The value of a field, trimmed.
    pub fn field(&self, name: &str) -> Option<&str> {
        let text = self.0.as_bytes();
        let is_whole_name =
            |&at: &usize| (at == 0 || text[at - 1] == b'\n') && text.get(at + name.len()) == Some(&b':');
        let at = memchr::memmem::find_iter(text, name).find(is_whole_name)?;
        self.0[at + name.len() + 1..].lines().next().map(str::trim)
    }

    /// The first number in a field.
    pub fn number(&self, name: &str) -> Option<u64> {
        self.field(name)?.split_whitespace().next()?.parse().ok()
    }

    /// How many times the thread has gone to sleep.
    pub(crate) fn sleep_count(&self) -> Option<u64> {
        self.number("voluntary_ctxt_switches")
    }

    /// The letter that `ps` shows.
    pub fn state(&self) -> Option<char> {
        self.field("State")?.chars().next()
    }

    /// Whether the thread is a zombie or is being reaped. Reaping may begin after the kernel has printed the state.
    pub fn has_exited(&self) -> bool {
        matches!(self.state(), Some('Z' | 'X')) || self.pid().is_none()
    }

    pub(crate) fn mask(&self, name: &str) -> u64 {
        self.field(name).and_then(|mask| u64::from_str_radix(mask, 16).ok()).unwrap_or(0)
    }

    pub(super) fn has_bit(&self, name: &str, bit: u32) -> bool {
        self.mask(name) >> bit & 1 == 1
    }

    /// The id in each PID namespace from that of `/proc` inwards. A thread that is being reaped shows 0, and has none.
    pub fn pids(&self) -> impl Iterator<Item = Pid> {
        self.field("NSpid")
            .or(self.field("Pid"))
            .unwrap_or("")
            .split_whitespace()
            .filter_map(|pid| pid.parse().ok())
            .take_while(|&pid| pid != 0)
            .map(Pid::from_raw)
    }

    /// The id in our PID namespace.
    pub fn pid(&self) -> Option<Pid> {
        self.pids().nth(OWN.depth)
    }

    /// The id in the thread's own PID namespace.
    pub fn inner_pid(&self) -> Option<Pid> {
        self.pids().last()
    }

    /// The id of the process's group in each PID namespace from ours inwards. It is 0 where the group has none.
    pub(crate) fn groups(&self) -> Vec<u32> {
        self.field("NSpgid").unwrap_or("").split_whitespace().skip(OWN.depth).map_while(|id| id.parse().ok()).collect()
    }

    /// The process that a field such as `PPid` names, by its id in our PID namespace.
    pub fn pid_field(&self, name: &str) -> Option<Pid> {
        Dir::from_proc_id(self.number(name).filter(|&pid| pid != 0)?).status().ok()?.pid()
    }

    /// The process that the thread belongs to.
    pub fn process(&self) -> Option<Pid> {
        if OWN.depth == 0 { Some(Pid::from_raw(self.number("Tgid")? as i32)) } else { self.pid_field("Tgid") }
    }

    /// Whether this process is the thread's tracer.
    pub fn is_traced_by_us(&self) -> bool {
        self.pid_field("TracerPid") == Some(nix::unistd::getpid())
    }

    /// Whether the file says which signals are caught and ignored. gVisor's does not.
    pub(crate) fn has_signal_masks(&self) -> bool {
        self.field("SigCgt").is_some()
    }

    /// Whether the kernel would discard the signal if the process were not traced.
    pub fn ignores(&self, signal: i32) -> bool {
        // The init of a PID namespace gets only the signals that it catches, and SIGSTOP from outside.
        let is_init = || self.field("NStgid").is_some_and(|ids| ids.ends_with("\t1"));
        let by_default = [libc::SIGCHLD, libc::SIGCONT, libc::SIGURG, libc::SIGWINCH].contains(&signal)
            || (is_init() && signal != libc::SIGSTOP);
        self.has_bit("SigIgn", signal as u32 - 1) || (by_default && !self.catches(signal))
    }

    /// Whether the thread has been woken by a signal that is queued only because it is traced, and has yet to take it.
    pub(crate) fn is_woken_by_ignored_signal(&self) -> bool {
        let is_pending = |bit| self.has_bit("SigPnd", bit) || self.has_bit("ShdPnd", bit);
        let wakes = |bit| is_pending(bit) && !self.has_bit("SigBlk", bit) && self.ignores(bit as i32 + 1);
        self.state() == Some('R') && (0..u64::BITS).any(wakes)
    }

    /// Whether a signal is waiting for the process that this thread does not block.
    pub(crate) fn can_take_shared_signal(&self) -> bool {
        self.mask("ShdPnd") & !self.mask("SigBlk") != 0
    }

    pub(crate) fn blocks(&self, signal: i32) -> bool {
        self.has_bit("SigBlk", signal as u32 - 1)
    }

    /// Whether the process has a handler for the signal.
    pub fn catches(&self, signal: i32) -> bool {
        self.has_bit("SigCgt", signal as u32 - 1)
    }

    /// Whether the thread is under seccomp at all, in either mode.
    pub(crate) fn has_seccomp(&self) -> bool {
        self.number("Seccomp").is_some_and(|mode| mode != 0)
    }

    /// How many seccomp filters the thread has that we do not have ourselves. Before Linux 5.9 the count is at most 1.
    pub(crate) fn own_seccomp_filters(&self) -> u64 {
        match (self.number("Seccomp"), self.number("Seccomp_filters")) {
            (None | Some(0), _) => 0,
            (Some(SECCOMP_MODE_FILTER), Some(filters)) => {
                filters.abs_diff(OWN.status.number("Seccomp_filters").unwrap_or(0))
            }
            (mode, _) => (mode != OWN.status.number("Seccomp")).into(),
        }
    }

    /// Whether the thread has a seccomp filter that we do not have ourselves.
    pub fn has_own_seccomp_filter(&self) -> bool {
        self.own_seccomp_filters() > 0
    }

    pub(crate) fn has_cap_sys_ptrace(&self) -> bool {
        self.has_bit("CapEff", CAP_SYS_PTRACE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_that_is_being_reaped_has_exited_and_has_no_ids() {
        let reaped = Status("State:\tR (running)\nPid:\t7\nNSpid:\t0\n".into());
        assert!(reaped.has_exited());
        assert_eq!(reaped.inner_pid(), None);
        assert!(!Dir::own_thread().status().unwrap().has_exited());
    }

    #[test]
    fn only_an_ignored_signal_that_can_be_taken_counts_as_waking_a_thread() {
        let is_woken = |lines: &str| Status(format!("ShdPnd:\t8000000\n{lines}")).is_woken_by_ignored_signal();
        assert!(is_woken("State:\tR"));
        assert!(!is_woken("State:\tR\nSigBlk:\t8000000"));
        assert!(!is_woken("State:\tR\nSigCgt:\t8000000"));
        assert!(!is_woken("State:\tt"));
    }
}
