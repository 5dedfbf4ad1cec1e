//! Puts alike processes, threads and tasks together.

use forkline_formats::model::Stack;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::words;
use crate::sources::stacks::dump::model::{Dump, ProcessDump, TaskDump, ThreadDump};

/// Threads that have the same stack, and do the same. There is at least one.
pub type ThreadGroup<'a> = Vec<(&'a ProcessDump, &'a ThreadDump)>;

/// What makes a process one of a group: the group of its parent, its program, and something that it has in common.
#[derive(PartialEq, Eq, Hash)]
struct Likeness<'a>(Parent, &'a str, Option<&'a str>, Common<'a>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Parent {
    Group(usize),
    /// It is not in the dump.
    Pid(u32),
}

#[derive(PartialEq, Eq, Hash)]
enum Common<'a> {
    Label(&'a str),
    Stack(&'a Stack),
}

/// Siblings that run one program, with the same label or a stack in common. Children of one group count as siblings.
pub fn processes(dump: &Dump) -> Vec<Vec<&ProcessDump>> {
    let mut groups: Vec<Vec<_>> = Vec::new();
    let (mut by_pid, mut by_likeness) = (FxHashMap::default(), FxHashMap::default());
    for process in &dump.processes {
        let parent = by_pid.get(&process.parent).map_or(Parent::Pid(process.parent), |&group| Parent::Group(group));
        let stacks = process.threads.iter().map(|thread| &thread.stack).filter(|stack| !stack.is_empty());
        let common = [Common::Label(&process.label)].into_iter().chain(stacks.map(Common::Stack));
        let likenesses =
            Vec::from_iter(common.map(|it| Likeness(parent, &process.program, process.problem.as_deref(), it)));
        let group = likenesses.iter().find_map(|likeness| by_likeness.get(likeness).copied()).unwrap_or(groups.len());
        if group == groups.len() {
            groups.push(Vec::new());
        }
        groups[group].push(process);
        by_pid.insert(process.pid, group);
        for likeness in likenesses {
            by_likeness.entry(likeness).or_insert(group);
        }
    }
    groups
}

/// Tasks that have the same chain of awaits, in the order of their first ones.
pub fn tasks<'a>(processes: &[&'a ProcessDump]) -> Vec<Vec<&'a TaskDump>> {
    let all = || processes.iter().flat_map(|process| &process.tasks);
    let mut groups = all().into_group_map_by(|task| &task.stack);
    all().filter_map(|task| groups.remove(&task.stack)).collect()
}

/// In the order of their first threads.
pub fn threads<'a>(processes: &[&'a ProcessDump]) -> Vec<ThreadGroup<'a>> {
    let (mut groups, mut places) = (Vec::<ThreadGroup>::new(), FxHashMap::default());
    for &process in processes {
        for thread in &process.threads {
            let wait = thread.wait.as_ref().map(|wait| (words::objects(wait), wait.is_timed));
            let place = *places.entry((&thread.stack, thread.state, &thread.problem, wait)).or_insert(groups.len());
            if place == groups.len() {
                groups.push(Vec::new());
            }
            groups[place].push((process, thread));
        }
    }
    groups
}
