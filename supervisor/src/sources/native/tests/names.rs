//! Symbols, debug files and JITs.

use std::fs;

use super::super::Modules;
use super::super::demangle::function_name;
use super::subject::{NESTED, Subject, assert_whole, compile, names, run};

#[test]
fn symbols_become_plain_names() {
    for (symbol, name) in [
        ("f", "f"),
        ("memcpy@@GLIBC_2.14", "memcpy"),
        ("parse.cold", "parse"),
        ("parse.part.0.cold.12", "parse.part.0"),
        ("main.coldStart", "main.coldStart"),
        ("_ZN2ns5Table4findEPKci.isra.0.cold", "ns::Table::find"),
        ("_Z3maxIiET_S0_S0_", "max<int>"),
        ("_Znwm@plt", "operator new@plt"),
        ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.123", "core::fmt::write"),
        ("_RNvCs1234_7mycrate3run", "mycrate::run"),
    ] {
        assert_eq!(function_name(symbol), name);
    }
    assert_eq!(function_name(&"é".repeat(5000)), "é".repeat(512) + "…");
}

#[test]
fn the_deepest_symbols_fit_the_naming_threads_stack() {
    // Of all kinds of nesting, these take each demangler the most stack before it reaches its own limit.
    let shapes = [["_Z1fIX", "ng", "Li1E", "", "EEvv"], ["_RINvC1a1f", "DIC1a", "l", "EEL_", "E"]];
    let (sender, names) = std::sync::mpsc::channel();
    let work = move || {
        for [head, open, middle, close, tail] in shapes {
            for depth in [10, 30, 60, 90, 160, 240, 490, 5000] {
                sender
                    .send(function_name(&[head, &open.repeat(depth), middle, &close.repeat(depth), tail].concat()))
                    .unwrap();
            }
        }
    };
    crate::sys::thread::spawn("naming", work).unwrap();
    let names = Vec::from_iter(names);
    assert!(names.len() == 16 && names[0].starts_with("f<") && names[8].starts_with("a::f"), "{names:?}");
}

#[test]
fn a_stripped_function_is_named_by_its_start() {
    let (folder, mut modules) = (tempfile::tempdir().unwrap(), Modules::default());
    let program = compile(folder.path(), "program", "cc -O2 -rdynamic", NESTED);
    run(folder.path(), "nm program | grep ' inner$' > symbol && strip program");
    let address = u64::from_str_radix(&fs::read_to_string(folder.path().join("symbol")).unwrap()[..16], 16).unwrap();
    assert_whole(&Subject::start(&program).next_stack(&mut modules), &format!("main outer program+{address:#x} read"));
}

#[test]
fn a_debug_file_is_used_only_if_it_matches() {
    for command in ["cc -O2", "cc -O2 -Wl,--build-id=none"] {
        let folder = tempfile::tempdir().unwrap();
        let program = compile(folder.path(), "program", command, NESTED);
        let split =
            "objcopy --only-keep-debug program .debug/symbols && objcopy -S --add-gnu-debuglink=.debug/symbols program";
        run(folder.path(), &format!("mkdir .debug && {split}"));
        assert_whole(&Subject::start(&program).next_stack(&mut Modules::default()), "main outer inner read");

        compile(folder.path(), ".debug/symbols", command, &format!("{NESTED} void more(void) {{}}"));
        let names = names(&Subject::start(&program).next_stack(&mut Modules::default()));
        assert!(names.contains(" program+0x") && !names.contains("inner"), "{names}");
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_jits_latest_name_wins_even_after_it_has_gone() {
    // The code is `push rbp; mov rbp, rsp; call rdi; pop rbp; ret`.
    let source = r#"static KEEP void callback(void) { BLOCK(); }
        int main(void) {
            char path[64];
            char *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            memcpy(code + 16, "\x55\x48\x89\xe5\xff\xd7\x5d\xc3", 8);
            sprintf(path, "/tmp/perf-%d.map", getpid());
            FILE *map = fopen(path, "w");
            setbuf(map, 0);
            fprintf(map, "nonsense\n%lx 100 old code\nffffffffffffffff 9 wraps\n%lx 8 ne", (long)code, (long)code + 16);
            ((void (*)(void *))(code + 16))(callback);
            fputs("w\n", map);
            ((void (*)(void *))(code + 16))(callback);
            return 0;
        }"#;
    let (folder, mut modules) = (tempfile::tempdir().unwrap(), Modules::default());
    let mut subject = Subject::start(&compile(folder.path(), "program", "cc -O2", source));
    let first = subject.next_stack(&mut modules);
    fs::remove_file(format!("/tmp/perf-{}.map", subject.pid)).unwrap();
    assert_whole(&first, "main old code callback read");
    subject.resume();
    let second = subject.next_stack(&mut modules);
    drop(subject);
    assert_whole(&second, "main new callback read");
}
