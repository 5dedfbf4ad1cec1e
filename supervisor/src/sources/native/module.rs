//! One build of a program or library, shared by all the processes that map it.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU64, AtomicUsize};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use forkline_tracer::Pid;

use super::cfi::UnwindTables;
use super::debug_file;
use super::elf::{Elf, Stamp};
use super::files::{open_mapped, replaced};
use super::headers::Headers;
use super::maps::Region;
use super::symbol_data::SymbolData;
use super::symbol_table::SymbolTable;
use super::unwind_cache::UnwindCache;
use crate::sources::process_memory::Process;

/// Tables up to this size are read at once. That frees the descriptor, which would keep the file's mount busy.
const SMALL_TABLES_BYTES: u64 = 1 << 20;
const TABLES: [&str; 7] = [".eh_frame", ".eh_frame_hdr", ".debug_frame", ".symtab", ".strtab", ".dynsym", ".dynstr"];

static NEXT_ID: AtomicU64 = AtomicU64::new(0);

pub struct Module {
    /// No two modules ever have the same.
    pub id: u64,
    pub path: PathBuf,
    /// The last part of the path.
    pub name: String,
    pub headers: Headers,
    pub is_payload: bool,
    /// A file with large tables may be kept open until they are read, in case it is deleted or its container ends.
    kept: Mutex<Option<Elf>>,
    unwinding: OnceLock<Mutex<UnwindCache>>,
    /// What the sampler leaves for the symbolizer.
    symbol_source: Mutex<Option<SymbolSource>>,
    symbols: OnceLock<SymbolTable>,
    error: OnceLock<String>,
    /// A thread that had a frame here lately. Files are looked for in its root.
    last_user: AtomicI32,
    symbol_bytes: AtomicUsize,
}

enum SymbolSource {
    Read(SymbolData),
    InFile(Region, Option<Stamp>),
}

impl Module {
    pub fn new(region: &Region, headers: Headers) -> Self {
        let name = region.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            path: region.path.clone(),
            is_payload: name == "memfd:forkline" || name.trim_start_matches("memfd:").starts_with("forkline-payload"),
            name,
            headers,
            kept: Mutex::default(),
            unwinding: OnceLock::new(),
            symbol_source: Mutex::default(),
            symbols: OnceLock::new(),
            error: OnceLock::new(),
            last_user: AtomicI32::new(0),
            symbol_bytes: AtomicUsize::new(0),
        }
    }

    pub fn is_read(&self) -> bool {
        self.unwinding.get().is_some()
    }

    /// Reads the tables now if they are small. Otherwise keeps the file open, if `may_keep`.
    pub fn offer(&self, elf: Elf, may_keep: impl FnOnce(&Elf) -> bool) {
        if has_small_tables(&elf) {
            self.read(&elf, true);
        } else if may_keep(&elf) {
            *lock(&self.kept) = Some(elf);
        }
    }

    /// Reads the unwind tables, from the file that is open or else from the one that `open` gives.
    pub fn read_for_frame(
        &self,
        region: &Region,
        open: impl FnOnce() -> io::Result<Elf>,
        may_keep: impl FnOnce(&Elf) -> bool,
    ) {
        let kept = lock(&self.kept).take();
        let was_kept = kept.is_some();
        match kept.map_or_else(open, Ok) {
            Ok(elf) if has_small_tables(&elf) => self.read(&elf, true),
            Ok(elf) => {
                self.read(&elf, false);
                *lock(&self.symbol_source) = Some(SymbolSource::InFile(region.clone(), elf.stamp()));
                if was_kept || may_keep(&elf) {
                    *lock(&self.kept) = Some(elf);
                }
            }
            Err(error) => self.give_up(&error),
        }
    }

    fn read(&self, elf: &Elf, with_symbols: bool) {
        if with_symbols {
            let data = self.or_report(elf, SymbolData::read(elf));
            self.symbol_bytes.store(data.bytes(), Relaxed);
            *lock(&self.symbol_source) = Some(SymbolSource::Read(data));
        }
        self.unwinding.get_or_init(|| UnwindCache::new(self.or_report(elf, UnwindTables::read(elf))).into());
    }

    fn or_report<T: Default>(&self, elf: &Elf, table: io::Result<T>) -> T {
        elf.check_unchanged().and(table).unwrap_or_else(|error| {
            self.report(&error);
            T::default()
        })
    }

    /// Leaves the module with no tables.
    pub fn give_up(&self, error: &io::Error) {
        self.report(error);
        self.unwinding.get_or_init(Mutex::default);
    }

    pub fn report(&self, error: &io::Error) {
        self.error.get_or_init(|| format!("{}: {error}", self.path.display()));
    }

    /// The path, and the first thing that went wrong in reading it.
    pub fn error(&self) -> Option<&str> {
        self.error.get().map(String::as_str)
    }

    pub fn close(&self) {
        *lock(&self.kept) = None;
    }

    pub fn has_descriptor(&self) -> bool {
        lock(&self.kept).is_some()
    }

    /// Roughly how much memory it takes.
    pub fn bytes(&self) -> usize {
        self.symbol_bytes.load(Relaxed) + self.unwinding().map_or(0, |cache| cache.bytes())
    }

    /// Only the sampler's thread takes this lock. `None` until the tables are read.
    pub fn unwinding(&self) -> Option<MutexGuard<'_, UnwindCache>> {
        self.unwinding.get().map(lock)
    }

    pub fn set_last_user(&self, tid: Pid) {
        self.last_user.store(tid.as_raw(), Relaxed);
    }

    /// The first call is slow, and closes the file.
    pub fn symbols(&self) -> &SymbolTable {
        self.symbols.get_or_init(|| {
            let source = lock(&self.symbol_source).take();
            let user = Pid::from_raw(self.last_user.load(Relaxed));
            let mut data = match source {
                Some(SymbolSource::Read(data)) => data,
                Some(SymbolSource::InFile(region, stamp)) => self.read_symbols(user, &region, stamp),
                None => SymbolData::default(),
            };
            if data.full.is_none() {
                data.full = debug_file::find_symbols(user, &self.path, &self.headers.build_id, &data.debug_link);
            }
            let table = SymbolTable::new(data, &self.headers);
            self.symbol_bytes.store(table.bytes(), Relaxed);
            table
        })
    }

    fn read_symbols(&self, user: Pid, region: &Region, stamp: Option<Stamp>) -> SymbolData {
        let reopen = || {
            let elf = open_mapped(Process::new(user), region, Some(&self.headers))?;
            if elf.stamp() == stamp || !self.headers.build_id.is_empty() { Ok(elf) } else { Err(replaced()) }
        };
        let kept = lock(&self.kept).take();
        match kept.map_or_else(reopen, Ok) {
            Ok(elf) => self.or_report(&elf, SymbolData::read(&elf)),
            Err(error) => {
                self.report(&error);
                SymbolData::default()
            }
        }
    }
}

/// True of any image in memory, which has no sections and cannot wait.
fn has_small_tables(elf: &Elf) -> bool {
    let lens = TABLES.iter().filter_map(|name| elf.section(name)).map(|section| section.len);
    lens.fold(0, u64::saturating_add) <= SMALL_TABLES_BYTES
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
