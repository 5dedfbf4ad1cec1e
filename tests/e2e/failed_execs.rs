//! Programs that could not be started.

use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::support::{IS_X86, Lab, Recorded, as_each_user, may_attach, may_unshare, needs, skip_unless};

const EXECS: [&str; 10] =
    ["execve", "execv", "execvp", "execvpe", "execl", "execlp", "execle", "fexecve", "execveat", "syscall"];
const SEARCHES: [&str; 5] = ["execvp", "execvpe", "execlp", "search", "posix_spawnp"];

fn put(lab: &Lab, name: &str, mode: u32, contents: impl AsRef<[u8]>) {
    // A sibling test's fork could hold a file that is written here open, and so make it busy.
    std::fs::write(lab.path("staged"), contents).unwrap();
    lab.sh(&format!("cp staged '{name}'")).ok();
    std::fs::set_permissions(lab.path(name), PermissionsExt::from_mode(mode)).unwrap();
}

fn lab_with(compiler: &str) -> Lab {
    let lab = Lab::new().with_build("fails_exec", compiler, "fails_exec");
    lab.sh("mkdir first second").ok();
    put(&lab, "crlf", 0o755, "#!/bin/sh\r\necho\r\n");
    put(&lab, "second/crlf_on_path", 0o755, "#!/bin/sh\r\necho\r\n");
    put(&lab, "second/works", 0o755, "#!/bin/sh\necho $* $GIVEN\n");
    put(&lab, "no_x", 0o644, "#!/bin/sh\n");
    put(&lab, "no_shebang", 0o755, "echo ran\n");
    lab
}

/// Runs the script with and without forkline. Two of the lab's folders begin its `PATH`, one of them twice.
fn run(lab: &Lab, script: &str) -> Recorded {
    put(lab, "job.sh", 0o755, format!("#!/bin/sh\nPATH=$PWD/first:$PWD/first:second:$PATH\n{script}\n"));
    lab.undisturbed("./job.sh")
}

fn failures(recorded: &Recorded, columns: &str) -> Vec<String> {
    recorded.rows(&format!("SELECT {columns} FROM FORKLINE_FAILED_EXECS ORDER BY processId, start"))
}

/// How many failures are those of a process that made no exec.
fn in_children(recorded: &Recorded) -> usize {
    recorded
        .rows("SELECT 1 FROM FORKLINE_FAILED_EXECS WHERE processId NOT IN (SELECT processId FROM FORKLINE_EXECS)")
        .len()
}

fn check_every_call(compiler: &str) {
    let lab = lab_with(compiler);
    for place in ["self", "fork", "vfork"] {
        let script = EXECS.map(|call| format!("./fails_exec {place} {call} ./crlf second/works")).join("\n");
        let recorded = run(&lab, &script);
        assert_eq!(failures(&recorded, "path LIKE '%/crlf', errno, cause, count"), ["1|2|crlf|1"; 10], "{place}");
        assert_eq!(in_children(&recorded), if place == "self" { 0 } else { EXECS.len() });
    }
    let recorded = run(&lab, "./fails_exec self posix_spawn ./crlf second/works /none/tool ./no_x");
    assert_eq!(failures(&recorded, "path, cause"), ["./crlf|crlf", "/none/tool|not-found", "./no_x|not-executable"]);
    assert_eq!(in_children(&recorded), 3);
}

fn check_searches(compiler: &str) {
    let lab = lab_with(compiler);
    for place in ["self", "fork", "vfork"] {
        let script = SEARCHES.map(|call| format!("./fails_exec {place} {call} absent crlf_on_path works")).join("\n");
        let expected = ["absent|not-on-path||1", "crlf_on_path|crlf|second/crlf_on_path|1"].repeat(SEARCHES.len());
        assert_eq!(failures(&run(&lab, &script), "path, cause, file, count"), expected, "{place}");
    }
}

#[test]
fn every_call_reports_its_failure_and_still_passes_its_arguments() {
    check_every_call("gcc");
}

#[test]
fn a_search_is_one_failure_or_none() {
    check_searches("gcc");
}

#[test]
fn musl_is_no_different() {
    needs!(["musl-tools"]);
    check_every_call("musl-gcc");
    check_searches("musl-gcc");
}

#[cfg(target_arch = "x86_64")]
#[test]
fn an_old_programs_spawn_keeps_its_fallback_on_the_shell() {
    let recorded = run(&lab_with("gcc -DOLD_SPAWN"), "./fails_exec self posix_spawn ./no_shebang ./crlf");
    assert_eq!(failures(&recorded, "path, cause"), ["./crlf|crlf"]);
}

