//! asyncio's suspended tasks, each with its chain of awaits. It needs Python 3.10 or later.
//!
//! A task's fields move from one release to the next and are in no header, so they are found by what they point to.

mod chains;
mod list;
mod types;

use std::hash::BuildHasher;
use std::sync::Arc;

use forkline_formats::model::{Frame, text};
use rustc_hash::FxBuildHasher;

use self::list::TaskList;
use self::types::{Class, Types};
use super::code_cache::CodeCache;
use super::memory::{Copies, Fields, Result, Span};
use super::objects::Objects;
use super::runtime::Runtime;

/// So much of a task's name tells it from an earlier task at its address. Most names are `Task-` and a number.
const NAME_BYTES: usize = 80;
const MAX_NAME_CHARS: usize = 64;

pub struct Task {
    /// No other task that is alive has it, and most that came before had another.
    pub id: u64,
    name: u64,
    /// Outermost first. It is `None` if the task moved while it was read.
    pub frames: Option<Vec<Arc<Frame>>>,
}

#[derive(Default)]
pub struct TaskReader {
    list: TaskList,
    types: Types,
}

impl TaskReader {
    /// The tasks that are suspended. `threads` are the thread states of `interpreter`.
    pub fn read(
        &mut self,
        objects: Objects,
        runtime: &Runtime,
        codes: &mut CodeCache,
        interpreter: u64,
        threads: &[u64],
    ) -> Result<Vec<Task>> {
        if objects.layout.version < (3, 10) {
            return Ok(Vec::new());
        }
        let listed = self.list.read(objects, &mut self.types, interpreter, threads)?;
        let coroutines = Vec::from_iter(listed.iter().map(|task| task.coroutine));
        let chains = chains::read(objects, runtime, codes, &mut self.types, &coroutines)?;
        let names =
            Copies::read(objects.memory, &Vec::from_iter(listed.iter().map(|task| Span::new(task.name, NAME_BYTES))))?;
        let mut tasks = Vec::new();
        for (index, (task, frames)) in listed.iter().zip(chains).enumerate() {
            if frames.as_ref().is_none_or(|frames| !frames.is_empty()) {
                let id = FxBuildHasher.hash_one((task.address, self.name_bytes(objects, names.part(index))?));
                tasks.push(Task { id, name: task.name, frames });
            }
        }
        Ok(tasks)
    }

    /// The part of a name's object that is its value. Another object follows that.
    fn name_bytes<'a>(&mut self, objects: Objects, name: &'a [u8]) -> Result<&'a [u8]> {
        let (header, characters) = (objects.layout.object_size, objects.ascii_string_size(""));
        let range = match self.types.class_of(objects, objects.layout.type_of(name))? {
            Class::Integer => header + 8..header + 12,
            _ => characters..characters.saturating_add(name.u32_at(header) as usize).min(NAME_BYTES),
        };
        Ok(name.get(range).unwrap_or_default())
    }

    /// From Python 3.12, a task has a number until somebody asks for its name.
    pub fn name_of(&mut self, objects: Objects, task: &Task) -> Result<String> {
        let name = match self.types.class_of(objects, objects.type_of(task.name)?)? {
            Class::Integer => format!("Task-{}", objects.unsigned(task.name)?),
            _ => text::from_bytes(&objects.string(task.name)?.value),
        };
        Ok(text::shorten(&name, MAX_NAME_CHARS).into_owned())
    }
}
