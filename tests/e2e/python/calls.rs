//! `--python-functions`.

use super::{NO_PYTHONS, VERSIONS};
use crate::support::{Lab, Recorded, python_of, skip_unless};

const TIMED: &str = "--python-functions '__main__.timed_*,timed_calls.Timed.*'";
/// One version for each way of hearing of calls.
const MECHANISMS: [&str; 2] = ["3.11", "3.13"];

fn lab() -> Lab {
    Lab::new().with("timed_calls.py")
}

/// `name|count|how many are unfinished`, by name.
fn counts(recorded: &Recorded, table: &str) -> Vec<String> {
    recorded.rows(&format!(
        "SELECT replace(value, '__main__.', ''), count(*), sum(unfinished) FROM FORKLINE_PYTHON_{table}
         JOIN StringIds ON id = nameId GROUP BY 1 ORDER BY 1"
    ))
}

#[test]
fn every_call_is_timed_and_the_program_cannot_tell() {
    let lab = lab();
    for version in VERSIONS {
        skip_unless!(python_of(version).exists(), NO_PYTHONS);
        let command = format!("env -i {} -I -S timed_calls.py shapes", python_of(version).display());
        let recorded = lab.undisturbed_with(TIMED, &command);
        let mut calls = counts(&recorded, "CALLS");
        // Some versions resume a generator in order to close it.
        assert_eq!(
            calls.extract_if(.., |row| ["timed_dropped|3|0", "timed_dropped|6|0"].contains(&row.as_str())).count(),
            1
        );
        let expected = "Timed.method|1|0 Timed.method.<locals>.inner|1|0 timed_callback|1|0 timed_coroutine|2|0 \
                        timed_generator|3|0 timed_plain|1|0 timed_raiser|1|0 timed_recursion|4|0 timed_travelling|5|0";
        assert_eq!(calls.join(" "), expected, "{version}");
        let spans = "timed_coroutine|1|0 timed_dropped|3|0 timed_generator|1|0 timed_travelling|1|0";
        assert_eq!(counts(&recorded, "SPANS").join(" "), spans, "{version}");
        let rows = lab.report("python_call_sum");
        let total = |name: &str| rows.iter().find(|row| row["Name"] == name).unwrap()["Total Time (ns)"].as_u64();
        assert!(total("__main__.timed_coroutine (whole span)") >= Some(50_000_000), "{version}: {rows:#?}");
        assert!(total("__main__.timed_coroutine") < total("__main__.timed_coroutine (whole span)"), "{version}");
        assert!(recorded.findings("python-unarmed").is_empty(), "{version}");
    }
}

#[test]
fn a_tracer_and_a_profiler_see_what_they_would_alone() {
    let lab = lab();
    for version in ["3.10", "3.11", "3.12", "3.15"] {
        skip_unless!(python_of(version).exists(), NO_PYTHONS);
        let command = format!("{} -X dev timed_calls.py beside_tools", python_of(version).display());
        let recorded = lab.undisturbed_with("--python-functions '*.timed_plain'", &command);
        assert_eq!(counts(&recorded, "CALLS"), ["timed_plain|4|0"], "{version}");
    }
}

#[test]
fn workers_of_every_start_method_are_timed_and_a_killed_one_keeps_its_calls() {
    let lab = lab();
    for (version, method) in MECHANISMS.into_iter().flat_map(|it| ["fork", "spawn", "forkserver"].map(|way| (it, way)))
    {
        skip_unless!(python_of(version).exists(), NO_PYTHONS);
        let command = format!("{} timed_calls.py workers {method}", python_of(version).display());
        let (finished, recorded) = lab.profile(&format!("--python-functions '__main__.timed_*' {command}"));
        finished.ok();
        assert_eq!(counts(&recorded, "CALLS"), ["timed_plain|150|0", "timed_victim|1|1"], "{version} {method}");
        assert!(recorded.findings("python-unarmed").is_empty(), "{version} {method}");
    }
}

#[test]
fn calls_count_for_stragglers_diff_and_the_exports() {
    let lab = lab();
    for (name, seconds) in [("before", 0.01), ("run", 1.5)] {
        let options = format!("-o {name} --python-functions timed_calls.py::timed_step");
        lab.sh(&format!("forkline profile {options} python timed_calls.py stragglers {seconds}")).ok();
    }
    assert_eq!(lab.report("nvtx_stragglers")[0]["Range"], "__main__.timed_step");
    for command in ["diff -f json before run", "export -t json -o - run", "export -t folded --stacks calls -o - run"] {
        let output = lab.sh(&format!("forkline {command}"));
        assert!(output.stdout.contains("__main__.timed_step"), "{command}: {output:#?}");
    }
}

#[test]
fn a_pattern_that_matches_nothing_has_near_misses() {
    let (finished, recorded) =
        lab().profile("--python-functions 'timed_plain,*.timed_plain' python timed_calls.py beside_tools");
    assert!(finished.ok().stderr.contains("python-function-unmatched"));
    let message = recorded.finding("python-function-unmatched");
    assert!(
        message.contains("'timed_plain' matched no function that ran; the nearest: __main__.timed_plain"),
        "{message}"
    );
}

#[test]
fn an_interpreter_that_is_too_old_is_a_finding() {
    for version in ["2.7", "3.8"] {
        skip_unless!(python_of(version).exists(), NO_PYTHONS);
        let recorded = lab().undisturbed_with(TIMED, &format!("{} -c 'print(1)'", python_of(version).display()));
        assert!(recorded.finding("python-unarmed").contains(&format!("it has Python {version}.")));
    }
}

#[test]
fn each_attach_times_what_its_own_patterns_match() {
    let lab = lab();
    for version in MECHANISMS {
        skip_unless!(python_of(version).exists(), NO_PYTHONS);
        let mut job = lab.start(&format!("exec {} timed_calls.py on_request", python_of(version).display()));
        let pid = job.line();
        for (pattern, expected) in [("*.timed_plain", "timed_plain|2|0"), ("*.Timed.method", "Timed.method|1|0")] {
            let mut request = || {
                job.send("\n");
                assert_eq!(job.line(), "done");
            };
            let recorded = lab.attach(&format!("--python-functions '{pattern}' {pid}"), &mut request);
            assert_eq!(counts(&recorded, "CALLS"), [expected], "{version}");
            request();
        }
        job.finish().ok();
    }
}

#[test]
fn a_bad_pattern_is_refused_with_an_example() {
    let finished = Lab::new().sh("forkline profile --python-functions 'a.b c.d' true");
    assert!(!finished.status.success() && finished.stderr.contains("separated by commas"), "{finished:#?}");
}
