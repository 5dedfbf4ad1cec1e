//! What the injector needs to know of an executable.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::rc::Rc;

use goblin::container::Ctx;
use goblin::elf::program_header::PT_INTERP;
use goblin::elf::{Dynamic, ProgramHeader};
use rustc_hash::FxHashMap;

use crate::arch;
use crate::proc::Dir;

const ADDRESS_SANITIZERS: [&str; 2] = ["libasan.so", "libclang_rt.asan"];
pub(super) const LEAK_SANITIZERS: [&str; 3] = ["libasan.so", "libclang_rt.asan", "liblsan.so"];
/// A program with more code than this is not searched, and is assumed to be able to install a seccomp filter.
const MAX_SEARCHED_BYTES: usize = 2 << 20;
const MAX_CACHED: usize = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Loader {
    Glibc,
    Musl,
    /// The program is statically linked.
    None,
    /// The program is for another CPU or word size.
    #[default]
    Foreign,
}

#[derive(Debug, Default)]
pub struct Elf {
    pub loader: Loader,
    /// As in `ld.so ./program`.
    pub is_loader_itself: bool,
    /// The AddressSanitizer runtime that the program needs, which aborts unless it is the first library loaded.
    pub asan_runtime: Option<String>,
    pub has_leak_sanitizer: bool,
    /// The program may install a seccomp filter by a raw system call, which the payload would not see.
    pub may_filter_unseen: bool,
    /// Its code was searched, and has both the instruction and the number for such a call.
    pub has_raw_seccomp: bool,
}

/// Executables by device, inode and change time. A build or a script runs the same few thousands of times.
#[derive(Default)]
pub struct ElfCache(FxHashMap<(u64, u64, i64, i64), Rc<Elf>>);

impl ElfCache {
    pub fn inspect(&mut self, dir: &Dir) -> io::Result<Rc<Elf>> {
        let open = || dir.open("exe", libc::O_RDONLY);
        let metadata = std::fs::metadata(dir.path("exe")).or_else(|_| open()?.metadata())?;
        let key = (metadata.dev(), metadata.ino(), metadata.ctime(), metadata.ctime_nsec());
        if let Some(known) = self.0.get(&key) {
            return Ok(known.clone());
        }
        let file = open()?;
        // SAFETY: the kernel lets nobody write to a file that a process is running.
        let bytes = unsafe { memmap2::Mmap::map(&file) }?;
        let elf = Rc::new(parse(&bytes).map_err(io::Error::other)?);
        if self.0.len() == MAX_CACHED {
            self.0.clear();
        }
        self.0.insert(key, elf.clone());
        Ok(elf)
    }
}

/// Reads only what the loader will. Parsing the whole of a large program takes longer than starting it.
fn parse(bytes: &[u8]) -> goblin::error::Result<Elf> {
    let header = goblin::elf::Elf::parse_header(bytes)?;
    let context = Ctx::new(header.container()?, header.endianness()?);
    if header.e_machine != arch::ELF_MACHINE || !context.is_big() {
        return Ok(Elf::default());
    }
    let segments = ProgramHeader::parse(bytes, header.e_phoff as usize, header.e_phnum.into(), context)?;
    let interpreter =
        segments.iter().find(|segment| segment.p_type == PT_INTERP).and_then(|segment| bytes.get(segment.file_range()));
    let Some(dynamic) = Dynamic::parse(bytes, &segments, context)? else {
        return Ok(Elf { loader: Loader::None, ..Elf::default() });
    };
    let strings = bytes.get(dynamic.info.strtab..).and_then(|rest| rest.get(..dynamic.info.strsz)).unwrap_or_default();
    let string = |at: usize| Some(std::ffi::CStr::from_bytes_until_nul(strings.get(at..)?).ok()?.to_string_lossy());
    let needed = dynamic.dyns.iter().filter(|entry| entry.d_tag == goblin::elf::dynamic::DT_NEEDED);
    let needed: Vec<_> = needed.filter_map(|entry| string(entry.d_val as usize)).collect();
    let has = |text: &[u8], part: &str| memchr::memmem::find(text, part.as_bytes()).is_some();
    let is_one_of = |library: &str, names: &[&str]| names.iter().any(|name| library.starts_with(name));
    // A static PIE has no interpreter either, but it exports nothing.
    let loader = match interpreter {
        Some(path) if has(path, "musl") => Loader::Musl,
        Some(_) => Loader::Glibc,
        None if has(strings, "\0_rtld_global\0") => Loader::Glibc,
        None if has(strings, "\0__dls3\0") => Loader::Musl,
        None => Loader::None,
    };
    let code =
        segments.iter().filter(|segment| segment.is_executable()).filter_map(|segment| bytes.get(segment.file_range()));
    let (searched, too_large): (Vec<_>, Vec<_>) = code.partition(|code| code.len() <= MAX_SEARCHED_BYTES);
    let suspect = Vec::from_iter(searched.into_iter().filter(|code| arch::may_install_seccomp_filter(code)));
    Ok(Elf {
        loader,
        may_filter_unseen: !suspect.is_empty() || !too_large.is_empty(),
        has_raw_seccomp: suspect.into_iter().any(arch::has_syscall_instruction),
        is_loader_itself: interpreter.is_none() && loader != Loader::None,
        asan_runtime: needed.first().filter(|first| is_one_of(first, &ADDRESS_SANITIZERS)).map(|name| name.to_string()),
        has_leak_sanitizer: needed.iter().any(|library| is_one_of(library, &LEAK_SANITIZERS))
            || ["__asan_init\0", "__lsan_init\0", "__asan_option_detect_stack_use_after_return\0"]
                .iter()
                .any(|symbol| has(strings, symbol))
// A runtime that GCC links statically exports nothing, and shows only in the optional hooks it imports.
            || ["__lsan_is_turned_off\0", "__sanitizer_symbolize_code\0"].iter().all(|symbol| has(strings, symbol)),
    })
}
