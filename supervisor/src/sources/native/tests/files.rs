//! Files that are replaced, deleted, damaged or large.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use forkline_tracer::Pid;
use nix::sys::memfd::{MFdFlags, memfd_create};

use super::super::Modules;
use super::super::cfi::UnwindTables;
use super::super::elf::Elf;
use super::super::files::{is_on_root_mount, open_regular};
use super::super::symbol_data::SymbolData;
use super::super::symbol_table::SymbolTable;
use super::subject::{NESTED, Subject, assert_whole, compile, names, run};
use crate::sources::process_memory::Process;

const LOADS_PLUGIN: &str = r#"int main(void) {
    for (;;) {
        void *plugin = dlopen("./plugin.so", RTLD_NOW);
        ((void (*)(void))dlsym(plugin, "enter"))();
        dlclose(plugin);
        BLOCK();
    }
}"#;

fn plugin(name: &str) -> String {
    format!("static KEEP void {name}(void) {{ BLOCK(); }} void enter(void) {{ {name}(); USE(0); }}")
}

/// The same sequence at each run.
pub fn random_numbers() -> impl FnMut() -> usize {
    let mut state = 1_u64;
    move || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize
    }
}

fn large_program(folder: &Path) -> PathBuf {
    compile(folder, "program", "cc -O2", &format!("int {}; {NESTED}", "x".repeat(1 << 20))).canonicalize().unwrap()
}

fn is_open(path: &Path) -> bool {
    fs::read_dir("/proc/self/fd")
        .unwrap()
        .flatten()
        .any(|entry| fs::read_link(entry.path()).is_ok_and(|link| link == path))
}

#[test]
fn a_rebuilt_path_is_another_module() {
    for command in ["cc -O2", "cc -O2 -Wl,--build-id=none"] {
        let (folder, mut modules) = (tempfile::tempdir().unwrap(), Modules::default());
        for name in ["alpha", "gamma"] {
            let program = compile(folder.path(), "program", command, &NESTED.replace("inner", name));
            assert_whole(&Subject::start(&program).next_stack(&mut modules), &format!("outer {name} read"));
        }
    }
}

#[test]
fn a_running_program_keeps_its_names_when_it_is_replaced() {
    for command in ["cc -O2", "cc -O2 -Wl,--build-id=none"] {
        let folder = tempfile::tempdir().unwrap();
        let mut subject = Subject::start(&compile(folder.path(), "program", command, NESTED));
        let registers = subject.blocked();
        compile(folder.path(), "program", command, &NESTED.replace("inner", "other"));
        assert_whole(&subject.space.unwind(&mut Modules::default(), registers, &[]), "main outer inner read");
    }
}

#[test]
fn a_plugin_that_is_loaded_in_anothers_place_has_its_own_names() {
    let (folder, mut modules) = (tempfile::tempdir().unwrap(), Modules::default());
    compile(folder.path(), "plugin.so", "cc -O2 -shared -fPIC", &plugin("alpha"));
    let mut subject = Subject::start(&compile(folder.path(), "program", "cc -O2", LOADS_PLUGIN));
    assert_whole(&subject.next_stack(&mut modules), "main enter alpha read");
    subject.resume();
    subject.blocked();
    compile(folder.path(), "plugin.so", "cc -O1 -shared -fPIC", &plugin("gamma"));
    subject.resume();
    let registers = subject.blocked();
    subject.space.refresh(&mut modules).unwrap();
    assert_whole(&subject.space.unwind(&mut modules, registers, &[]), "main enter gamma read");
}

#[test]
fn an_image_in_memory_has_tables_and_exported_names() {
    for style in ["gnu", "sysv"] {
        let folder = tempfile::tempdir().unwrap();
        compile(
            folder.path(),
            "plugin.so",
            &format!("cc -O2 -shared -fPIC -Wl,--hash-style={style}"),
            &plugin("alpha"),
        );
        let mut subject = Subject::start(&compile(folder.path(), "program", "cc -O2", LOADS_PLUGIN));
        let frame = subject.next_stack(&mut Modules::default()).frames.swap_remove(2);
        let process = Process::new(subject.pid);
        let image = Elf::from_memory(process, frame.pc - 1 - frame.address).unwrap();
        let function = UnwindTables::read(&image).unwrap().rule_at(frame.address).unwrap().function.unwrap();
        let symbols = SymbolTable::new(SymbolData::read(&image).unwrap(), &image.headers);
        assert_eq!(symbols.find(frame.address, None), Some((function.start, "enter".into())));
    }
}

