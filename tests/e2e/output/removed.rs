//! A job that cleans its folder, or writes over the recording, costs neither the recording nor a file of its own.

use std::fs;

use crate::support::{Job, Lab, may_attach, skip_unless, wait_until};

/// What the job does, and what it leaves at the recording's path, if anything.
const CLEAN_UPS: [(&str, Option<&str>); 8] = [
    ("rm out/deep/*", None),
    ("rm -rf out", None),
    ("mv out/deep/run.forkline moved", None),
    ("mv out old; mkdir out", None),
    (": > out/deep/run.forkline", None),
    ("echo mine > out/deep/run.forkline", Some("mine\n")),
    ("rm -r out; mkdir -p out/deep; echo mine > out/deep/run.forkline", Some("mine\n")),
    ("rm out/deep/*; touch out/deep/run.forkline", Some("")),
];

fn new_lab() -> Lab {
    let lab = Lab::new().with("emit");
    lab.sh("mkdir -p out/deep").ok();
    lab
}

fn wait_for_range(lab: &Lab, recording: &str, name: &str) {
    let stats = format!("forkline stats -r nvtx_sum {recording}");
    wait_until("the range is written", || lab.sh(&stats).stdout.contains(name));
}

/// `shell` reads commands from stdin, and is being recorded.
fn clean_up_between_events(lab: &Lab, shell: &mut Job, clean_up: &str) {
    shell.send("./emit before 3\n");
    wait_for_range(lab, "out/deep/run", "before");
    shell.send(&format!("{clean_up}; ./emit after 4; echo done\n"));
    assert_eq!(shell.line(), "done");
}

#[track_caller]
fn check_whole(lab: &Lab, said: &str, (clean_up, left): (&str, Option<&str>)) {
    let name = if left.is_some() { "out/deep/run-recovered" } else { "out/deep/run" };
    assert!(said.contains(&format!("none lost, in {name}.forkline")), "{clean_up}: {said}");
    assert_eq!(lab.sh(&format!("forkline tree {name}")).ok().stderr, "", "{clean_up}");
    assert_eq!(lab.open(name).counts(), ["after|4|1", "before|3|1"], "{clean_up}");
    if let Some(left) = left {
        assert_eq!(fs::read_to_string(lab.path("out/deep/run.forkline")).unwrap(), left, "{clean_up}");
    }
}

#[test]
fn profile_puts_the_recording_back() {
    for case in CLEAN_UPS {
        let lab = new_lab();
        let mut job = lab.start("exec forkline profile -o out/deep/run sh");
        clean_up_between_events(&lab, &mut job, case.0);
        check_whole(&lab, &job.finish().ok().stderr, case);
    }
}

#[test]
fn attach_puts_the_recording_back() {
    skip_unless!(may_attach(), "Yama forbids attaching");
    for case in CLEAN_UPS {
        let lab = new_lab();
        let mut shell = lab.start("echo ready; exec sh");
        shell.line();
        let forkline = lab.start(&format!("exec forkline attach -o out/deep/run {}", shell.pid()));
        forkline.says("attached to");
        clean_up_between_events(&lab, &mut shell, case.0);
        shell.finish().ok();
        check_whole(&lab, &forkline.finish().ok().stderr, case);
    }
}

#[test]
fn stop_puts_the_recording_back() {
    for case in CLEAN_UPS {
        let lab = new_lab();
        lab.sh("forkline start -o out/deep/run").ok();
        let mut job = lab.start("exec forkline launch sh");
        clean_up_between_events(&lab, &mut job, case.0);
        check_whole(&lab, &lab.sh("forkline stop").ok().stderr, case);
        job.finish().ok();
    }
}

#[test]
fn a_session_keeps_what_was_launched_before_and_after_a_clean_up() {
    for case in CLEAN_UPS {
        let lab = new_lab();
        let launches = format!("forkline launch ./emit before 3; {}; forkline launch ./emit after 4", case.0);
        let run = lab.sh(&format!("forkline start -o out/deep/run; {launches}; forkline stop")).ok();
        check_whole(&lab, &run.stderr, case);
        assert_eq!(lab.sh("ls -A $FORKLINE_SESSIONS").stdout, "");
    }
}

#[test]
fn a_launch_saves_a_removed_recording_that_has_no_backup() {
    let (lab, case) = (new_lab(), ("rm -rf out", None));
    lab.sh("forkline start -o out/deep/run && rm $FORKLINE_SESSIONS/default/backup").ok();
    let mut job = lab.start("exec forkline launch sh");
    clean_up_between_events(&lab, &mut job, case.0);
    job.finish().ok();
    check_whole(&lab, &lab.sh("forkline stop").ok().stderr, case);
}

#[test]
fn with_no_backup_an_overwritten_recording_is_reported_lost() {
    let lab = new_lab();
    let mut job = lab.start("TMPDIR=/missing exec forkline profile -o out/deep/run sh");
    clean_up_between_events(&lab, &mut job, "echo mine > out/deep/run.forkline");
    let said = job.finish().ok().stderr;
    assert!(said.contains("overwritten") && !said.contains("good so far") && !said.contains("recorded"), "{said}");
    assert_eq!(fs::read_to_string(lab.path("out/deep/run.forkline")).unwrap(), "mine\n");
}

#[test]
fn the_flight_recorder_goes_on_cutting_and_replaces_no_file_of_the_jobs() {
    for (clean_up, left) in CLEAN_UPS {
        let lab = new_lab();
        let mut job = lab.start("exec forkline profile --keep 300ms -o out/deep/run sh");
        // The sleep is the job's work: it outlasts what is kept.
        job.send(&format!("./emit before 3; {clean_up}; sleep 1; ./emit after 4\n"));
        job.finish().ok();
        let name = if left.is_some() { "out/deep/run-recovered" } else { "out/deep/run" };
        assert_eq!(lab.open(name).counts(), ["after|4|1"], "{clean_up}");
        let found = fs::read(lab.path("out/deep/run.forkline")).unwrap();
        assert!(left.is_none_or(|left| found == left.as_bytes()), "{clean_up}");
    }
}

#[test]
fn the_working_folder_is_made_again() {
    let lab = new_lab();
    lab.sh("cd out/deep; forkline profile -o run sh -c '../../emit only 2; cd ../..; rm -r out'").ok();
    assert_eq!(lab.open("out/deep/run").counts(), ["only|2|1"]);
}

#[test]
fn with_no_way_back_it_is_saved_elsewhere_and_the_place_is_named() {
    let lab = new_lab();
    let script = "./emit only 2; rm -r out; echo mine > out; exit 3";
    let run = lab.sh(&format!("mkdir tmp; TMPDIR=$PWD/tmp forkline profile -o out/run sh -c '{script}'"));
    let saved = fs::read_dir(lab.path("tmp")).unwrap().next().unwrap().unwrap().path();
    assert!(run.status.code() == Some(3) && run.stderr.contains(&format!("is in {}", saved.display())), "{run:?}");
    assert_eq!(lab.open(saved.with_extension("").to_str().unwrap()).counts(), ["only|2|1"]);
    assert_eq!(fs::read_to_string(lab.path("out")).unwrap(), "mine\n");
}
