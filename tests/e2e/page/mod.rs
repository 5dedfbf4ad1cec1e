//! The timeline page in headless Chromium, and `forkline view`. Each scenario's steps are in scenarios.js.

mod view;

use crate::support::{Lab, needs};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[track_caller]
fn play(lab: &Lab, scenario: &str) {
    lab.sh("forkline export -t html run").ok();
    lab.sh(&format!("exec node '{ROOT}/tests/e2e/page/scenarios.js' {scenario} run.html")).ok();
}

#[test]
fn a_pools_slow_worker_shows_at_once_and_every_control_works() {
    needs!(["chromium", "nodejs"]);
    let lab = Lab::new().with("one_slow_worker.py");
    lab.sh("forkline profile -o run python one_slow_worker.py").ok();
    play(&lab, "pool");
}

#[test]
fn with_no_ranges_the_worker_that_was_waited_for_shows_at_once() {
    needs!(["chromium", "nodejs"]);
    let lab = Lab::new().with("one_busy_worker.py");
    lab.sh("forkline profile -o run python one_busy_worker.py > busy.pid").ok();
    play(&lab, "busy");
}

#[test]
fn a_builds_long_step_shows_at_once() {
    needs!(["chromium", "make", "nodejs"]);
    let lab = Lab::new();
    let rules = "all: $(shell seq 20) slow $(shell seq 21 40)\nslow:\n\t@sleep 2\n%:\n\t@expr $@\nMakefile: ;\n";
    std::fs::write(lab.path("Makefile"), rules).unwrap();
    lab.sh("forkline profile -o run make -j4").ok();
    play(&lab, "build");
}

#[test]
fn hostile_names_stay_text_beside_findings_and_counters() {
    needs!(["chromium", "nodejs"]);
    let lab = Lab::new().with("every_shape").with("counter_samples");
    let name = b"</script><script>alert(1)</script><!--<img src=x onerror=alert(2)>\"/*scripts*/\n\x1b[2J\xff";
    std::fs::write(lab.path("name"), name).unwrap();
    lab.sh(r#"forkline profile -o run sh -c './every_shape "$0"; ./counter_samples; true' "$(cat name)""#).ok();
    play(&lab, "hostile");
}

#[test]
fn a_summary_says_so() {
    needs!(["chromium", "nodejs"]);
    let lab = Lab::new().with("emit");
    lab.sh("forkline profile -o run ./emit tiny 400000").ok();
    play(&lab, "summary");
}

#[test]
fn a_recording_with_nothing_in_it_has_a_page() {
    needs!(["chromium", "nodejs"]);
    let lab = Lab::new();
    lab.sh("forkline profile -o whole true && head -c 12 whole.forkline > run.forkline").ok();
    play(&lab, "empty");
}
