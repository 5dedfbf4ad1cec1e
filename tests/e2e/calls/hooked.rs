//! `--hook`

use crate::support::{Lab, has_wide_vectors, needs, skip_unless};

const TABLE: &str = "FORKLINE_CALLS";
const HOOK: &str = "--hook 'libhooked:lib_*'";
const LINKED: &str = "-L. -Wl,-rpath,'$ORIGIN',--no-as-needed -lhooked";

fn build(compiler: &str, flags: &str) -> Lab {
    let lab = Lab::new().with_build(
        "hooked",
        &format!("{compiler} -DLIBRARY -shared -fPIC -foptimize-sibling-calls"),
        "libhooked.so",
    );
    lab.with_build("hooked", &format!("{compiler} {flags}"), "hooked")
}

#[test]
fn arguments_and_results_pass_untouched_however_the_program_is_linked() {
    for flags in ["-Wl,-z,lazy", "-Wl,-z,now,-z,relro", "-fno-plt", "-no-pie -fno-pie"] {
        let recorded = build("gcc", &format!("{flags} {LINKED}")).undisturbed_with(HOOK, "./hooked values");
        let once = ["chosen", "long", "many", "mixed", "sum", "tail"].map(|name| format!("lib_{name}|1|0"));
        let mut expected = [&once[..], &["lib_plain|4|0".to_owned()]].concat();
        expected.sort();
        assert_eq!(recorded.calls(TABLE), expected, "{flags}");
        let nested =
            "SELECT count(*) FROM FORKLINE_CALLS a, FORKLINE_CALLS b WHERE a.start < b.start AND b.end < a.end";
        assert_eq!((recorded.one::<u32>(nested), &recorded.processes[0]["events"]), (1, &10.into()));
    }
}

#[test]
fn wide_vectors_pass_untouched_even_through_a_full_ring() {
    skip_unless!(has_wide_vectors(), "this CPU has no AVX");
    let recorded = build("gcc", LINKED).undisturbed_with("--hook lib_wide --buffer-size 16k", "./hooked wide");
    assert_eq!(recorded.calls(TABLE), ["lib_wide|100000|0"]);
}

#[test]
#[cfg(target_arch = "aarch64")]
fn a_function_with_a_vector_calling_convention_is_passed_over() {
    let (lab, vector) = (Lab::new(), "__attribute__((aarch64_vector_pcs)) void lib_vector(void)");
    lab.sh(&format!("echo '{vector} {{}} void lib_plain(void) {{}}' | gcc -shared -x c - -o libhooked.so")).ok();
    let main = "void lib_plain(void); int main(void) { lib_vector(), lib_plain(); }";
    lab.sh(&format!("echo '{vector}; {main}' | gcc -x c - -o hooked {LINKED}")).ok();
    assert_eq!(lab.undisturbed_with(HOOK, "./hooked").calls(TABLE), ["lib_plain|1|0"]);
}

#[test]
fn jumps_forks_and_coroutines_work_inside_a_hooked_call() {
    let lab = build("gcc", LINKED);
    assert_eq!(lab.undisturbed_with(HOOK, "./hooked jump").calls(TABLE), ["lib_call|2|2", "lib_plain|2|0"]);
    assert_eq!(lab.undisturbed_with(HOOK, "./hooked fork").calls(TABLE), ["lib_call|1|0", "lib_plain|3|0"]);
    let calls = lab.undisturbed_with(HOOK, "./hooked coroutine").calls(TABLE);
    assert!(calls[0].starts_with("lib_call|1|") && calls[1..] == ["lib_mixed|1|0", "lib_plain|2|0"], "{calls:?}");
}

#[test]
fn exceptions_and_cancellation_unwind_through_a_hooked_call() {
    needs!(["g++"]);
    let lab = Lab::new().with_build("throws", "g++ -DLIBRARY -shared -fPIC", "libhooked.so");
    let lab = lab.with_build("throws", &format!("g++ {LINKED}"), "throws");
    let calls = lab.undisturbed_with("--hook '_Z*demo*call*,__cxa_throw'", "./throws").calls(TABLE);
    assert_eq!(calls, ["__cxa_throw|3|3", "demo::call(void (*)())|8|7"]);
}

