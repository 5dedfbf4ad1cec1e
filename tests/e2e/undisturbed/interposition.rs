//! The payload stands in only for a function that libc has, and that the reference would have reached.

use crate::support::{Lab, may_attach, needs, skip_unless};

const OSRT: &str = "SELECT value FROM OSRT_API JOIN StringIds ON id = nameId";

fn with_library(name: &str, compiler: &str) -> Lab {
    let lab = Lab::new().with_build(name, &format!("{compiler} -fno-builtin -shared -fPIC -DLIBRARY"), "libown.so");
    lab.with_build(name, &format!("{compiler} -fno-builtin -Wl,--no-as-needed ./libown.so"), name)
}

#[test]
fn a_librarys_own_functions_and_data_stay_its_own() {
    needs!(["musl-tools"]);
    for compiler in ["gcc", "gcc -Wl,-z,now", "gcc -fno-plt -fPIC", "gcc -Wl,--hash-style=sysv", "musl-gcc"] {
        let lab = with_library("namesakes", compiler);
        assert_eq!(lab.sh("./namesakes").ok().stdout, "891 3 73 43 8\n", "{compiler}");
        lab.undisturbed("./namesakes");
    }
}

#[test]
fn a_reference_keeps_the_version_that_it_asks_for() {
    let (name, library) = ("versioned_namesake", "gcc -fno-builtin -shared -fPIC -Wl,-z,now,--no-as-needed");
    let lab = Lab::new()
        .with_build(name, &format!("{library} -DLIBRARY -Wl,--default-symver"), "libown.so")
        .with_build(name, &format!("{library} -DUSER ./libown.so"), "user.so")
        .with_build(name, &format!("{library} -DLIBC_USER"), "libc_user.so")
        .with_build(name, "gcc", "loads_them")
        .with_build(name, "gcc -Wl,--no-as-needed,--allow-shlib-undefined ./user.so", "links_user")
        .with_build(name, "gcc -Wl,--no-as-needed ./libown.so ./libc_user.so", "links_both");
    for program in ["loads_them", "links_user", "links_both"] {
        let command = format!("./{program} ./user.so ./libc_user.so");
        assert_eq!(lab.sh(&command).ok().stdout, "7 -1 ", "{program}");
        lab.undisturbed(&command);
    }
}

/// A reference to a version that the payload lacks would go untimed.
#[test]
fn each_stand_in_has_every_version_of_libcs_function() {
    let lab = Lab::new();
    let symbols = |file: &str| format!("nm -D --defined-only {file} | grep -oE '[a-z_0-9]+@+GLIBC_[0-9.]+' | tr -s @");
    let ours = lab.profile(&format!("sh -c \"{}\"", symbols("\\$NVTX_INJECTION64_PATH"))).0.ok().stdout;
    let libcs = lab.sh(&symbols("$(gcc -print-file-name=libc.so.6)")).ok().stdout;
    let name = |symbol: &str| symbol.split('@').next().unwrap().to_owned();
    // Neither is timed, and the versions of `pthread_kill` are different functions.
    let names: Vec<_> = ours.lines().map(name).filter(|name| name != "dlopen" && name != "pthread_kill").collect();
    assert!(names.len() > 100, "{ours}");
    let lacks = |symbol: &&str| names.contains(&name(symbol)) && !ours.lines().any(|known| known == *symbol);
    assert_eq!(Vec::from_iter(libcs.lines().filter(lacks)), [""; 0]);
}

#[test]
fn a_wrapper_sees_every_call_and_they_are_still_recorded() {
    needs!(["musl-tools"]);
    for compiler in ["gcc", "gcc -Wl,-z,now", "musl-gcc"] {
        let lab = with_library("wraps_libc", compiler);
        assert_eq!(lab.sh("./wraps_libc").ok().stdout, "1 2 1 1 1 1 ", "{compiler}");
        let recorded = lab.undisturbed("./wraps_libc");
        assert_eq!(recorded.counts(), ["wrapped|1|1"], "{compiler}");
        assert!(recorded.rows(OSRT).contains(&"usleep".to_owned()), "{compiler}");
    }
}

#[test]
fn a_function_that_libc_lacks_stays_missing() {
    needs!(["musl-tools"]);
    let lab = Lab::new().with_build("asks_for_functions", "musl-gcc -fPIE -pie", "on_musl").with("asks_for_functions");
    assert!(lab.sh("./on_musl").ok().stdout.contains("__poll_chk 0 0\n"));
    lab.undisturbed("./on_musl");
    lab.undisturbed("./asks_for_functions");
}

#[test]
fn a_lock_gives_what_the_real_one_does() {
    Lab::new().with("misuses_locks").undisturbed("./misuses_locks");
}

#[test]
fn thread_sanitizer_still_sees_the_order_of_locks() {
    let lab = Lab::new().with_build("misuses_locks", "gcc -fsanitize=thread", "checked");
    let count = "setarch -R ./checked order 2>&1 | grep -c 'WARNING.*lock-order'";
    skip_unless!(lab.sh(count).stdout == "1\n", "ThreadSanitizer does not run here");
    lab.undisturbed(&format!("sh -c \"{count}\""));
}

#[test]
fn an_attach_leaves_a_librarys_own_functions_alone() {
    skip_unless!(may_attach(), "Yama forbids attaching");
    let lab = with_library("namesakes", "gcc");
    let mut job = lab.start("exec ./namesakes when-told");
    let pid = job.line();
    lab.attach(&pid, || {
        job.send("\n");
        assert_eq!(job.line(), "891 3 73 43 8");
    });
    job.finish().ok();
}