#[test]
fn a_large_file_on_another_mount_is_not_kept_open() {
    let (folder, mut modules) = (tempfile::tempdir().unwrap(), Modules::default());
    let memory = File::from(memfd_create(c"large", MFdFlags::MFD_CLOEXEC).unwrap());
    io::copy(&mut File::open(large_program(folder.path())).unwrap(), &mut &memory).unwrap();
    let link = format!("/proc/{}/fd/{}", std::process::id(), memory.as_raw_fd());
    let mut subject = Subject::start(Path::new(&link));
    let (stack, path) = (subject.next_stack(&mut modules), fs::read_link(link).unwrap());
    drop(memory);
    assert!(!is_open(&path));
    assert_whole(&stack, "main outer inner read");
    assert!(!is_open(&path));
}

#[test]
fn a_large_file_is_open_only_until_it_is_named_or_unused() {
    let folder = tempfile::tempdir().unwrap();
    let program = large_program(folder.path());
    let may_be_kept = is_on_root_mount(Process::new(Pid::this()), &File::open(&program).unwrap());
    for is_named in [true, false] {
        let (mut subject, mut modules) = (Subject::start(&program), Modules::default());
        let stack = subject.next_stack(&mut modules);
        drop(subject);
        modules.tidy();
        assert_eq!(is_open(&program), may_be_kept);
        if is_named {
            assert_whole(&stack, "main outer inner read");
        } else {
            drop(stack);
            modules.tidy();
        }
        assert!(!is_open(&program));
    }
}

#[test]
fn a_module_with_damaged_symbols_is_reported_once() {
    let (folder, mut modules) = (tempfile::tempdir().unwrap(), Modules::default());
    let program = compile(folder.path(), "program", "cc -O2", NESTED);
    let elf = Elf::from_file(File::open(&program).unwrap()).unwrap();
    let index = elf.sections.iter().position(|section| section.kind == object::elf::SHT_SYMTAB).unwrap();
    let size_at = elf.headers.sections_offset as usize + 64 * index + 32;
    run(folder.path(), &format!("printf 12345678 | dd of=program bs=1 seek={size_at} conv=notrunc"));
    let mut subject = Subject::start(&program);
    let registers = subject.blocked();
    let mut unreadable = Vec::new();
    for _ in 0..3 {
        let stack = subject.space.unwind(&mut modules, registers, &[]);
        assert!(stack.is_whole && names(&stack).contains(" program+0x"));
        unreadable.extend(subject.space.take_unreadable());
    }
    assert_eq!(unreadable, [format!("{}: a table is too large", program.canonicalize().unwrap().display())]);
}

#[test]
fn a_fifo_is_not_opened() {
    let folder = tempfile::tempdir().unwrap();
    run(folder.path(), "mkfifo fifo");
    assert_eq!(open_regular(&folder.path().join("fifo"), 0).unwrap_err().to_string(), "not a regular file");
}

#[test]
fn damaged_files_never_panic() {
    let folder = tempfile::tempdir().unwrap();
    let path = compile(folder.path(), "program", "cc -O0 -rdynamic -Wl,-z,noseparate-code,-z,norelro", NESTED);
    let (original, mut random, mut rules) = (fs::read(&path).unwrap(), random_numbers(), 0);
    for round in 0..1500 {
        let mut bytes = original.clone();
        if round % 4 == 0 {
            // With no sections, the tables are found through the segments.
            bytes[60..62].fill(0);
        }
        for _ in 0..1 + random() % 40 {
            let (at, len) = (random() % (bytes.len() - 8), 1 << (random() % 4));
            bytes[at..at + len].fill([0, 0xff, 0x7f, random() as u8][random() % 4]);
        }
        fs::write(&path, &bytes).unwrap();
        let Ok(elf) = Elf::from_file(File::open(&path).unwrap()) else { continue };
        let tables = UnwindTables::read(&elf).unwrap_or_default();
        let symbols = SymbolTable::new(SymbolData::read(&elf).unwrap_or_default(), &elf.headers);
        for address in (0..original.len() as u64).step_by(23).chain([u64::MAX]) {
            let rule = tables.rule_at(address);
            rules += usize::from(rule.is_some());
            let registers = forkline_tracer::UnwindRegisters::from_perf(|number| u64::MAX - u64::from(number));
            rule.as_ref().and_then(|rule| rule.apply(&registers, &mut Some));
            symbols.find(address, rule.and_then(|rule| Some(rule.function?.start)));
        }
    }
    assert!(rules > 1500);
}

#[test]
fn a_library_that_is_half_mapped_is_still_its_file_and_another_build_is_not() {
    let folder = tempfile::tempdir().unwrap();
    let headers = |id: &str| {
        let library = compile(folder.path(), id, &format!("cc -shared -fPIC -Wl,--build-id=0x{id}"), &plugin("alpha"));
        Elf::from_file(File::open(library).unwrap()).unwrap().headers
    };
    let (file, rebuilt) = (headers("aaaa"), headers("bbbb"));
    let mut half_mapped = file.clone();
    half_mapped.build_id.clear();
    assert!(half_mapped.agree_with(&file) && file.without_segments().agree_with(&file));
    assert!(!rebuilt.agree_with(&file));
}
