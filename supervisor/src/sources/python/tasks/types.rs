//! Tells the types that a task leads to by their names, since most have no symbol.

use rustc_hash::FxHashMap;

use crate::sources::python::memory::{Result, if_valid};
use crate::sources::python::objects::Objects;

const MAX_TYPES: usize = 4096;
const MAX_NAME_BYTES: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// A coroutine or a generator of either kind. All have the same fields.
    Generator,
    /// Its first field is such an object, which it drives.
    Wrapper,
    Integer,
    Other,
}

#[derive(Default)]
pub struct Types(FxHashMap<u64, Class>);

impl Types {
    pub fn class_of(&mut self, objects: Objects, type_address: u64) -> Result<Class> {
        if let Some(&class) = self.0.get(&type_address) {
            return Ok(class);
        }
        let name_at = if_valid(objects.memory.word(type_address, objects.layout.object_size + 8))?;
        let name = name_at.map_or(Ok(Vec::new()), |at| objects.memory.bytes_up_to(at, MAX_NAME_BYTES))?;
        let class = match name.split(|&byte| byte == 0).next().unwrap_or_default() {
            b"coroutine" | b"generator" | b"async_generator" => Class::Generator,
            b"coroutine_wrapper" | b"async_generator_asend" | b"async_generator_athrow" | b"anext_awaitable" => {
                Class::Wrapper
            }
            b"int" => Class::Integer,
            _ => Class::Other,
        };
        if self.0.len() == MAX_TYPES {
            self.0.clear();
        }
        self.0.insert(type_address, class);
        Ok(class)
    }
}
