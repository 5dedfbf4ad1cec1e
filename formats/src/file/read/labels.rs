//! What a recording's processes are called, and the programs that each ran.

use super::recording::Recording;
use crate::model::naming::Labels;
use crate::model::{Process, Run};

impl Recording {
    fn labels(&self) -> &Labels {
        self.labels.get_or_init(|| Labels::new(&self.tree))
    }

    /// The process's life, divided among its programs.
    pub(crate) fn runs_of<'a>(&self, process: &'a Process) -> Vec<Run<'a>> {
        Run::all_of(process, self.end_of(process))
    }

    /// The program that the process ran longest.
    pub(crate) fn main_run_of<'a>(&self, process: &'a Process) -> Option<Run<'a>> {
        self.runs_of(process).into_iter().max_by_key(Run::wall_ns)
    }

    /// The name of that program.
    pub(crate) fn main_program_of<'a>(&self, process: &'a Process) -> &'a str {
        self.main_run_of(process).map_or("?", |run| run.name)
    }

    /// What tells the process from others, after its host if there are several.
    pub fn label_of(&self, process: &Process) -> String {
        self.after_host(process, self.label_without_host(process))
    }

    /// The process's label, for output that shows the host separately.
    pub(crate) fn label_without_host(&self, process: &Process) -> String {
        self.label_after(&process.earlier_programs(self.end_of(process), false), process)
    }

    /// The same with every program that the process ran before its last, however briefly.
    pub(crate) fn label_with_execs(&self, process: &Process) -> String {
        self.label_after(&process.earlier_programs(self.end_of(process), true), process)
    }

    /// The label of one program of the process.
    pub(crate) fn label_of_run(&self, process: &Process, run: &Run) -> String {
        let is_last = process.images.last().is_some_and(|last| std::ptr::eq(last, run.image));
        self.after_host(
            process,
            if is_last { self.label_after(&[], process) } else { self.labels().of_command(run.image) },
        )
    }

    fn label_after(&self, earlier: &[&str], process: &Process) -> String {
        self.labels().of(process, self.tree.parent(process), self.rank_of(process), earlier)
    }

    /// What a whole command begins with where it stands for its process: the host if there are several, and the rank.
    pub(crate) fn host_and_rank(&self, process: &Process) -> String {
        self.after_host(process, self.rank_of(process).map(|rank| format!("[rank {rank}] ")).unwrap_or_default())
    }

    fn after_host(&self, process: &Process, label: String) -> String {
        self.shown_host(process).map(|host| format!("[{host}] {label}")).unwrap_or(label)
    }
}