#[test]
fn a_library_that_is_loaded_later_is_hooked_each_time_and_in_every_process() {
    needs!(["musl-tools"]);
    let command = "sh -c './hooked; env -i ./hooked now'";
    let glibc = build("gcc", "-DLOADER -Wl,-rpath,'$ORIGIN'").undisturbed_with(HOOK, command);
    assert_eq!(glibc.calls(TABLE), ["lib_plain|8|0", "lib_tail|4|0"]);
    // musl has run the library's constructor by the time that we hear of it.
    let musl = build("musl-gcc", "-DLOADER -Wl,-rpath,'$ORIGIN'").undisturbed_with(HOOK, command);
    assert_eq!(musl.calls(TABLE), ["lib_plain|4|0", "lib_tail|4|0"]);
}

#[test]
fn a_function_that_forkline_stands_in_for_counts_once() {
    let lab = Lab::new().with("blocks");
    for families in ["osrt", "none"] {
        let options = format!("-t {families} --hook libc:recv,libpthread:recv --hook pthread_mutex_lock,syscall");
        let calls = lab.undisturbed_with(&options, "./blocks each").calls(TABLE);
        assert_eq!(calls, ["pthread_mutex_lock|1|0", "recv|1|0", "syscall|2|0"], "{families}");
    }
}

#[test]
fn python_runs_with_every_function_hooked() {
    needs!(["python3"]);
    let lab = Lab::new().with("zlib_and_sqlite.py");
    let recorded = lab.undisturbed_with("--hook '*'", "/usr/bin/python3 zlib_and_sqlite.py");
    assert!(recorded.calls(TABLE).contains(&"deflateEnd|39|0".to_owned()));
}

#[test]
fn counts_equal_ltraces_for_python_with_zlib_and_sqlite() {
    needs!(["ltrace", "python3"]);
    let (lab, command) = (Lab::new().with("zlib_and_sqlite.py"), "/usr/bin/python3 zlib_and_sqlite.py");
    let summary = lab.sh(&format!("ltrace -c -e 'deflate*+inflate*+sqlite3_*' {command}")).ok().stderr;
    let rows = summary.lines().map(|line| Vec::from_iter(line.split_whitespace())).filter(|words| words.len() == 5);
    let mut expected: Vec<_> =
        rows.filter(|words| words[3].parse::<u32>().is_ok()).map(|it| format!("{}|{}|0", it[4], it[3])).collect();
    let mut calls = lab.undisturbed_with("--hook 'libz*:??flate*' --hook 'sqlite3_*'", command).calls(TABLE);
    // Its address is taken, so it is called with no PLT entry, and ltrace sees only those.
    calls.retain(|row| !row.starts_with("sqlite3_free|"));
    [&mut expected, &mut calls].into_iter().for_each(|rows| rows.sort());
    assert!(expected.len() > 30, "{summary}");
    assert_eq!(calls, expected);
}

#[test]
fn a_pattern_that_matches_nowhere_is_explained_with_near_misses() {
    let lab = build("gcc", LINKED);
    let options = "--hook lib_palin --hook libother:lib_sum --hook 'LIB_M*' --hook qqqqqq --hook lib_tail";
    let (run, recorded) = lab.profile(&format!("{options} sh -c './hooked values; true'"));
    assert!(run.stderr.contains("hook-unmatched"), "{run:?}");
    let headlines = recorded.findings("hook-unmatched").into_iter().map(|it| it.split_once(". Only").unwrap().0);
    let hints = Vec::from_iter(headlines.map(|it| it.replace(" matched no function in any process", "")));
    let expected = [
        "--hook 'lib_palin'; the nearest: libhooked.so:lib_plain",
        "--hook 'libother:lib_sum'; the nearest: libhooked.so:lib_sum",
        "--hook 'LIB_M*'; the nearest: libhooked.so:lib_many, libhooked.so:lib_mixed",
    ];
    assert!(hints.len() == 4 && hints.iter().zip(expected).all(|(hint, start)| hint.starts_with(start)), "{hints:?}");
    assert_eq!(hints[3], "--hook 'qqqqqq'");
}

#[test]
fn what_cannot_be_hooked_is_refused_before_the_command_runs() {
    let too_many = format!("{}f", "f,".repeat(64));
    for (pattern, complaint) in [
        ("setjmp", "setjmp cannot be hooked safely"),
        ("libc:vfork", "vfork cannot be hooked safely"),
        ("demo::call", "try '_Z*demo*call*'"),
        ("libz:", "give a function"),
        ("f[a", "a set of letters"),
        (&too_many, "at most 64 patterns"),
    ] {
        let run = Lab::new().sh(&format!("forkline profile --hook '{pattern}' echo ran"));
        assert!(!run.status.success() && run.stdout.is_empty() && run.stderr.contains(complaint), "{run:?}");
    }
}
