//! What set the wall time.

use nix::sys::signal::Signal;

use super::{causes, seconds, shown};
use crate::support::{Lab, needs, wait_until};

#[track_caller]
fn check_planted_sleep(lab: &Lab, job: &str) {
    lab.sh(&format!("forkline profile -fo run python planted.py {job}")).ok();
    let causes = causes(lab, "");
    let [planted, bystander] = ["\"planted (", "bystander"].map(|word| seconds(&causes, &["sleep"], word));
    assert!(planted > 0.6 && bystander < 0.2, "{job}: {}", shown(lab));
}

#[test]
fn the_path_leads_to_a_worker_under_each_start_method() {
    let lab = Lab::new().with("planted.py");
    for job in ["pool fork", "pool spawn", "pool forkserver", "executor spawn", "queue fork", "queue spawn"] {
        check_planted_sleep(&lab, job);
    }
}

#[test]
fn the_path_leads_through_threads_locks_and_sockets() {
    let lab = Lab::new().with("planted.py");
    for job in ["threads", "lock", "server"] {
        check_planted_sleep(&lab, job);
    }
}

#[test]
fn a_loop_that_polls_is_not_the_cause() {
    let lab = Lab::new().with("planted.py");
    for job in ["heartbeat", "polled_child", "polled_by_library"] {
        check_planted_sleep(&lab, job);
    }
}

#[test]
fn the_text_and_the_closing_lines_name_the_function_and_who_waited() {
    let lab = Lab::new().with("planted.py");
    let closing = lab.sh("forkline profile -o run python -c 'import planted; planted.planted(2)'").ok().stderr;
    assert!(
        closing.contains("planted (planted.py:16) slept") && closing.ends_with("forkline why run.forkline\n"),
        "{closing}"
    );
    lab.sh("forkline profile -fo run python planted.py queue").ok();
    let text = lab.sh("forkline why run").ok().stdout;
    assert!(text.contains("planted (planted.py:16) slept, ") && text.lines().count() <= 24, "{text}");
    assert!(
        text.contains(" queue (planted.py:") && text.contains("waited for it in ") && !text.contains("<genexpr>"),
        "{text}"
    );
    let waits = lab.report("wait_sum");
    let is_link =
        |row: &&serde_json::Value| row["Object"] == "a pipe" && row["Link"] == "seen" && row["Waker PID"] != row["PID"];
    assert!(waits.iter().filter(is_link).any(|row| row["Total Time (ns)"].as_u64() > Some(500_000_000)), "{waits:?}");
}

#[test]
fn the_holder_of_the_gil_is_named() {
    let lab = Lab::new().with("planted.py");
    lab.sh("forkline profile -o run python planted.py gil").ok();
    assert!(seconds(&causes(&lab, ""), &["gil"], "planted_work") > 0.4, "{}", shown(&lab));
}

#[test]
fn imports_pickling_and_collection_are_each_one_cause() {
    let lab = Lab::new().with("planted.py");
    for (job, words) in [("imports", "importing modules"), ("pickles", "pickling"), ("collects", "collecting garbage")]
    {
        lab.sh(&format!("forkline profile -fo run python planted.py {job}")).ok();
        let causes = causes(&lab, "");
        let count = causes.iter().filter(|cause| cause["text"].as_str().unwrap().starts_with(words)).count();
        assert!(count == 1 && seconds(&causes, &["cpu"], words) > 0.5, "{job}: {}", shown(&lab));
    }
}

#[test]
fn the_closing_lines_sum_the_functions_of_pythons_importer() {
    let stderr = Lab::new().with("planted.py").sh("forkline profile -o run python planted.py imports").ok().stderr;
    assert!(stderr.contains("s  importing modules\n") && !stderr.contains("importlib"), "{stderr}");
}

#[test]
fn a_pipelines_slow_stage_is_found_with_or_without_perf() {
    let lab = Lab::new().with("splits_work").with("denies_perf").unprivileged();
    for wrapper in ["", "./denies_perf"] {
        lab.sh(&format!("{wrapper} forkline profile -fo run sh -c './splits_work 500 | grep -v x | sort'")).ok();
        let first = &causes(&lab, "")[0];
        let is_running = first["kind"] == "cpu" || first["kind"] == "queued";
        assert!(is_running && first["process"].as_str().unwrap().starts_with("splits_work"), "{}", shown(&lab));
    }
}

#[test]
fn a_daemon_and_a_shorter_branch_are_off_the_path() {
    needs!(["make"]);
    let lab = Lab::new();
    std::fs::write(lab.path("Makefile"), "all: a b\na:\n\tsleep 1.5\nb:\n\tsleep 0.2\n").unwrap();
    lab.sh("forkline profile -o run sh -c '(setsid sleep 2.5 &); make -sj2'").ok();
    let path =
        Vec::from_iter(lab.report("critical_path").iter().map(|row| row["Command"].as_str().unwrap().to_owned()));
    assert_eq!(Vec::from_iter(path.iter().filter(|command| command.starts_with("sleep"))), ["sleep 1.5"]);
}

