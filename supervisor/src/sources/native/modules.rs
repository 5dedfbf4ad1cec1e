//! The modules of all processes.

use std::cmp::Reverse;
use std::io;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::elf::{Elf, Stamp};
use super::files::{is_on_root_mount, open_mapped, stamp_of_mapped};
use super::headers::Headers;
use super::maps::Region;
use super::module::Module;
use super::perf_map::PerfMapBudget;
use crate::sources::process_memory::Process;

const MAX_OPEN_FILES: usize = 64;
/// A large file is closed after this long, and looked for again when its tables are needed.
const MAX_TIME_OPEN: Duration = Duration::from_secs(2);
/// Over either limit, the modules that no process maps are dropped, oldest first.
const MAX_MODULES: usize = 2048;
const MAX_BYTES: usize = 128 << 20;
const EVICTION_PERIOD: Duration = Duration::from_millis(500);

/// A freed inode is soon used again, often by the next build of the same file. So the contents are part of the key.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    device: (u64, u64),
    inode: u64,
    headers: Headers,
    /// A build id does not cover the symbol table, and some files have none.
    stamp: Option<Stamp>,
}

impl Key {
    fn new(region: &Region, headers: &Headers, stamp: Option<Stamp>) -> Self {
        Self { device: region.device, inode: region.inode, headers: headers.clone(), stamp }
    }
}

#[derive(Default)]
pub struct Modules {
    /// Each with the time when a process was last found to map it.
    known: FxHashMap<Key, (Arc<Module>, Instant)>,
    /// Those that have a descriptor, and since when.
    open: Vec<(Weak<Module>, Instant)>,
    pub(super) perf_map_budget: Arc<PerfMapBudget>,
    last_eviction: Option<Instant>,
}

impl Modules {
    /// Closes files and frees tables that are no longer needed.
    pub fn tidy(&mut self) {
        let now = Instant::now();
        self.open.retain(|(module, since)| {
            let is_unused = module.strong_count() == 1;
            let Some(module) = module.upgrade() else { return false };
            if is_unused || now - *since > MAX_TIME_OPEN {
                module.close();
            }
            module.has_descriptor()
        });
        if self.last_eviction.is_none_or(|last| now - last > EVICTION_PERIOD) {
            self.last_eviction = Some(now);
            self.evict();
        }
    }

    fn evict(&mut self) {
        let unused = self.known.values().filter(|(module, _)| Arc::strong_count(module) == 1);
        let mut unused: Vec<_> = unused.map(|(module, last_used)| (*last_used, module.bytes())).collect();
        unused.sort_unstable_by_key(|&entry| Reverse(entry));
        let mut total = 0;
        for (count, (newest_dropped, bytes)) in unused.into_iter().enumerate() {
            total += bytes;
            if count >= MAX_MODULES || total > MAX_BYTES {
                self.known
                    .retain(|_, (module, last_used)| *last_used > newest_dropped || Arc::strong_count(module) > 1);
                return;
            }
        }
    }

    /// `None` if the region is not part of an ELF file. `image` is the file as the process's memory has it.
    pub(super) fn find(&mut self, process: Process, region: &Region, image: io::Result<Elf>) -> Option<Arc<Module>> {
        let image = match image {
            Err(error) if error.kind() == io::ErrorKind::Unsupported => return None,
            image => image.ok(),
        };
        if let Some(image) = &image
            && let Some(stamp) = stamp_of_mapped(process, region)
            && let Some((module, last_used)) = self.known.get_mut(&Key::new(region, &image.headers, Some(stamp)))
            && (module.is_read() || module.has_descriptor())
            && (module.error().is_none() || Arc::strong_count(module) > 1)
        {
            *last_used = Instant::now();
            return Some(module.clone());
        }
        if region.is_vdso() {
            return Some(self.insert(process, region, image?));
        }
        match (open_mapped(process, region, image.as_ref().map(|image| &image.headers)), image) {
            (Ok(elf), _) => Some(self.insert(process, region, elf)),
            (Err(error), Some(image)) => {
                let module = self.insert(process, region, image);
                report_missing_file(&module, &error);
                Some(module)
            }
            (Err(error), None) if error.kind() == io::ErrorKind::Unsupported || region.is_shared_memory() => None,
            (Err(error), None) => {
                let module = Module::new(region, Headers::default());
                module.give_up(&error);
                Some(Arc::new(module))
            }
        }
    }

    fn insert(&mut self, process: Process, region: &Region, elf: Elf) -> Arc<Module> {
        let new = || Arc::new(Module::new(region, elf.headers.clone()));
        let (module, last_used) =
            self.known.entry(Key::new(region, &elf.headers, elf.stamp())).or_insert_with(|| (new(), Instant::now()));
        // What was out of reach through one process may be in reach through this one.
        if module.error().is_some() && elf.stamp().is_some() && Arc::strong_count(module) == 1 {
            *module = new();
        }
        *last_used = Instant::now();
        let module = module.clone();
        if !module.is_read() && !module.has_descriptor() {
            module.offer(elf, |elf| self.may_keep_open(process, elf));
            self.note_descriptor(&module);
        }
        module
    }

    /// For a module that has its first frame.
    pub(super) fn read(&mut self, module: &Arc<Module>, process: Process, is_frozen: bool, region: &Region) {
        let open = || {
            open_mapped(process, region, Some(&module.headers)).or_else(|error| {
                let address = region.header_address.filter(|_| !is_frozen);
                let image = address.and_then(|address| Elf::from_memory(process, address).ok());
                let image = image.filter(|image| image.headers == module.headers);
                if image.is_some() {
                    report_missing_file(module, &error);
                }
                image.ok_or(error)
            })
        };
        module.read_for_frame(region, open, |elf| self.may_keep_open(process, elf));
        self.note_descriptor(module);
    }

    fn may_keep_open(&self, process: Process, elf: &Elf) -> bool {
        self.open.len() < MAX_OPEN_FILES && elf.file().is_some_and(|file| is_on_root_mount(process, file))
    }

    fn note_descriptor(&mut self, module: &Arc<Module>) {
        if module.has_descriptor() && !self.open.iter().any(|(open, _)| open.as_ptr() == Arc::as_ptr(module)) {
            self.open.push((Arc::downgrade(module), Instant::now()));
        }
    }
}

fn report_missing_file(module: &Module, error: &io::Error) {
    if !module.is_payload {
        module.report(&io::Error::other(format!("{error}, so some of its functions may have no names")));
    }
}
