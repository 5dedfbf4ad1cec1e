//! The names that `threading` has for an interpreter's threads.

use forkline_formats::model::text;

use super::dicts::{attribute, items, loaded_modules, module_globals, value_of};
use super::memory::{Result, if_valid};
use super::objects::Objects;

const MAX_NAME_CHARS: usize = 256;

/// Each name with its thread's `pthread_t`, from `sys.modules["threading"]._active`.
pub fn read(objects: Objects, interpreter: u64) -> Result<Vec<(u64, String)>> {
    if objects.layout.version < (3, 6) {
        return Ok(Vec::new());
    }
    let modules = loaded_modules(objects, interpreter)?;
    let threading = value_of(objects, &modules, "threading")?;
    let globals = module_globals(objects, threading)?;
    let mut names = Vec::new();
    for (ident, thread) in items(objects, value_of(objects, &globals, "_active")?)? {
        if let Some(name) = if_valid(name_of(objects, thread))? {
            names.push((objects.unsigned(ident)?, name));
        }
    }
    Ok(names)
}

fn name_of(objects: Objects, thread: u64) -> Result<String> {
    let name = objects.string(attribute(objects, thread, "_name")?)?;
    Ok(text::shorten(&text::from_bytes(&name.value), MAX_NAME_CHARS).into_owned())
}
