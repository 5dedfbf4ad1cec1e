//! The name by which a Python program knows its process, such as `ForkPoolWorker-2`.

use forkline_formats::model::text;

use super::dicts::{Items, attribute, items, loaded_modules, module_globals, value_of, values_of};
use super::memory::{ReadError, Result};
use super::objects::Objects;

const MAX_NAME_CHARS: usize = 64;
const MAX_VARIABLES: usize = 32;

/// Reads a name from a module's globals.
type Reader = fn(Objects, &Items) -> Result<String>;

/// The modules that may know a name. A DataLoader's worker is a `multiprocessing` process too, so it comes first.
const SOURCES: [(&str, Reader); 5] = [
    ("torch.utils.data._utils.worker", data_loader_worker),
    ("billiard.process", current_process),
    ("multiprocess.process", current_process),
    ("multiprocessing.process", current_process),
    ("execnet.gateway_base", xdist_worker),
];

/// Remembers where those modules are, since `sys.modules` can have thousands to search.
#[derive(Default)]
pub struct WorkerName {
    /// The size of `sys.modules` at the last search.
    module_count: usize,
    modules: [Option<u64>; SOURCES.len()],
}

impl WorkerName {
    pub fn read(&mut self, objects: Objects, interpreter: u64) -> Option<String> {
        if objects.layout.version < (3, 6) {
            return None;
        }
        let loaded = loaded_modules(objects, interpreter).ok()?;
        if self.module_count != loaded.len() {
            self.modules = values_of(objects, &loaded, SOURCES.map(|(name, _)| name)).ok()?;
            self.module_count = loaded.len();
        }
        let read = |(module, (_, reader)): (&Option<u64>, (_, Reader))| {
            reader(objects, &module_globals(objects, (*module)?).ok()?).ok()
        };
        let name = self.modules.iter().zip(SOURCES).find_map(read)?;
        Some(text::shorten(&name, MAX_NAME_CHARS).into_owned())
    }
}

fn global_attribute(objects: Objects, globals: &Items, global: &str, name: &str) -> Result<u64> {
    attribute(objects, value_of(objects, globals, global)?, name)
}

fn data_loader_worker(objects: Objects, globals: &Items) -> Result<String> {
    Ok(format!("DataLoader worker {}", objects.unsigned(global_attribute(objects, globals, "_worker_info", "id")?)?))
}

fn current_process(objects: Objects, globals: &Items) -> Result<String> {
    let name =
        text::from_bytes(&objects.string(global_attribute(objects, globals, "_current_process", "_name")?)?.value);
    if name == "MainProcess" || name.is_empty() { Err(ReadError::Invalid) } else { Ok(name) }
}

/// A worker of pytest-xdist has its name in `os.environ`, among the last to be set.
fn xdist_worker(objects: Objects, globals: &Items) -> Result<String> {
    const VARIABLE: &[u8] = b"PYTEST_XDIST_WORKER";
    let os = module_globals(objects, value_of(objects, globals, "os")?)?;
    let variables = items(objects, global_attribute(objects, &os, "environ", "_data")?)?;
    for (key, value) in variables.into_iter().rev().take(MAX_VARIABLES) {
        if objects.bytes(key, VARIABLE.len() as u64 + 1)?.value == VARIABLE {
            return Ok(text::from_bytes(&objects.bytes(value, MAX_NAME_CHARS as u64)?.value));
        }
    }
    Err(ReadError::Invalid)
}
