//! What `explain` and the closing lines of `profile` say. The other modules provoke the codes that are theirs.

use serde_json::json;

use crate::support::Lab;

#[test]
fn the_json_has_each_field_and_the_last_argv() {
    let recorded = Lab::new().with("emit").undisturbed("sh -c 'env ./emit a 3; true'");
    let [shell, child] = &recorded.processes[..] else { panic!("{:#?}", recorded.processes) };
    let expected = json!({"id": 1, "parent_id": 0, "pid": child["pid"], "ppid": shell["pid"],
                          "argv": ["./emit", "a", "3"], "events": 3, "lost": 0, "findings": []});
    assert_eq!(*child, expected);
    assert_eq!(child["pid"], recorded.one::<u32>("SELECT pid FROM ranges"));
    assert!(shell["parent_id"].is_null());
    assert_eq!(shell["findings"], json!([{"code": "no-annotations", "message": recorded.finding("no-annotations")}]));
}

#[test]
fn each_cause_gets_its_code() {
    let lab = Lab::new().with("misuses_ranges");
    lab.sh("cp /bin/true docker && printf '#!/bin/sh\\n' >ssh && chmod +x ssh").ok();
    for (arguments, code, words, matters) in [
        ("env NVTX_DISABLE=1 true", "nvtx-disabled", "Unset", true),
        ("sh -c 'kill -KILL $$'", "killed", "SIGKILL", true),
        ("sh -c 'kill -PIPE $$'", "killed", "SIGPIPE", false),
        ("./misuses_ranges open", "unbalanced-ranges", "1 range", true),
        ("./misuses_ranges pop", "unbalanced-ranges", "1 pop", true),
        ("./misuses_ranges long", "events-cut", "1 event", false),
        ("./docker run image", "handed-off", "inside the container", true),
        ("./ssh stand-in work", "handed-off", "other host", true),
        ("-t none true", "not-hooked", "off", false),
        ("env PYTHONPATH=secret env -u PYTHONPATH true", "variable-changed", "env cleared PYTHONPATH", false),
    ] {
        let (run, recorded) = lab.profile(arguments);
        let messages = recorded.findings(code);
        assert!(messages.iter().any(|it| it.contains(words) && !it.contains("secret")), "{arguments}: {messages:?}");
        assert_eq!(run.stderr.contains(code), matters, "{run:?}");
    }
    assert_eq!(lab.profile("sh -c './docker ps; ./ssh -V'").1.findings("handed-off"), [""; 0]);
}

#[test]
fn a_process_that_outlives_the_recording_is_still_running() {
    let lab = Lab::new();
    let mut job = lab.start("exec forkline profile --wait primary -o run sh -c 'exec 3<&0; cat <&3 &'");
    assert!(job.wait().success());
    assert!(lab.open("run").finding("still-running").contains("--wait all"));
    assert!(job.finish().stderr.contains("still-running"));
}

#[test]
fn a_full_ring_drops_or_stalls_and_says_so() {
    let lab = Lab::new().with("emit");
    let (run, recorded) = lab.profile("--buffer-size 16K --on-full drop ./emit a 100000");
    assert_eq!(recorded.processes[0]["events"].as_u64().unwrap() + recorded.lost(), 100_000);
    assert!(recorded.finding("events-dropped").contains("--buffer-size") && run.stderr.contains("events-dropped"));
    let (_, recorded) = lab.profile("--buffer-size 16K ./emit a 100000");
    assert!(recorded.finding("ring-stalled").contains("waited"));
}

#[test]
fn a_thousand_processes_fold_into_a_few_quiet_lines() {
    let lab = Lab::new().with("emit");
    let script = "for n in $(seq 500); do ./emit a $n; sed -n $n= /dev/null; done";
    let run = lab.sh(&format!("forkline profile -o run sh -c '{script}'")).ok();
    assert!(run.stderr.lines().count() <= 8 && !run.stderr.contains("explain"), "{run:?}");
    let report = lab.sh("forkline explain run").ok().stdout;
    assert!(report.lines().count() < 20, "{report}");
    assert!(["1,002 processes", "500 × emit a …", "500 × sed …"].iter().all(|part| report.contains(part)), "{report}");
}

#[test]
fn the_guide_has_an_entry_for_each_code() {
    let guide = include_str!("../../docs/missing-events.md");
    let entries = Vec::from_iter(guide.lines().filter_map(|line| line.strip_prefix("### ")));
    assert_eq!(
        entries,
        forkline_formats::analysis::findings::Code::ALL.iter().map(|code| code.name()).collect::<Vec<_>>()
    );
}
