//! The recording is a file here, with the options that it has without `--remote`.

use std::fs::File;
use std::os::unix::fs::MetadataExt;

use nix::sys::signal::Signal;

use super::{SSHD, pid_in, with_host};
use crate::support::{Lab, may_attach, needs, skip_unless, wait_until};

#[test]
fn it_is_named_and_summarised_here() {
    needs!(SSHD);
    let lab = with_host(Lab::new().with("emit"));
    let run = lab
        .sh("TAG=a forkline profile --remote $(id -un)@box --stats -o %h-%p-%q{TAG} sh -c 'echo $$; ../emit step 7'");
    let name = format!("box-{}-a", pid_in(&run.stdout));
    assert_eq!(lab.open(&name).counts(), ["step|7|1"]);
    for text in ["nvtx_sum", &format!("none lost, in {name}.forkline"), &format!("next: forkline why {name}.forkline")]
    {
        assert!(run.stderr.contains(text), "{run:#?}");
    }
    assert_eq!(lab.sh("find there -name '*.forkline'").ok().stdout, "");

    let refused = lab.sh(&format!("forkline profile --remote box -o {name} touch ran"));
    let message = format!("forkline: {name}.forkline exists; pass -f to replace it, or give -o another name\n");
    assert_eq!((refused.status.code(), refused.stderr), (Some(125), message));
    assert!(!lab.path("there/ran").exists());
}

#[test]
fn cupti_is_a_path_on_the_other_machine() {
    needs!(SSHD);
    let lab = with_host(Lab::new());
    lab.sh("touch here.so there/there.so").ok();
    lab.sh("forkline profile --remote box --cupti there.so true").ok();
    let run = lab.sh("forkline profile --remote box --cupti here.so true");
    assert!(run.status.code() == Some(2) && run.stderr.contains("'here.so' for '--cupti"), "{run:#?}");
}

#[test]
fn keep_cuts_the_file_here() {
    needs!(SSHD);
    let lab = with_host(Lab::new().with("emit"));
    let script = "../emit early 1; echo; read x; exec ../emit late 1";
    let mut job = lab.start(&format!("exec forkline profile --remote box -o run --keep 1 sh -c '{script}'"));
    job.line();
    // Each cut replaces the file.
    let inode = || lab.path("run.forkline").metadata().ok().map(|file| file.ino());
    wait_until("the file is there", || inode().is_some());
    wait_until("the early range has been cut off", || {
        let before = File::open(lab.path("run.forkline")).unwrap();
        wait_until("the file is cut", || inode() != Some(before.metadata().unwrap().ino()));
        lab.report("nvtx_sum").is_empty()
    });
    job.send("\n");
    job.finish().ok();
    assert!(lab.open("run").counts().contains(&"late|1|1".to_owned()));
    assert_eq!(lab.sh("forkline tree run").ok().stderr, "", "it is whole, and was cut between chunks");
}

#[test]
fn a_capture_that_ends_early_is_summarised_while_the_job_runs_on() {
    needs!(SSHD);
    let lab = with_host(Lab::new());
    let mut job = lab.start("exec forkline profile --remote box -o run --duration 0.1 sh -c 'read x; exit $x'");
    job.says("next: forkline why run.forkline");
    assert_eq!(lab.sh("forkline tree run").ok().stderr, "");
    job.send("7\n");
    assert_eq!(job.finish().status.code(), Some(7));
}

#[test]
fn attach_and_dump_reach_a_process_there() {
    needs!(SSHD);
    skip_unless!(may_attach(), "Yama forbids attaching");
    let lab = with_host(Lab::new());
    let mut target = lab.start("exec cat");
    target.send("up\n");
    let (pid, _) = (target.pid(), target.line());

    let dump = lab.sh(&format!("echo unread | {{ forkline dump --remote box --json {pid} >dump.json; cat; }}")).ok();
    assert_eq!(dump.stdout, "unread\n");
    let dump: serde_json::Value = serde_json::from_slice(&std::fs::read(lab.path("dump.json")).unwrap()).unwrap();
    assert_eq!(dump["processes"][0]["pid"], pid.as_raw());

    let forkline = lab.start(&format!("exec forkline attach --remote box -o run {pid}"));
    forkline.says("attached to 1 process");
    forkline.signal_group(Signal::SIGINT);
    assert!(forkline.finish().ok().stderr.contains("recorded 1 process"));
    assert_eq!(lab.open("run").processes[0]["pid"], pid.as_raw());
    target.send("still here\n");
    assert_eq!(target.line(), "still here");
}
