//! How a forkline gets to the other machine, or is found there.

use super::{SSHD, with_host};
use crate::support::{Lab, may_unshare, needs, skip_unless, wait_until};

const ECHO: &str = "forkline profile --remote box -fo run echo ran";

#[test]
fn it_is_copied_once_to_a_private_folder_and_again_if_damaged() {
    needs!(SSHD);
    let lab = with_host(Lab::new());
    lab.sh("echo 'umask 002; printf \"Welcome\\n\\377 no newline\"; echo motd >&2' >there/.login").ok();
    let first = lab.sh("forkline profile --remote box -o run sh -c umask").ok();
    assert_eq!(first.stdout, "0002\n");
    assert!(first.stderr.contains("copying forkline") && first.stderr.contains("motd\n"), "{first:?}");

    let hash = lab.sh("sha256sum forkline").ok().stdout[..64].to_owned();
    let left = lab.sh("cd there && find .cache/* tmp -printf '%m %p\\n' | grep -v ' tmp$'").ok().stdout;
    let folder = ".cache/forkline-remote";
    assert_eq!(left, format!("700 {folder}\n700 {folder}/{hash}\n700 {folder}/{hash}/forkline\n"));
    assert!(!lab.sh(ECHO).ok().stderr.contains("copying"));

    let copy = format!("there/{folder}/{hash}/forkline");
    lab.sh(&format!("head -c 1000000 forkline >cut && chmod 700 cut && mv cut {copy}")).ok();
    assert!(lab.sh(ECHO).ok().stderr.contains("copying forkline"));
    lab.sh(&format!("cmp forkline {copy}")).ok();
}

#[test]
fn a_folder_that_others_can_write_to_is_passed_over() {
    needs!(SSHD);
    let lab = with_host(Lab::new());
    lab.sh("mkdir -p there/.cache && mkdir -m 777 there/.cache/forkline-remote").ok();
    assert_eq!(lab.sh(ECHO).ok().stdout, "ran\n");
    lab.sh("rmdir there/.cache/forkline-remote && cmp forkline there/tmp/forkline-remote-$(id -u)/*/forkline").ok();
}

#[test]
fn noexec_and_a_full_disk_are_named() {
    needs!(SSHD);
    skip_unless!(may_unshare("-m"), "it needs a mount namespace");
    let lab = with_host(Lab::new());
    let login = "mkdir .cache && exec unshare -Urm sh -c '
        mount -t tmpfs -o noexec none .cache && mount -t tmpfs -o size=64k none tmp && sh; find .cache tmp >left'";
    std::fs::write(lab.path("there/.login"), login).unwrap();
    let run = lab.sh(ECHO);
    assert_eq!((run.status.code(), &*run.stdout), (Some(125), ""));
    for text in ["is it mounted noexec?", "No space left on device", "XDG_CACHE_HOME or TMPDIR"] {
        assert!(run.stderr.contains(text), "{run:#?}");
    }
    let left = || std::fs::read_to_string(lab.path("there/left")).unwrap_or_default();
    wait_until("the login has listed its folders", || !left().is_empty());
    assert_eq!(left(), ".cache\ntmp\n");
}

#[test]
fn another_cpu_needs_a_forkline_of_its_own_that_speaks_the_protocol() {
    needs!(SSHD);
    let lab = with_host(Lab::new());
    let fake = |name: &str, output: &str| {
        lab.sh(&format!("printf '#!/bin/sh\\necho {output}\\n' >there/bin/{name} && chmod +x there/bin/{name}")).ok()
    };
    fake("uname", "Linux riscv64");
    fake("forkline", "forkline-agent-0");
    let refused = lab.sh(ECHO);
    assert_eq!(refused.status.code(), Some(125));
    for text in ["it is Linux riscv64", "bin/forkline is a version that cannot", "forkline-profiler", "cargo install"] {
        assert!(refused.stderr.contains(text), "{refused:#?}");
    }
    assert!(!lab.path("run.forkline").exists());

    lab.sh("mkdir -p there/.local/bin && ln forkline there/.local/bin").ok();
    let run = lab.sh(ECHO).ok();
    assert!(run.stdout == "ran\n" && run.stderr.contains(".local/bin/forkline on box"), "{run:#?}");
    assert!(!lab.path("there/.cache").exists());
}

#[test]
fn a_copy_that_does_not_run_there_is_explained_in_the_loaders_words() {
    needs!(SSHD);
    let lab = with_host(Lab::new());
    lab.sh("echo broken >there/libgcc_s.so.1 && echo 'export LD_LIBRARY_PATH=$HOME' >there/.login").ok();
    let run = lab.sh(ECHO);
    assert_eq!(run.status.code(), Some(125));
    assert!(run.stderr.contains("libgcc_s.so.1: file too short") && run.stderr.contains("Install"), "{run:#?}");
}