#[test]
fn a_process_that_was_attached_to_reports_too() {
    skip_unless!(may_attach(), "Yama forbids attaching");
    let lab = lab_with("gcc");
    for call in ["vfork execl", "self posix_spawn"] {
        let mut job = lab.start(&format!("exec ./fails_exec {call} wait ./crlf wait ./crlf"));
        assert_eq!(job.line(), "wait");
        let recorded = lab.attach(&job.pid().to_string(), || {
            job.send("\n");
            assert_eq!([job.line(), job.line()], ["2", "wait"]);
        });
        assert_eq!(failures(&recorded, "path, cause"), ["./crlf|crlf"], "{call}");
        assert_eq!(job.finish().ok().stdout, "2\n");
    }
}

#[test]
fn launchers_report_one_failure_each() {
    needs!(["make", "nodejs"]);
    let lab = lab_with("gcc");
    put(&lab, "Makefile", 0o644, "all:\n\t@$(TOOL)\n");
    let launchers = [
        "bash -c '$0; true'",
        "dash -c '$0; true'",
        "dash -c 'exec $0'",
        "env",
        "echo | xargs",
        "sh -c 'make TOOL=$0'",
        "python -c 'import subprocess, sys; subprocess.run(sys.argv[1:])'",
        "python -c 'import subprocess, sys; subprocess.run(sys.argv[1:], env={\"PATH\": \"/none:second\"})'",
        "python -c 'import os, sys; os.execvp(sys.argv[1], sys.argv[1:])'",
        "node -e 'child_process.spawnSync(process.argv[1])'",
    ];
    let script = |tool: &str| launchers.map(|launcher| format!("{launcher} {tool} 2>/dev/null")).join("\n");
    let recorded = run(&lab, &script("crlf_on_path"));
    assert_eq!(failures(&recorded, "path LIKE '%crlf_on_path', cause, count"), ["1|crlf|1"; 10]);
    assert_eq!(failures(&run(&lab, &script("works")), "path"), [""; 0]);
}

#[test]
fn a_script_with_no_shebang_fails_only_where_nothing_falls_back_on_a_shell() {
    needs!(["make"]);
    let lab = lab_with("gcc");
    put(&lab, "Makefile", 0o644, "all:\n\t@./no_shebang\n");
    let script = "./no_shebang; bash -c './no_shebang; true'; bash -c ./no_shebang; env ./no_shebang; make";
    assert_eq!(failures(&run(&lab, script), "path"), [""; 0]);
    let script = "./fails_exec fork execv ./no_shebang; ./fails_exec self execv ./no_shebang /bin/sh";
    assert_eq!(failures(&run(&lab, script), "path, cause"), ["./no_shebang|no-shebang"]);
}

#[test]
fn each_cause_is_found_before_its_files_are_gone() {
    let lab = lab_with("gcc").with_build("fails_exec", "gcc -Wl,--dynamic-linker=/none/ld.so", "no_loader");
    let mut foreign = std::fs::read(lab.path("fails_exec")).unwrap();
    let (machine, mismatch) =
        if IS_X86 { (183, "wrong-architecture|aarch64") } else { (62, "wrong-architecture|x86_64") };
    foreign[18] = machine;
    put(&lab, "foreign", 0o755, foreign);
    put(&lab, "windows", 0o755, "MZ\0\0");
    put(&lab, "no_interpreter", 0o755, "#! /none/python -u\n");
    put(&lab, "bad_interpreter", 0o755, "#!./no_x\n");
    put(&lab, "env_crlf", 0o755, "#!/usr/bin/env python3\r\n");
    put(&lab, "env_missing", 0o755, "#!/usr/bin/env python0\n");
    put(&lab, "loop", 0o755, "#!./loop\n");
    lab.sh("mkfifo -m 777 fifo; ln -s gone link; cp /bin/true busy; chmod 777 busy").ok();
    let cases = [
        ("./no_interpreter", "missing-interpreter|/none/python"),
        ("./bad_interpreter", "bad-interpreter|./no_x"),
        ("./env_crlf", "crlf|python3\r"),
        ("./env_missing", "missing-interpreter|python0"),
        ("./no_loader", "missing-loader|/none/ld.so"),
        ("./no_x", "not-executable|"),
        ("./first", "directory|"),
        ("./fifo", "not-a-file|"),
        ("./link", "broken-link|gone"),
        ("./foreign", mismatch),
        ("./windows", "bad-format|a Windows program"),
        ("./busy", "busy|"),
        ("./loop", "unknown|"),
        ("./crlf/below", "not-found|"),
    ];
    let paths = cases.map(|(path, _)| path).join(" ");
    let script = format!(
        "mkdir -p copy; cp -a no_* bad_* env_* first fifo link foreign windows busy loop crlf copy; cd copy\n\
         ../fails_exec fork execv {paths} 3>>busy; ../fails_exec fork too-long /bin/true; cd ..; rm -r copy"
    );
    put(&lab, "job.sh", 0o755, format!("#!/bin/sh\n{script}\n"));
    let mut expected = Vec::from(cases.map(|(path, rest)| format!("{path}|{rest}")));
    expected.push("/bin/true|arguments-too-long|".to_owned());
    as_each_user(lab, |lab| assert_eq!(failures(&lab.undisturbed("./job.sh"), "path, cause, detail"), expected));
}

