//! Lists an interpreter's tasks: from a weak set up to Python 3.13, and from a linked list in each thread since.

use rustc_hash::FxHashSet;

use super::types::{Class, Types};
use crate::sources::python::dicts::{attribute, loaded_modules, module_globals, value_of};
use crate::sources::python::memory::{Copies, Fields, Result, Span, if_valid};
use crate::sources::python::objects::Objects;

const MAX_TASKS: usize = 1 << 16;
/// No task object is larger.
const TASK_BYTES: usize = 256;
/// A thread's list begins within this much of its state.
const THREAD_STATE_BYTES: usize = 2048;
/// The hash of a set's entry whose key has been removed.
const REMOVED: u64 = u64::MAX;

pub struct ListedTask {
    pub address: u64,
    pub coroutine: u64,
    pub name: u64,
}

/// Where the list of a thread state is, and where a task's node in that is.
#[derive(Clone, Copy)]
struct Links {
    head: usize,
    node: usize,
}

/// Each field is `None` until it has been found.
#[derive(Default)]
pub struct TaskList {
    /// `_asyncio.Task`
    task_type: Option<u64>,
    /// The set of weak references.
    set: Option<u64>,
    links: Option<Links>,
    /// The offset of a task's coroutine, which its name follows.
    coroutine: Option<usize>,
}

impl TaskList {
    pub fn read(
        &mut self,
        objects: Objects,
        types: &mut Types,
        interpreter: u64,
        threads: &[u64],
    ) -> Result<Vec<ListedTask>> {
        let task_type = match self.task_type {
            Some(known) => known,
            None => self.find_in_modules(objects, interpreter)?,
        };
        let addresses = match self.set {
            Some(set) => weak_set_members(objects, set)?,
            None => self.linked_tasks(objects, task_type, threads)?,
        };
        let copies =
            Copies::read(objects.memory, &Vec::from_iter(addresses.iter().map(|&it| Span::new(it, TASK_BYTES))))?;
        let tasks = || addresses.iter().enumerate().map(|(index, &address)| (address, copies.part(index)));
        if self.coroutine.is_none()
            && let Some((_, task)) = tasks().find(|(_, task)| objects.layout.type_of(task) == task_type)
        {
            self.coroutine = find_coroutine(objects, types, task, task_type)?;
        }
        let listed = |at| {
            tasks().map(move |(address, task)| ListedTask {
                address,
                coroutine: task.u64_at(at),
                name: task.u64_at(at + 8),
            })
        };
        Ok(self.coroutine.into_iter().flat_map(listed).collect())
    }

    /// Returns the type of tasks.
    fn find_in_modules(&mut self, objects: Objects, interpreter: u64) -> Result<u64> {
        let layout = objects.layout;
        let modules = loaded_modules(objects, interpreter)?;
        let global =
            |module, name| value_of(objects, &module_globals(objects, value_of(objects, &modules, module)?)?, name);
        if layout.version < (3, 14) {
            let name = if layout.version < (3, 12) { "_all_tasks" } else { "_scheduled_tasks" };
            self.set = Some(attribute(objects, global("asyncio.tasks", name)?, "data")?);
        }
        Ok(*self.task_type.insert(global("_asyncio", "Task")?))
    }

    /// A list that changes meanwhile may lead to a task that has left it, whose links are null.
    fn linked_tasks(&mut self, objects: Objects, task_type: u64, threads: &[u64]) -> Result<Vec<u64>> {
        let (mut tasks, mut seen) = (Vec::new(), FxHashSet::default());
        for &state in threads {
            if self.links.is_none() {
                self.links = find_links(objects, state, task_type)?;
            }
            let Some(Links { head, node }) = self.links else { continue };
            let head = state.wrapping_add(head as u64);
            let mut next = objects.memory.word(head, 0)?;
            while next != head && tasks.len() < MAX_TASKS && seen.insert(next) {
                tasks.push(next.wrapping_sub(node as u64));
                next = objects.memory.word(next, 0)?;
            }
        }
        Ok(tasks)
    }
}

fn weak_set_members(objects: Objects, set: u64) -> Result<Vec<u64>> {
    let (memory, header) = (objects.memory, objects.layout.object_size);
    // A `PySetObject` has `fill`, `used`, `mask` and `table`. Each entry of the table is a key and its hash.
    let fields = memory.bytes(set, header + 32)?;
    let (slots, table) = (fields.u64_at(header + 16).saturating_add(1), fields.u64_at(header + 24));
    let table = memory.bytes(table, 16 * slots.min(8 * MAX_TASKS as u64) as usize)?;
    let references = table.chunks(16).filter(|entry| entry.u64_at(0) != 0 && entry.u64_at(8) != REMOVED);
    let spans =
        Vec::from_iter(references.take(MAX_TASKS).map(|it| Span::new(it.u64_at(0).wrapping_add(header as u64), 8)));
    let referents = Copies::read(memory, &spans)?;
    Ok((0..spans.len()).map(|index| referents.part(index).u64_at(0)).collect())
}

/// The head is the field whose first node points back to it, and lies in a task. An empty list shows neither.
fn find_links(objects: Objects, state: u64, task_type: u64) -> Result<Option<Links>> {
    let fields = objects.memory.bytes_up_to(state, THREAD_STATE_BYTES)?;
    let around = |node: &[u8]| Span::new(node.u64_at(0).wrapping_sub(TASK_BYTES as u64), TASK_BYTES + 16);
    let nodes = Copies::read(objects.memory, &Vec::from_iter(fields.chunks(8).map(around)))?;
    Ok((0..fields.len()).step_by(8).find_map(|head| {
        let copy =
            Some(nodes.part(head / 8)).filter(|it| it.u64_at(TASK_BYTES + 8) == state.wrapping_add(head as u64))?;
        let type_at = (0..TASK_BYTES).step_by(8).rfind(|&at| copy.u64_at(at) == task_type)?;
        Some(Links { head, node: TASK_BYTES - type_at + objects.layout.object_size - 8 })
    }))
}

/// The last field that points to a coroutine. An earlier one may be the task's result.
fn find_coroutine(objects: Objects, types: &mut Types, task: &[u8], task_type: u64) -> Result<Option<usize>> {
    let header = objects.layout.object_size;
    let size = objects.memory.word(task_type, header + 16)?.min(TASK_BYTES as u64) as usize;
    for at in (header..size).step_by(8).rev() {
        if let Some(its_type) = if_valid(objects.type_of(task.u64_at(at)))?
            && types.class_of(objects, its_type)? == Class::Generator
        {
            return Ok(Some(at));
        }
    }
    Ok(None)
}
