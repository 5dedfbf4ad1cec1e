//! Where things are in a running program, and so where a thread of it may safely be made to call `dlopen`.

use std::ops::Range;
use std::sync::LazyLock;

use forkline_payload::abi::LATE_ENTRY;
use goblin::elf::program_header::PT_NOTE;
use procfs::process::{MMPermissions, MMapPath, MemoryMap};

use super::object::Object;
use crate::arch::{Gadgets, Registers, SYS_EPOLL_WAIT, SYS_FORK, SYS_POLL, SYS_SELECT, SYS_VFORK, SYSCALL_CODE};
use crate::inject::payload::file::FILE_STEM;
use crate::inject::payload::image::IMAGE;
use crate::proc::Dir;
use crate::proc::failure::OrLog;
use crate::ptrace::tracee::Tracee;

const MAX_LIBC_BYTES: usize = 4 << 20;
/// How far up the stack a signal's frame is looked for.
const HANDLER_STACK_BYTES: usize = 64 * 1024;
/// The offset of `r_state` in `r_debug`. The state is 0 unless libraries are being added or removed.
const LOADER_STATE_OFFSET: u64 = 24;
/// The futex operation with which glibc waits for a lock, and the value of a lock that has waiters.
const WAIT_FOR_LOCK: [u32; 2] = [(libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG) as u32, 2];

/// Our payload's build id, which tells it from that of another version, and the offset of its entry for an attach.
pub(super) struct Build {
    id_at: Range<usize>,
    entry: u64,
    /// The name by which the payload is loaded. No such file is ever opened.
    pub library: String,
}

pub(super) static BUILD: LazyLock<Build> = LazyLock::new(|| {
    let elf = goblin::elf::Elf::parse(IMAGE).expect("the payload is an ELF file");
    let note =
        elf.program_headers.iter().find(|segment| segment.p_type == PT_NOTE).expect("it is linked with a build id");
    let entry =
        elf.dynsyms.iter().find(|symbol| &elf.dynstrtab[symbol.st_name] == LATE_ENTRY).expect("it exports its entry");
    let id = u64::from_ne_bytes(*IMAGE[note.file_range()].last_chunk().expect("a note is longer than that"));
    Build { id_at: note.file_range(), entry: entry.st_value, library: format!("/forkline/payload-{id:016x}.so") }
});

#[derive(Clone, Copy)]
pub(super) struct Libc {
    pub errno_location: u64,
    pub dlopen: u64,
    /// Before glibc 2.34 a program may have only libc's internal `dlopen`, which has no `dlerror`.
    pub dlerror: Option<u64>,
    /// The offset from `errno` to the thread's message for `dlerror`, since glibc 2.34.
    pub dlerror_state_offset: Option<u64>,
    pub gadgets: Gadgets,
}

#[derive(Default)]
pub struct Layout {
    /// `None` while the loader is still starting the program.
    pub(super) libc: Option<Libc>,
    /// The entry of our payload, if the program has loaded this build of it.
    pub(super) entry: Option<u64>,
    loader: Range<u64>,
    loader_state: Option<u64>,
    /// libc, allocators and payloads: code that `dlopen` or the attach would enter a second time.
    non_reentrant: Vec<Range<u64>>,
    main_stack: Range<u64>,
    anonymous: Vec<Range<u64>>,
}

