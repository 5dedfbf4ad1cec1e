//! Tells tools, such as compilers, from the user's programs. A tool is slow for what it was given, not for its
//! functions.

use rustc_hash::FxHashMap;

use crate::analysis::waits::Threads;
use crate::model::Process;

/// Parts of the paths of installed programs.
const INSTALLED: [&str; 4] = ["/usr/", "/bin/", "/sbin/", "/libexec/"];

/// How many times each executable was started.
pub(super) struct Tools<'a>(FxHashMap<&'a str, usize>);

impl<'a> Tools<'a> {
    pub fn of(threads: &Threads<'a>) -> Self {
        let mut runs = FxHashMap::default();
        for image in threads.processes.iter().flat_map(|process| process.execs()) {
            *runs.entry(&*image.program.executable).or_default() += 1;
        }
        Self(runs)
    }

    /// Whether the process is one of several runs of an installed native program. A server's forked workers are not.
    pub fn includes(&self, process: &Process) -> bool {
        let Some(path) = process.execs().last().map(|image| &*image.program.executable) else { return false };
        !process.has_python_samples
            && INSTALLED.iter().any(|part| path.contains(part))
            && self.0.get(path).is_some_and(|&runs| runs > 1)
    }
}
