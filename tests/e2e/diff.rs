//! `forkline diff` on real runs. Its statistics are tested on made-up recordings, in the `formats` crate.

use serde_json::Value;

use crate::support::Lab;

fn rows(lab: &Lab, arguments: &str) -> Vec<Value> {
    serde_json::from_str(&lab.sh(&format!("forkline diff -f json {arguments}")).ok().stdout).unwrap()
}

fn status(lab: &Lab, arguments: &str) -> Option<i32> {
    lab.sh(&format!("forkline diff {arguments}")).status.code()
}

#[test]
fn a_planted_regression_in_another_checkout_is_first_and_fails_the_limit() {
    let lab = Lab::new().with("regresses.py");
    lab.sh("mkdir new && (echo; echo; cat regresses.py) >new/regresses.py").ok();
    lab.sh("forkline profile -o before python regresses.py none").ok();
    for (planted, kind, name) in
        [("compute", "function", "added (regresses.py:17)"), ("sleep", "wait", "fetch (regresses.py:23)")]
    {
        lab.sh(&format!("forkline profile -fo after python new/regresses.py {planted}")).ok();
        let rows = rows(&lab, "before after");
        assert!(rows[0]["Kind"] == kind && rows[0]["Name"] == name, "{rows:#?}");
        let moved = rows.iter().find(|row| row["Kind"] == "function" && row["Name"] == "use_cpu (regresses.py:10)");
        assert!(moved.unwrap()["Before (ns)"].as_u64() > Some(0), "{rows:#?}");

        let failed = lab.sh("forkline diff --fail-above 10% before after");
        assert!(failed.stdout.starts_with(name) && failed.stdout.lines().count() <= 30, "{failed:#?}");
        assert!(failed.status.code() == Some(1) && failed.stderr.contains("above the limit of 10%"), "{failed:#?}");
        assert_eq!([status(&lab, "before after"), status(&lab, "--fail-above 100000 before after")], [Some(0); 2]);

        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut unread = lab.command("exec forkline diff --fail-above 2.5% before after");
        assert_eq!(unread.stdout(writer).output().unwrap().status.code(), Some(1));
    }
}

#[test]
fn a_recording_without_samples_is_said_to_lack_them() {
    let lab = Lab::new().with("regresses.py");
    lab.sh("forkline profile -o full python regresses.py none").ok();
    lab.sh("forkline profile -t none -o bare python regresses.py none").ok();
    let output = lab.sh("forkline diff -f csv full bare").ok();
    assert!(output.stderr.contains("AFTER lacks Python samples of regresses.py"), "{output:#?}");
    assert!(!output.stdout.contains("\nfunction,") && output.stdout.contains("\nprogram,regresses.py,"), "{output:#?}");
}

#[test]
fn only_the_limit_gives_a_status_of_1() {
    let lab = Lab::new();
    lab.sh("forkline profile -o run true && forkline profile -o never --delay 100 true; echo text >not.forkline").ok();
    let old = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1.forkline");
    assert_eq!(status(&lab, &format!("--fail-above 0 '{old}' '{old}'")), Some(0));
    for usage in
        ["run", "--fail-above ten run run", "--fail-above -5% run run", "--fail-above nan run run", "-f x run run"]
    {
        assert_eq!(status(&lab, usage), Some(2), "{usage}");
    }
    for (arguments, cause) in
        [("run absent", "absent"), ("not run", "not.forkline"), ("--fail-above 10 run never", "same part")]
    {
        let failed = lab.sh(&format!("forkline diff {arguments}"));
        assert!(failed.status.code() == Some(125) && failed.stderr.contains(cause), "{failed:#?}");
    }
}