#[test]
fn a_program_that_runs_many_times_is_one_cause() {
    let lab = Lab::new();
    lab.sh("forkline profile -o run sh -c 'for i in $(seq 300); do basename /a/$i; done'").ok();
    let first = causes(&lab, "").into_iter().find(|cause| cause["kind"] != "queued").unwrap();
    assert!(first["kind"] == "spawn" && first["process"].as_str().unwrap().starts_with("basename"), "{}", shown(&lab));
}

#[test]
fn a_wait_for_something_outside_the_tree_is_named() {
    let lab = Lab::new();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let client = format!("import socket; socket.create_connection((\"127.0.0.1\", {port})).recv(1)");
    let job = lab.start(&format!("exec forkline profile -o run python -c '{client}'"));
    let connection = listener.accept().unwrap();
    let words = format!("a socket to 127.0.0.1:{port}");
    wait_until("the live file shows the wait", || seconds(&causes(&lab, ""), &["outside"], &words) > 0.3);
    drop(connection);
    job.finish().ok();
    assert!(seconds(&causes(&lab, ""), &["outside"], &words) > 0.3, "{}", shown(&lab));
}

#[test]
fn a_hang_leads_to_the_worker_while_it_lasts_and_after_an_interrupt() {
    let lab = Lab::new().with("planted.py");
    for signal in [Signal::SIGTERM, Signal::SIGINT] {
        let job = lab.start("rm -f run.forkline; exec forkline profile -o run python planted.py hang");
        assert_eq!(job.line(), "stuck");
        let stuck = || seconds(&causes(&lab, ""), &["sleep"], "say_and_hang");
        wait_until("the live file shows the worker", || stuck() > 1.0);
        job.signal_group(signal);
        job.finish();
        let causes = causes(&lab, "");
        assert!(stuck() > 0.8 && causes.iter().all(|cause| cause["time_ns"] != 0), "{signal}: {}", shown(&lab));
    }
}

#[test]
fn a_window_a_process_and_each_rank_are_explained_by_themselves() {
    let lab = Lab::new();
    lab.sh("for rank in 0 1; do RANK=$rank forkline profile -o r$rank sh -c \"sleep 0.$((3 + rank)); sleep 1\"; done")
        .ok();
    lab.sh("forkline merge -o run r0 r1").ok();
    let text = lab.sh("forkline why run").ok().stdout;
    assert!(text.contains("[rank 0] sleep 1") && text.contains("[rank 1] sleep 1"), "{text}");
    let all = causes(&lab, "");
    let second = all.iter().find(|cause| cause["kind"] == "sleep" && cause["command"] == 1).unwrap();
    let alone = causes(&lab, &format!("--pid {}", second["pid"]));
    assert!(alone[0]["pid"] == second["pid"] && alone[0]["share"].as_f64() > Some(0.5), "{alone:?}");
    assert!(lab.sh("forkline why --from 1 --to 0.5 run").stderr.contains("swap them"));
    let longest_call = "SELECT start / 1e9 FROM OSRT_API WHERE globalTid & 0xffffff = PID ORDER BY end - start DESC";
    let start = lab.open("run").one::<f64>(&longest_call.replace("PID", &second["pid"].to_string()));
    let window = causes(&lab, &format!("--from {} --to {}", start + 0.5, start + 0.75));
    assert!(window.len() == 1 && window[0]["time_ns"].as_u64().unwrap().abs_diff(250_000_000) < 10, "{window:?}");
}

#[test]
fn perfetto_has_an_arrow_from_each_waker() {
    needs!(["nodejs"]);
    let lab = Lab::new().with("planted.py");
    lab.sh("forkline profile -o run python planted.py queue && forkline export -t perfetto -o trace run").ok();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/trace-query.cjs");
    let arrows =
        "SELECT count(*) >= 5 FROM flow JOIN thread_slice a ON a.id = slice_out JOIN thread_slice b ON b.id = slice_in
                  WHERE a.name = 'wake' AND a.pid != b.pid AND a.ts <= b.ts
                  AND extract_arg(b.arg_set_id, 'debug.waited_on') = 'a pipe'";
    let query = format!(
        r#"node '{script}' "$FORKLINE_TEST_PERFETTO" trace "INCLUDE PERFETTO MODULE slices.with_context; {arrows}""#
    );
    assert_eq!(lab.sh(&query).ok().stdout, "[[1]]\n");
}