#[test]
fn files_are_looked_up_in_the_processs_own_mounts() {
    skip_unless!(may_unshare("-m"), "it needs user and mount namespaces");
    let lab = lab_with("gcc");
    let inside =
        "mount -t tmpfs -o noexec none first; mount -t tmpfs none second; cp /bin/true first; cp crlf second/new
                  ln -s $PWD/second/new second/link; ./fails_exec fork execv first/true $PWD/second/link second/works";
    let recorded = run(&lab, &format!("unshare -Urm sh -c '{inside}'"));
    assert_eq!(failures(&recorded, "cause"), ["noexec-mount", "crlf", "not-found"]);
}

#[test]
fn a_process_that_goes_on_has_its_failure_diagnosed_at_once() {
    let lab = lab_with("gcc");
    let job = lab.start("exec forkline profile -o run ./fails_exec self execv ./crlf wait");
    assert_eq!([job.line(), job.line()], ["2", "wait"]);
    lab.sh("rm crlf").ok();
    job.finish().ok();
    assert_eq!(failures(&lab.open("run"), "path, cause"), ["./crlf|crlf"]);
}

#[test]
fn a_process_that_fails_in_a_loop_is_bounded_and_counted() {
    let lab = lab_with("gcc");
    let recorded = run(&lab, "./fails_exec self execv $(seq -f ./none%g 5000)");
    assert_eq!(failures(&recorded, "count(*), sum(count + omitted)"), ["16|5000"]);
    let recorded = run(&lab, "./fails_exec self search absent absent absent");
    assert_eq!(failures(&recorded, "path, count"), ["absent|3"]);
}

#[test]
fn handlers_bad_pointers_and_filters_are_left_in_peace() {
    let lab = lab_with("gcc").with("deny_syscall");
    let recorded = run(&lab, "HANDLES_SIGNALS=1 ./fails_exec self execv ./crlf ./no_x");
    assert_eq!(failures(&recorded, "path"), ["./crlf", "./no_x"]);
    let recorded = run(&lab, "./fails_exec self execv ./no_shebang bad ./crlf");
    assert_eq!(failures(&recorded, "path, errno"), ["./no_shebang|8", "|14", "./crlf|2"]);
    let recorded = run(&lab, &format!("./deny_syscall {} ./fails_exec fork execv ./crlf", libc::SYS_tgkill));
    assert_eq!(failures(&recorded, "path"), ["./crlf"]);
}

#[test]
fn secrets_are_masked_and_text_stays_text() {
    let lab = lab_with("gcc");
    let script =
        "./fails_exec fork execvp 'curl --password hunter2222' https://me:hunter2222@host/x ./$(printf '\\033c')";
    let recorded = run(&lab, script);
    assert_eq!(failures(&recorded, "path"), ["curl --password ***", "https://me:***@host/x", "./\x1bc"]);
    let explanation = lab.sh("forkline explain run; forkline explain --json run").ok().stdout;
    assert!(!explanation.contains("hunter") && !explanation.contains('\x1b'), "{explanation}");
}

#[test]
fn explain_names_each_file_and_only_a_broken_one_is_mentioned_unasked() {
    let lab = lab_with("gcc");
    let (probed, recorded) = lab.profile("sh -c '/none/one; /none/two; true'");
    assert!(!probed.stderr.contains("exec-failed"), "{probed:?}");
    assert_eq!(recorded.findings("exec-failed").len(), 2);
    let explanation = lab.sh("forkline explain run").ok().stdout;
    assert!(
        explanation.contains("/none/one could not") && explanation.contains("/none/two could not"),
        "{explanation}"
    );

    let (broken, recorded) = lab.profile("sh -c './crlf; true'");
    assert!(broken.stderr.contains("./crlf could not be started: its #! line ends in CRLF"), "{broken:?}");
    assert!(recorded.finding("exec-failed").contains("dos2unix"));
}

#[test]
fn why_blames_a_failure_only_if_it_reached_the_status() {
    let lab = lab_with("gcc");
    let first_cause = |command: &str| {
        lab.profile(command);
        let answer: Value = serde_json::from_str(&lab.sh("forkline why --json run").ok().stdout).unwrap();
        assert_eq!(answer["causes"][0]["kind"], "failure", "{answer}");
        answer["causes"][0]["text"].as_str().unwrap().to_owned()
    };
    for command in ["bash -ec '/none/tool || true; ./crlf; true'", "env ./crlf", "sh -c './crlf; exit $?'"] {
        assert_eq!(first_cause(command), "./crlf could not be started: its #! line ends in CRLF");
    }
    assert!(first_cause("sh -c './crlf; /bin/false; exit $?'").contains("exited with 1"));
}
