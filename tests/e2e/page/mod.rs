//! The timeline page in headless Chromium, and `forkline view`. The scenarios are in tests/page.

mod view;

use nix::sys::signal::Signal;

use crate::support::browser::{self, BROWSER};
use crate::support::{Lab, needs, wait_until};

#[track_caller]
fn play(lab: &Lab, scenarios: &str) {
    lab.sh("forkline export -t html run").ok();
    browser::play(scenarios, &lab.path("run.html"));
}

#[test]
fn a_pools_slow_worker_shows_at_once_and_every_control_works() {
    needs!(BROWSER);
    let lab = Lab::new().with("one_slow_worker.py");
    lab.sh("forkline profile -o run python one_slow_worker.py").ok();
    play(&lab, "annotated_pool");
}

#[test]
fn with_no_ranges_the_cause_its_waits_and_its_stacks_show() {
    needs!(BROWSER);
    let lab = Lab::new().with("one_busy_worker.py");
    lab.sh("forkline profile -o run python one_busy_worker.py > busy.pid").ok();
    play(&lab, "plain_pool odd.everyTab");
}

#[test]
fn a_builds_long_and_failed_steps_show_at_once() {
    needs!(BROWSER);
    needs!(["make", "busybox-static"]);
    let lab = Lab::new();
    let rules = "all: $(shell seq 60) $(shell seq -f s%g 20) fails slow\n\t-@sh -c 'sleep .3; kill -9 $$$$'\n\
                 slow: fails\n\t@sleep 2\nfails:\n\t-@ls missing\ns%:\n\t@busybox true\n\
                 %:\n\t@/bin/true $(FLAGS) -c unit$@.c\nMakefile: ;\nFLAGS := $(shell seq -f -I/folder/%g/include 99)\n";
    std::fs::write(lab.path("Makefile"), rules).unwrap();
    lab.sh("forkline profile -o run make").ok();
    play(&lab, "build");
}

#[test]
fn a_deadlocks_members_show_at_once() {
    needs!(BROWSER);
    let lab = Lab::new();
    let job = lab.start(
        "exec forkline profile -o run python -c 'import subprocess as s; s.Popen(\"yes\", stdout=s.PIPE).wait()'",
    );
    wait_until("the live file shows the deadlock", || lab.sh("forkline why run").stdout.contains("deadlock"));
    job.signal_group(Signal::SIGTERM);
    job.finish();
    play(&lab, "odd.deadlock");
}

#[test]
fn a_recording_of_the_first_format_has_a_page_that_works() {
    needs!(BROWSER);
    let lab = Lab::new();
    std::fs::copy(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1.forkline"), lab.path("run.forkline"))
        .unwrap();
    play(&lab, "odd.everyTab");
}

#[test]
fn hostile_names_stay_text_beside_findings_and_counters() {
    needs!(BROWSER);
    let lab = Lab::new().with("every_shape").with("counter_samples");
    let name = b"</script><script>alert(1)</script><!--<img src=x onerror=alert(2)>\"/*scripts*/\n\x1b[2J\xff";
    std::fs::write(lab.path("name"), name).unwrap();
    lab.sh(r#"forkline profile -o run sh -c './every_shape "$0"; ./counter_samples; true' "$(cat name)""#).ok();
    play(&lab, "odd.hostile");
}

#[test]
fn a_summary_says_so() {
    needs!(BROWSER);
    let lab = Lab::new().with("emit");
    lab.sh("forkline profile -o run ./emit tiny 400000").ok();
    play(&lab, "odd.summary");
}

#[test]
fn a_recording_with_nothing_in_it_has_a_page() {
    needs!(BROWSER);
    let lab = Lab::new();
    lab.sh("forkline profile -o whole true && head -c 12 whole.forkline > run.forkline").ok();
    play(&lab, "odd.empty");
}
