//! Samples in the exports, and folded stacks.

use super::{await_function, sample};
use crate::support::{Lab, Stacks, needs, wait_until};

/// Each line's stack, once it is known to end in one count.
fn folded(lab: &Lab, options: &str) -> Vec<String> {
    let text = lab.sh(&format!("forkline export -t folded -o - {options} run")).ok().stdout;
    let stack = |line: &str| {
        let (stack, count) = line.rsplit_once(' ').unwrap();
        assert!(count.parse::<u64>().unwrap() > 0, "{line}");
        stack.to_owned()
    };
    text.lines().map(stack).collect()
}

#[test]
fn every_export_has_the_stack() {
    needs!(["nodejs"]);
    const STACK: &str =
        "python;<module> (recurses.py:1);descend (recurses.py:10);descend (recurses.py:10);rest (recurses.py:6);";
    let lab = Lab::new().with("recurses.py");
    let job = sample(&lab, "python recurses.py 2");
    wait_until("it is seen to read", || Stacks::of(&lab).with(STACK).with("sys_read;[waiting]").total() > 0.0);
    job.finish().ok();
    assert!(folded(&lab, "").iter().any(|stack| stack.starts_with(STACK) && stack.ends_with(";sys_read;[waiting]")));
    for format in ["json", "html"] {
        assert!(lab.sh(&format!("forkline export -t {format} -o - run")).ok().stdout.contains("rest (recurses.py:6)"));
    }
    lab.sh("forkline export -t perfetto run").ok();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/trace-query.cjs");
    let complaints = "SELECT name FROM stats WHERE severity IN ('error', 'data_loss') AND value > 0";
    let nesting = "SELECT DISTINCT c.category, c.depth, p.name FROM slice c JOIN slice p ON p.id = c.parent_id
                   WHERE c.name GLOB 'rest *'";
    let query = format!(r#"node '{script}' "$FORKLINE_TEST_PERFETTO" run.pftrace "{complaints}" "{nesting}""#);
    assert_eq!(lab.sh(&query).ok().stdout, "[]\n[[\"python\",3,\"descend (recurses.py:10)\"]]\n");
}

#[test]
fn hostile_names_stay_one_frame_of_text() {
    let lab = Lab::new();
    let script = r#"exec(compile("def odd(): input()\nodd()", "a;b\n\x1b[2J é.py", "exec"))"#;
    std::fs::write(lab.path("job.py"), script).unwrap();
    let mut job = sample(&lab, "python job.py");
    await_function(&lab, "odd");
    job.send("\n");
    job.finish().ok();
    let stacks = folded(&lab, "");
    assert!(stacks.iter().any(|stack| stack.split(';').nth(3) == Some(r"odd (a\x3bb\n\x1b[2J é.py:1)")), "{stacks:?}");
    assert!(!lab.sh("forkline stats run").ok().stdout.contains('\x1b'));
}

#[test]
fn ranges_are_folded_unless_samples_were_asked_for_and_having_neither_is_an_error() {
    let lab = Lab::new().with("pool_workers.py");
    lab.profile("python pool_workers.py fork").0.ok();
    assert!(folded(&lab, "").contains(&"python;app:task;app:step".to_owned()), "{:?}", folded(&lab, ""));

    lab.profile("--python-sampling python pool_workers.py fork").0.ok();
    assert!(folded(&lab, "").iter().any(|stack| stack.starts_with("python;<module> (pool_workers.py:1)")));

    lab.profile("-t none true").0.ok();
    let refused = lab.sh("forkline export -t folded run");
    assert!(refused.status.code() == Some(125) && refused.stderr.contains("--python-sampling"), "{refused:?}");
    assert!(!lab.sh("ls -A").stdout.contains("folded"));
}
