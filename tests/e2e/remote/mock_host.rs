//! An `ssh` that fails, says nothing, or says what no forkline would.

use crate::support::{Finished, Lab};

const READY: &[u8] = b"forkline-remote: ready forkline-agent-1\n";
const RECORDING: u8 = 3;

/// The mock prints `output`, and then runs `rest`.
fn run(lab: &Lab, output: &[u8], rest: &str, command: &str) -> Finished {
    std::fs::write(lab.path("output"), output).unwrap();
    lab.sh(&format!("printf '#!/bin/sh\\ncat output; {rest}\\n' >ssh && chmod +x ssh")).ok();
    let run = lab.sh(&format!("forkline {command}"));
    assert_eq!(run.status.code(), Some(125), "{run:#?}");
    run
}

fn frame(tag: u8, body: &[u8]) -> Vec<u8> {
    [&[tag], &(body.len() as u32).to_le_bytes()[..], body].concat()
}

#[test]
fn a_host_is_never_an_option_or_a_command() {
    let lab = Lab::new();
    lab.sh("printf '#!/bin/sh\\ntouch ran\\n' >ssh && chmod +x ssh").ok();
    for host in ["-oProxyCommand=x", "me@-x", "-x@box", "", "me@", "box -p 22", "a;b", "a/b"] {
        let run = lab.sh(&format!("forkline dump '--remote={host}' 1"));
        assert!(run.status.code() == Some(2) && run.stderr.contains("~/.ssh/config"), "{run:#?}");
    }
    assert!(!lab.path("ran").exists());
}

#[test]
fn a_failed_login_is_explained() {
    let lab = Lab::new();
    let failed = run(&lab, b"No \x1b[2Jlogins\n", "echo Permission denied >&2; exit 255", "profile --remote box true");
    for text in ["Permission denied\n", "cannot log in to box", "255", "No \\x1b[2Jlogins"] {
        assert!(failed.stderr.contains(text), "{failed:#?}");
    }
    let missing = lab.sh("PATH=/absent ./forkline dump --remote box 1");
    assert!(missing.status.code() == Some(125) && missing.stderr.contains("install OpenSSH"), "{missing:#?}");
}

#[test]
fn each_wait_has_a_limit() {
    std::thread::scope(|scope| {
        for output in [b"", &b"forkline-remote: send /there\n"[..], READY] {
            scope.spawn(move || {
                let run = run(&Lab::new(), output, "exec sleep 600", "profile --remote box --remote-timeout 2 true");
                assert!(run.stderr.contains("it has not answered for 2 s"), "{run:#?}");
            });
        }
    });
}

#[test]
fn what_the_host_sends_is_checked() {
    let lab = Lab::new();
    let piece = |tag, body: &[u8]| frame(b'b', &[&[RECORDING], &frame(tag, body)[..]].concat());
    let no_recording = [piece(b'R', &[1, 0, 0, 0]), piece(b'A', b"#!/bin/sh\n")].concat();
    let (huge, to_no_stream, signal) = (b"b\xff\xff\xff\xff".to_vec(), frame(b'b', b"\x09text"), frame(b'k', &[9]));
    for sent in [huge, to_no_stream, signal, [no_recording, frame(b'?', b"")].concat()] {
        let run = run(&lab, &[READY, &sent].concat(), "exec sleep 600", "profile --remote box -o run true");
        assert!(run.stderr.contains("not forkline's protocol"), "{run:#?}");
        assert!(!lab.path("run.forkline").exists());
    }
}
