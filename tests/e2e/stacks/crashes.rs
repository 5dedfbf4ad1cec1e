//! The stack of the thread that took a fatal signal.

use crate::support::{IS_X86, Lab, needs};

/// Checks that the closing lines have the first two of `frames`, and that `explain` has them all.
#[track_caller]
fn check_crash(lab: &Lab, command: &str, frames: &[&str]) {
    let stderr = lab.sh(&format!("ulimit -c 0; forkline profile -fo run {command} </dev/null")).stderr;
    let explanation = lab.sh("forkline explain run").ok().stdout;
    assert!(frames[..2].iter().all(|frame| stderr.contains(frame)), "{stderr}");
    assert!(frames.iter().all(|frame| explanation.contains(frame)), "{explanation}");
}

#[test]
fn a_native_crash_has_its_callers_even_in_a_static_child() {
    for compiler in ["gcc", "gcc -static"] {
        let lab = Lab::new().with_build("waits_deep", compiler, "waits").unprivileged();
        check_crash(&lab, "sh -c './waits crash; true'", &["inner", "outer", "main", "_start"]);
    }
}

#[test]
fn a_crash_in_a_python_thread_has_the_line_and_the_native_frames() {
    needs!(["python3"]);
    let lab = Lab::new().unprivileged();
    let script =
        "import ctypes, threading\ndef peek():\n    ctypes.string_at(8)\nthreading.Thread(target=peek).start()";
    std::fs::write(lab.path("job.py"), script).unwrap();
    for option in ["", "-X faulthandler"] {
        // On aarch64 `ffi_call` ends in a jump, and leaves no frame.
        let in_libffi = if IS_X86 { "ffi_call" } else { "libffi" };
        let frames = ["string_at (ctypes/__init__.py:", "SIGSEGV", "peek (job.py:3)", in_libffi];
        check_crash(&lab, &format!("/usr/bin/python3 {option} job.py"), &frames);
    }
}

#[test]
fn a_process_that_is_killed_outright_shows_where_it_was() {
    let lab = Lab::new();
    std::fs::write(lab.path("job.py"), "import os\ndef give_up():\n    os.kill(os.getpid(), 9)\ngive_up()").unwrap();
    check_crash(&lab, "python job.py", &["give_up (job.py:3)", "SIGKILL", "<module> (job.py:4)"]);
}
