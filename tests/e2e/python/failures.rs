//! What cannot be sampled is explained, and never costs the recording or the job.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{await_function, await_output, open, readers, sample};
use crate::support::{Lab, Recorded, needs, wait_until};

/// Runs the command until it has the finding, and returns the recording with the closing lines.
fn until_finding(lab: &Lab, command: &str, code: &str) -> (Recorded, String) {
    let job = sample(lab, command);
    await_output(lab, "forkline explain run", code);
    let stderr = job.finish().ok().stderr;
    (open(lab), stderr)
}

fn impostor(version: &str, bss_bytes: u64) -> Lab {
    let compiler = format!("gcc -rdynamic -DVERSION={version} -DBSS_BYTES={bss_bytes}");
    Lab::new().with_build("poses_as_python", &compiler, "impostor")
}

#[test]
fn an_unsupported_interpreter_is_a_finding() {
    let lab = impostor("0x036300f0", 8);
    lab.sh("cp /bin/cat pypy3").ok();
    for (command, what) in [("./impostor", "Python 3.99.0"), ("./pypy3", "PyPy")] {
        let (recorded, stderr) = until_finding(&lab, command, "python-unsupported");
        let [message] = recorded.findings("python-unsupported")[..] else { panic!("{:?}", recorded.processes) };
        assert!(message.starts_with(&format!("it ran {what},")) && stderr.contains(what), "{message}\n{stderr}");
    }
}

#[test]
fn an_interpreter_that_cannot_be_found_is_a_finding() {
    let (recorded, _) = until_finding(&impostor("0x030b02f0", 8), "./impostor", "python-unreadable");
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
fn a_stack_too_deep_to_read_is_a_finding() {
    let (recorded, _) = until_finding(&Lab::new().with("recurses.py"), "python recurses.py 5000", "python-unreadable");
    assert_eq!(recorded.findings("python-unreadable").len(), 1);
}

#[test]
fn a_program_that_crashes_the_reader_costs_only_its_own_samples() {
    let lab = impostor("0x030b02f0", 1100 << 20).with("recurses.py");
    let job = sample(&lab, "sh -c 'exec 3<&0; ./impostor <&3 & python recurses.py 2'");
    await_output(&lab, "forkline explain run", "python-unreadable");
    await_function(&lab, "rest");
    job.finish().ok();
    let recorded = open(&lab);
    let [message] = recorded.findings("python-unreadable")[..] else { panic!("{:?}", recorded.processes) };
    assert!(message.starts_with("the reader of Python stacks died of SIGABRT"), "{message}");
}

#[test]
fn a_killed_reader_is_replaced_and_none_outlives_forkline() {
    let lab = Lab::new().with("named_threads.py");
    let mut job = sample(&lab, "python named_threads.py");
    await_function(&lab, "first");
    kill(Pid::from_raw(readers(&job)[0]), Signal::SIGKILL).unwrap();
    job.send("\n");
    await_function(&lab, "second");
    let replacement = procfs::process::Process::new(readers(&job)[0]).unwrap();
    job.signal(Signal::SIGKILL);
    job.finish();
    wait_until("the reader ends", || !replacement.is_alive());

    // The file was cut short, so the frames that were open stand in for themselves.
    let recorded = open(&lab);
    assert_eq!(recorded.rows("SELECT DISTINCT unfinished FROM frames WHERE name GLOB 'first *'"), ["0"]);
    assert_eq!(recorded.rows("SELECT max(unfinished) FROM frames WHERE name GLOB 'second *'"), ["1"]);
    assert_eq!(recorded.one::<u32>("SELECT sum(events) FROM FORKLINE_PROCESSES"), 0);
    assert!(recorded.findings("python-unreadable").is_empty());
}

#[test]
fn the_switch_takes_each_spelling_and_off_starts_nothing() {
    let lab = Lab::new().with("recurses.py");
    for options in ["--python-sampling=true", "--python-sampling true --python-sampling-frequency=1000"] {
        let job = lab.start(&format!("rm -f run.*; exec forkline profile -o run {options} python recurses.py 1"));
        wait_until("the reader starts", || !readers(&job).is_empty());
        await_function(&lab, "rest");
        job.finish().ok();
    }
    for options in ["", "--python-sampling false", "--python-sampling-frequency 50"] {
        let job = lab.start(&format!("exec forkline profile -fo run {options} python -uc 'print(); input()' "));
        job.line();
        assert!(readers(&job).is_empty(), "{options}");
        let stderr = job.finish().stderr;
        assert_eq!(stderr.contains("has no effect without --python-sampling"), options.contains("50"), "{stderr}");
        assert_eq!(open(&lab).one::<u32>("SELECT count(*) FROM frames"), 0);
    }
    let refused = lab.sh("forkline profile --python-sampling --python-sampling-frequency 0 true");
    assert!(refused.status.code() == Some(2) && refused.stderr.contains("1..=2000"), "{refused:?}");
}
