//! What cannot be sampled is explained, and never costs the recording or the job.

use nix::sys::signal::Signal;

use super::{await_function, await_output, functions, open, sample};
use crate::support::{Lab, Recorded, needs};

/// Runs the command until it has the finding, and returns the recording with the closing lines.
fn until_finding(lab: &Lab, command: &str, code: &str) -> (Recorded, String) {
    let job = sample(lab, command);
    await_output(lab, "forkline explain run", code);
    let stderr = job.finish().ok().stderr;
    (open(lab), stderr)
}

fn impostor(version: &str) -> Lab {
    let compiler = format!("gcc -rdynamic -DVERSION={version}");
    Lab::new().with_build("poses_as_python", &compiler, "impostor")
}

#[test]
fn an_unsupported_interpreter_is_a_finding() {
    let lab = impostor("0x036300f0");
    lab.sh("cp /bin/cat pypy3").ok();
    for (command, what) in [("./impostor", "Python 3.99.0"), ("./pypy3", "PyPy")] {
        let (recorded, stderr) = until_finding(&lab, command, "python-unsupported");
        let [message] = recorded.findings("python-unsupported")[..] else { panic!("{:?}", recorded.processes) };
        assert!(message.starts_with(&format!("it ran {what},")) && stderr.contains(what), "{message}\n{stderr}");
    }
}

#[test]
fn an_interpreter_that_cannot_be_found_is_a_finding() {
    let (recorded, _) = until_finding(&impostor("0x030b02f0"), "./impostor", "python-unreadable");
    assert!(recorded.findings("python-unreadable")[0].contains("no interpreter was found"));
}

#[test]
fn a_process_that_is_not_dumpable_is_a_finding() {
    needs!(["python3"]);
    let script = "import ctypes, sys; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0); sys.stdin.read()";
    let command = format!("/usr/bin/python3 -c '{script}'");
    let (recorded, _) = until_finding(&Lab::new().unprivileged(), &command, "python-unreadable");
    assert!(recorded.findings("python-unreadable")[0].contains("refused to let forkline read its memory"));
}

#[test]
fn a_stack_of_thousands_of_frames_is_read() {
    let lab = Lab::new().with("recurses.py");
    let job = sample(&lab, "python recurses.py 5000");
    await_function(&lab, "rest");
    job.finish().ok();
    assert!(open(&lab).findings("python-unreadable").is_empty());
}

#[test]
fn reads_that_fail_are_counted() {
    needs!(["python3"]);
    let script =
        "import ctypes, sys\ndef before(): input()\nbefore(); ctypes.CDLL(None).prctl(4, 0, 0, 0, 0); sys.stdin.read()";
    let lab = Lab::new().unprivileged();
    let mut job = sample(&lab, &format!("/usr/bin/python3 -c '{script}'"));
    await_function(&lab, "before");
    job.send("\n");
    await_output(&lab, "forkline explain run", "! python-samples-failed");
    let stderr = job.finish().ok().stderr;
    assert!(stderr.contains("Python samples failed"), "{stderr}");
}

#[test]
fn a_recording_that_is_cut_short_has_the_last_stacks() {
    let lab = Lab::new().with("named_threads.py");
    let mut job = sample(&lab, "python named_threads.py");
    await_function(&lab, "first");
    job.send("\n");
    await_function(&lab, "second");
    job.signal(Signal::SIGKILL);
    job.finish();
    let recorded = open(&lab);
    assert_eq!(recorded.rows("SELECT DISTINCT unfinished FROM frames WHERE name GLOB 'first *'"), ["0"]);
    assert_eq!(recorded.rows("SELECT max(unfinished) FROM frames WHERE name GLOB 'second *'"), ["1"]);
    assert_eq!(recorded.one::<u32>("SELECT sum(events) FROM FORKLINE_PROCESSES"), 0);
    assert!(recorded.findings("python-unreadable").is_empty());
}

#[test]
fn the_switch_takes_each_spelling() {
    let lab = Lab::new().with("recurses.py");
    for options in ["--python-sampling=true", "-t none --python-sampling true --python-sampling-frequency=1000"] {
        let job = sample(&lab, &format!("{options} python recurses.py 1"));
        await_function(&lab, "rest");
        job.finish().ok();
    }
    for options in ["-t none", "--python-sampling false", "--python-sampling=false --python-sampling-frequency 50"] {
        let (run, _) = lab.profile(&format!("{options} python -c 'sum(range(10**7))'"));
        assert_eq!(run.stderr.contains("has no effect without --python-sampling"), options.contains("50"), "{run:?}");
        assert!(functions(&lab, "").is_empty(), "{options}");
    }
    let refused = lab.sh("forkline profile --python-sampling --python-sampling-frequency 0 true");
    assert!(refused.status.code() == Some(2) && refused.stderr.contains("1..=2000"), "{refused:?}");
}