fn file_name(map: &MemoryMap) -> &str {
    let MMapPath::Path(path) = &map.pathname else { return "" };
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Joins the pieces of each file's segment. Patching a function, as the hooks and debuggers do, splits its mapping.
fn join_split(mut maps: Vec<MemoryMap>) -> Vec<MemoryMap> {
    maps.dedup_by(|next, map| {
        let is_piece =
            map.inode != 0 && (next.inode, next.perms, next.address.0) == (map.inode, map.perms, map.address.1);
        if is_piece {
            map.address.1 = next.address.1;
        }
        is_piece
    });
    maps
}

impl Layout {
    pub fn read(tracee: &Tracee) -> Self {
        let maps = Dir::of(tracee.tid()).process().and_then(|process| process.maps());
        let maps = maps.or_log(tracee.tid(), "read its memory map").map(|maps| join_split(maps.0));
        let mut layout = Self::default();
        // The mapping of the latest file's first page, until that file's code has been found.
        let mut file_start = None;
        let (mut libc, mut libdl, mut vdso) = (None, None, 0..0);
        for map in maps.iter().flatten() {
            if map.inode != 0 && map.offset == 0 {
                file_start = Some(map);
            }
            let extent = map.address.0..map.address.1;
            match map.pathname {
                MMapPath::Vdso => vdso = extent,
                MMapPath::Stack => layout.main_stack = extent,
                _ if map.inode == 0 => layout.anonymous.push(extent),
                _ => {}
            }
            let is_code = map.perms.contains(MMPermissions::EXECUTE | MMPermissions::PRIVATE);
            let start = file_start.take_if(|start| is_code && start.inode == map.inode);
            let Some(object) = start.and_then(|start| Object::read(tracee, start.address.0)) else { continue };
            // Only this mapping counts, since other objects may lie in the gaps between an object's segments.
            let code = map.address.0..map.address.1;
            let is_named = |stems: &[&str]| stems.iter().any(|stem| file_name(map).starts_with(stem));
            let is_payload = is_named(&["memfd:forkline", FILE_STEM]);
            if is_payload || is_named(&["libpthread", "libdl"]) || object.find(tracee, "malloc").is_some() {
                layout.non_reentrant.push(code.clone());
            }
            if is_payload && has_our_build_id(tracee, &object) {
                layout.entry = Some(object.bias + BUILD.entry);
            } else if is_named(&["libc.so.6", "libc-2."]) {
                // Libraries are mapped downwards, so this passes over a second libc from `dlmopen`.
                libc = Some((object, code));
            } else if is_named(&["libdl.so.2", "libdl-2."]) {
                libdl = Some(object);
            } else if is_named(&["ld-linux", "ld-2."]) {
                layout.loader_state = object.find(tracee, "_r_debug").map(|debug| debug + LOADER_STATE_OFFSET);
                layout.loader = code;
            }
        }
        layout.non_reentrant.push(vdso.clone());
        Self { libc: libc.and_then(|(libc, code)| Libc::find(tracee, &libc, [code, vdso], libdl.as_ref())), ..layout }
    }

    pub fn is_complete(&self) -> bool {
        self.libc.is_some()
    }

    /// The lowest address of the stack that the thread started with. `None` on any other, since a coroutine's
    /// stack may be tiny.
    pub(super) fn stack_floor(&self, registers: &Registers) -> Option<u64> {
        let thread_stack = self.anonymous.iter().find(|map| map.contains(&registers.thread_pointer()));
        let mut stacks = [&self.main_stack].into_iter().chain(thread_stack);
        stacks.find(|stack| stack.contains(&registers.stack_pointer())).map(|stack| stack.start)
    }

    /// Whether a thread with these registers can be holding none of the locks that loading a library takes.
    pub fn is_safe_point(&self, tracee: &Tracee, registers: &Registers, is_restarting: bool) -> bool {
        let address = registers.instruction_pointer();
        let is_loading = |address| tracee.read_words(address).is_ok_and(|[state]| state as u32 != 0);
        self.is_complete()
            && registers.thread_pointer() != 0
            && !self.loader.contains(&address)
            && (is_restarting || is_in_lock_free_syscall(registers) || !self.is_non_reentrant(address))
            && !self.loader_state.is_some_and(is_loading)
            && !self.has_interrupted_non_reentrant_code(tracee, registers)
    }

    fn is_non_reentrant(&self, address: u64) -> bool {
        self.loader.contains(&address) || self.non_reentrant.iter().any(|code| code.contains(&address))
    }

    /// Whether the thread seems to be in a handler that interrupted non-reentrant code, other than at a system call.
    fn has_interrupted_non_reentrant_code(&self, tracee: &Tracee, registers: &Registers) -> bool {
        let (Some(libc), Ok(stack)) = (self.libc, tracee.read(registers.stack_pointer() / 8 * 8, HANDLER_STACK_BYTES))
        else {
            return false;
        };
        let is_at_syscall = |address: u64| {
            let around = tracee.read(address.wrapping_sub(SYSCALL_CODE.len() as u64), 2 * SYSCALL_CODE.len());
            around.is_ok_and(|code| code.chunks(SYSCALL_CODE.len()).any(|bytes| SYSCALL_CODE.starts_with(bytes)))
        };
        let words = registers.decode_words(&stack);
        let mut interrupted = (0..words.len()).filter_map(|at| libc.gadgets.interrupted_address(&words[at..]));
        interrupted.any(|address| self.is_non_reentrant(address) && !is_at_syscall(address))
    }
}

fn has_our_build_id(tracee: &Tracee, payload: &Object) -> bool {
    let id = tracee.read(payload.bias + BUILD.id_at.start as u64, BUILD.id_at.len());
    id.is_ok_and(|id| id == IMAGE[BUILD.id_at.clone()])
}

/// Whether the thread is in a system call that an allocator would not make. An allocator maps memory, reads a file in
/// `/proc` and waits for its locks, but does no I/O that blocks.
fn is_in_lock_free_syscall(registers: &Registers) -> bool {
    use libc::*;
    let was_blocked = registers.will_restart() || registers.result() == -i64::from(EINTR);
    let awaits_lock = [1, 2].map(|index| registers.argument(index) as u32) == WAIT_FOR_LOCK;
    #[allow(non_upper_case_globals)]
    match registers.syscall() {
        // `fork` holds every lock of the allocator.
        None | Some(SYS_clone | SYS_clone3 | SYS_FORK | SYS_VFORK) => false,
        // A timed wait that was interrupted before goes on as `restart_syscall`, with its arguments as they were.
        Some(SYS_futex | SYS_restart_syscall) => was_blocked && !awaits_lock,
        Some(
            SYS_write | SYS_writev | SYS_pread64 | SYS_pwrite64 | SYS_sendto | SYS_recvfrom | SYS_sendmsg | SYS_recvmsg,
        ) => true,
        Some(SYS_POLL | SYS_ppoll | SYS_SELECT | SYS_pselect6 | SYS_EPOLL_WAIT | SYS_epoll_pwait | SYS_wait4) => true,
        Some(_) => was_blocked,
    }
}

impl Libc {
    fn find(tracee: &Tracee, libc: &Object, [code, vdso]: [Range<u64>; 2], libdl: Option<&Object>) -> Option<Self> {
        let find = |name| libc.find(tracee, name).or_else(|| libdl?.find(tracee, name));
        let len = ((code.end - code.start) as usize).min(MAX_LIBC_BYTES);
        let bytes = tracee.read(code.start, len).or_log(tracee.tid(), "read libc's code")?;
        let vdso_bytes = tracee.read(vdso.start, (vdso.end - vdso.start) as usize).unwrap_or_default();
        Some(Self {
            gadgets: Gadgets::find((&bytes, code.start), (&vdso_bytes, vdso.start))?,
            errno_location: find("__errno_location")?,
            dlopen: find("dlopen").or_else(|| find("__libc_dlopen_mode"))?,
            dlerror: find("dlerror"),
            dlerror_state_offset: find("__libc_dlerror_result")
                .zip(find("errno"))
                .map(|(state, errno)| state.wrapping_sub(errno)),
        })
    }
}
