//! Labels, `forkline tree`, the costs of programs, and the first screen of `stats`.

use serde_json::Value;

use crate::support::{Lab, wait_until};

fn processes(lab: &Lab) -> Vec<Value> {
    let json: Value = serde_json::from_str(&lab.sh("forkline tree --json run").stdout).unwrap_or_default();
    json["processes"].as_array().cloned().unwrap_or_default()
}

#[test]
fn python_workers_go_by_the_names_that_their_program_knows() {
    let lab = Lab::new().with("named_workers.py");
    let job = lab.start("exec forkline profile -fo run python named_workers.py");
    let expected = [
        "named_workers.py",
        "gw3",
        "DataLoader worker 7",
        "ForkPoolWorker-2",
        "resource tracker",
        "SpawnPoolWorker-3",
        "fork server",
        "ForkServerPoolWorker-4",
    ];
    wait_until("each has its name", || Vec::from_iter(processes(&lab).iter().map(|it| &it["label"])) == expected);
    let dump = lab.sh(&format!("forkline dump --json {}", job.pid())).ok().stdout;
    assert!(expected.iter().all(|label| dump.contains(&format!("\"{label}\""))), "{dump}");
    lab.sh(">done").ok();
    job.finish().ok();
    assert_eq!(lab.sh("forkline tree --failed run").ok().stdout, "No process failed.\n");
}

#[test]
fn a_wrapper_keeps_its_costs_and_a_script_goes_by_its_file() {
    let lab = Lab::new();
    let wrapper =
        "#!/usr/bin/env python\nimport os, time\nwhile time.process_time() < .3: pass\nos.execv('/bin/true', ['true'])";
    std::fs::write(lab.path("wrapper"), wrapper).unwrap();
    lab.sh(r"printf '#!/usr/bin/make -f\nall:\n\t./wrapper\n' >rules; chmod +x rules wrapper").ok();
    lab.profile("./rules").0.ok();
    assert_eq!(Vec::from_iter(processes(&lab).iter().map(|it| &it["label"])), ["rules", "wrapper → true"]);
    for options in ["", "--by thread"] {
        let rows = lab.report(&format!("process_sum {options}"));
        let cpu_ns = |name| rows.iter().find(|row| row["Program"] == name).unwrap()["CPU Time (ns)"].as_u64().unwrap();
        assert!(cpu_ns("wrapper") >= 290_000_000 && cpu_ns("true") < cpu_ns("wrapper") / 3, "{rows:#?}");
    }
}

#[test]
fn tree_says_why_a_program_could_not_be_started() {
    let lab = Lab::new();
    lab.sh(r"printf '#!/bin/sh\r\n' >gen.sh; chmod +x gen.sh").ok();
    lab.profile("bash -c './gen.sh; sleep 0; exit 0'").0.ok();
    let tree = lab.sh("forkline tree --failed run").ok().stdout;
    assert!(tree.contains("✗ gen.sh\n") && tree.contains("could not be started: its #! line ends in CRLF"), "{tree}");
    assert!(!tree.contains("─ sleep"), "{tree}");
}

#[test]
fn plain_stats_begins_with_the_answer_and_has_no_idle_helpers() {
    let lab = Lab::new();
    let job = "import multiprocessing as mp, time\n\
               def crunch(_):\n  while time.process_time() < .5: sum(range(10000))\n\
               with mp.get_context('fork').Pool(1) as pool: pool.map(crunch, [0])";
    std::fs::write(lab.path("app.py"), job).unwrap();
    lab.profile("python app.py").0.ok();
    let text = lab.sh("forkline stats run").ok().stdout;
    let lines = Vec::from_iter(text.lines());
    assert!(lines[0].starts_with("app.py (pid") && lines[1..4].concat().contains("crunch (app.py:3)"), "{text}");
    let first_function = lines.iter().position(|line| line.contains("(python_sum")).unwrap() + 2;
    assert!(lines[first_function].ends_with("crunch (app.py:2)") && lines.len() <= 48, "{text}");
    assert!(!text.contains("(ns)") && !text.contains("_handle_results"), "{text}");
    assert!(lab.sh("forkline stats --all run").ok().stdout.contains("_handle_results"));
    assert!(lab.sh("forkline stats -r call_sum run").ok().stdout.contains("--hook"));
}

#[test]
fn running_out_of_memory_is_an_error_that_says_what_to_do() {
    let lab = Lab::new();
    lab.profile("python -c 'import nvtx\nfor i in range(200000): nvtx.push_range(f\"{i:100}\"); nvtx.pop_range()'")
        .0
        .ok();
    let failed = lab.sh("ulimit -d 30000; exec forkline stats -r nvtx_sum run");
    assert_eq!(failed.status.code(), Some(125), "{}", failed.stderr);
    assert!(failed.stderr.starts_with("forkline: out of memory. Raise the limit"), "{}", failed.stderr);
}
