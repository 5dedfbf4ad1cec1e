//! The command cannot tell from its arguments, streams or status that forkline is in between.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::{SSHD, with_host};
use crate::support::{Job, Lab, needs};

#[test]
fn arguments_arrive_exactly() {
    needs!(SSHD);
    let lab = with_host(Lab::new());
    let long = [b'x'; 100_000];
    let words: [&[u8]; 10] = [
        b"",
        b"two  words",
        b"it's \"so\"",
        b"a\nb\n",
        b"$HOME `id` !1 \\",
        b"*",
        b"\xff\xfe",
        b"--remote",
        b"--",
        &long,
    ];
    let mut command = lab.program("forkline");
    command.args(["profile", "--remote", "box", "--", "sh", "-c", r#"printf '%s\0' "$@" >words"#, "sh"]);
    Job::start(command.args(words.map(OsStr::from_bytes))).finish().ok();
    assert!(std::fs::read(lab.path("there/words")).unwrap() == [words.join(&0), vec![0]].concat());
}

#[test]
fn streams_are_binary_clean_and_apart() {
    needs!(SSHD);
    let lab = with_host(Lab::new());
    // That is more than a stream's window.
    lab.sh("head -c 5000000 /dev/urandom >in").ok();
    lab.sh("forkline profile --remote box -o run sh -c 'tee copy; head -c 300000 copy >&2' <in >out 2>errors").ok();
    let [input, output, errors] = ["in", "out", "errors"].map(|name| std::fs::read(lab.path(name)).unwrap());
    assert!(output == input);
    let then_the_summary = [&input[..300_000], b"forkline: recorded "].concat();
    assert!(memchr::memmem::find(&errors, &then_the_summary).is_some());

    let descriptors = lab.sh("forkline profile --remote box -fo run sh -c 'ls /proc/$$/fd; exit'").ok();
    assert_eq!(descriptors.stdout, "0\n1\n2\n");
}

#[test]
fn a_closed_pipe_reaches_its_writer_in_both_directions() {
    needs!(SSHD);
    let lab = with_host(Lab::new());
    let run = lab.sh("yes | { forkline profile --remote box -o run cat; echo status $? >&2; } | head -1").ok();
    assert!(run.stdout == "y\n" && run.stderr.ends_with("status 141\n"), "{run:#?}");
}

#[test]
fn the_status_is_the_commands() {
    needs!(SSHD);
    let lab = with_host(Lab::new());
    for (command, status) in [("sh -c 'exit 255'", 255), ("sh -c 'kill -9 $$'", 137), ("./absent", 127)] {
        let run = lab.sh(&format!("forkline profile --remote box -fo run {command}"));
        assert_eq!(run.status.code(), Some(status), "{run:#?}");
    }
    // The command that never started has left the earlier recording alone.
    assert!(lab.sh("forkline tree run").ok().stdout.contains("SIGKILL"));
}
