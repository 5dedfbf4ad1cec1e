//! The payload stands in only for a function that libc has, and that the reference would have reached.

use crate::support::{Lab, may_attach, skip_unless};

const OSRT: &str = "SELECT value FROM OSRT_API JOIN StringIds ON id = nameId";

fn with_library(name: &str, compiler: &str) -> Lab {
    let lab = Lab::new().with_build(name, &format!("{compiler} -fno-builtin -shared -fPIC -DLIBRARY"), "libown.so");
    lab.with_build(name, &format!("{compiler} -fno-builtin -Wl,--no-as-needed ./libown.so"), name)
}

#[test]
fn a_librarys_own_functions_and_data_stay_its_own() {
    for compiler in ["gcc", "gcc -Wl,-z,now", "gcc -fno-plt -fPIC", "gcc -Wl,--hash-style=sysv", "musl-gcc"] {
        let lab = with_library("namesakes", compiler);
        assert_eq!(lab.sh("./namesakes").ok().stdout, "891 3 73 43 8\n", "{compiler}");
        lab.undisturbed("./namesakes");
    }
}

#[test]
fn a_wrapper_sees_every_call_and_they_are_still_recorded() {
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
