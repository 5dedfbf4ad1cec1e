//! `profile`'s options, output names and messages.

use crate::support::Lab;

fn recordings(lab: &Lab) -> Vec<String> {
    lab.sh("find . -name '*forkline*' ! -name forkline | cut -c3- | sort").stdout.lines().map(str::to_owned).collect()
}

#[test]
fn streams_and_status_pass_through_and_a_summary_follows() {
    let lab = Lab::new().with("emit");
    let mut job = lab.start("forkline profile -o 'my run' ./emit a 3 sh -c 'read x; echo $x; echo oops >&2; exit 42'");
    job.send("hello\n");
    let finished = job.finish();
    assert_eq!((finished.status.code(), &*finished.stdout), (Some(42), "hello\n"));
    let expected = "oops\nforkline: recorded 1 process and 3 events, none lost, in my run.forkline\n\
                    forkline: next: forkline why 'my run.forkline'\n";
    assert_eq!(finished.stderr, expected);
}

#[test]
fn options_end_at_the_command() {
    let lab = Lab::new();
    assert_eq!(lab.sh("forkline profile echo -o x --help -f true").ok().stdout, "-o x --help -f true\n");
    assert_eq!(recordings(&lab), ["report1.forkline"]);
}

#[test]
fn tracing_none_records_processes_only() {
    let lab = Lab::new().with("emit");
    for (families, ranges) in [("none", 0), ("cuda,NVTX,osrt", 1)] {
        let (_, recorded) = lab.profile(&format!("-t {families} ./emit a 1"));
        assert_eq!((recorded.processes.len(), recorded.counts().len()), (1, ranges));
    }
}

#[test]
fn patterns_in_the_name_are_expanded() {
    let lab = Lab::new();
    let pid = lab.sh("JOB=7 forkline profile -o '%q{JOB}-%h-%p-100%%' sh -c 'printf $$'").ok().stdout;
    let host = nix::unistd::gethostname().unwrap();
    assert_eq!(recordings(&lab), [format!("7-{}-{pid}-100%.forkline", host.display())]);
}

#[test]
fn a_name_may_be_a_folder_a_whole_file_name_or_a_device() {
    let lab = Lab::new().unprivileged();
    lab.sh("mkdir out; for name in . out/ out/. a.forkline /dev/null; do forkline profile -o $name true || exit; done")
        .ok();
    assert_eq!(recordings(&lab), ["a.forkline", "out/report1.forkline", "out/report2.forkline", "report1.forkline"]);
}

#[test]
fn a_recording_may_go_to_a_descriptor() {
    let lab = Lab::new().with("emit");
    for output in ["/dev/stdout ./emit a 2 | cat", "/dev/stdout ./emit a 2", "/dev/fd/5 ./emit a 2 5>&1 | cat"] {
        lab.sh(&format!("forkline profile -o {output} > run.forkline")).ok();
        assert_eq!(lab.open("run").counts(), ["a|2|1"], "{output}");
    }
}

#[test]
fn the_suggested_command_works_for_a_name_that_looks_like_an_option() {
    let lab = Lab::new().with("emit");
    let stderr = lab.sh("forkline profile --output=-x ./emit a 1").ok().stderr;
    assert!(lab.sh(stderr.split_once("next: ").unwrap().1).ok().stdout.contains("emit a 1"));
}

#[test]
fn concurrent_runs_get_a_default_name_each() {
    let lab = Lab::new();
    lab.sh("for n in 1 2 3 4 5 6; do forkline profile true run$n & done; wait").ok();
    let labels = lab.sh("for n in 1 2 3 4 5 6; do forkline tree report$n; done | grep -o 'run[1-6]' | sort").ok();
    assert_eq!(labels.stdout, "run1\nrun2\nrun3\nrun4\nrun5\nrun6\n");
}

#[test]
fn a_recording_is_replaced_only_when_forced_and_the_command_starts() {
    let lab = Lab::new();
    lab.sh("forkline profile -o run true first").ok();
    for (arguments, code, kept) in [
        ("true second", 125, "first"),
        ("-f false true second", 125, "first"),
        ("-f ./missing", 127, "first"),
        ("--force-overwrite true true second", 0, "second"),
        ("-f false", 1, "false"),
    ] {
        assert_eq!(lab.sh(&format!("forkline profile -o run {arguments}")).status.code(), Some(code), "{arguments}");
        assert!(lab.sh("forkline tree run").ok().stdout.contains(kept), "{arguments}");
        assert_eq!(recordings(&lab), ["run.forkline"]);
    }
}

#[test]
fn bad_input_gets_its_code_and_one_message_and_starts_nothing() {
    let lab = Lab::new().unprivileged();
    lab.sh(r"echo 'not a recording' > text; printf '#!/missing\n' > script; chmod +x script; mkdir -m 555 locked
             forkline profile -o run true; { head -c 8 run.forkline; printf '\177\0\0\0\0\0\0\0'; } > future")
        .ok();
    for (arguments, code, message) in [
        ("profile no-such-command", 127, "command not found"),
        ("profile 'echo hi'", 127, "leave out the quotes"),
        ("profile ./script", 127, "interpreter is missing"),
        ("profile ./text", 126, "chmod +x"),
        ("profile ./locked", 126, "it is a directory"),
        ("profile", 2, "<CMD>"),
        ("profile -t metal echo ran", 2, "nvtx, cuda, osrt, opengl, cublas"),
        ("profile --buffer-size 1 echo ran", 2, "16K to 1G"),
        ("profile --on-full panic echo ran", 2, "wait, drop"),
        ("profile --no-such-option echo ran", 2, "--no-such-option"),
        ("profile -o run echo ran", 125, "pass -f"),
        ("profile -o locked/run echo ran", 125, "Permission denied"),
        ("profile -o missing/run echo ran", 125, "folder does not exist"),
        ("profile -o '%q{NOT_SET}' echo ran", 125, "NOT_SET, which is not set"),
        ("profile -o '%q{HOME' echo ran", 125, "no closing }"),
        ("tree missing", 125, "cannot open missing"),
        ("tree text", 125, "not a forkline recording"),
        ("tree locked", 125, "not a forkline recording"),
        ("tree future", 125, "install a newer forkline"),
        ("export -t pdf run", 2, "perfetto, sqlite"),
        ("export -t sqlite -o - run", 125, "needs a regular file"),
        ("export -t perfetto -o run.forkline run", 125, "would be lost"),
        ("export -t perfetto -o missing/x run", 125, "no folder missing"),
    ] {
        let finished = lab.sh(&format!("PATH=$PWD:/usr/bin:/bin forkline {arguments}"));
        assert_eq!((finished.status.code(), &*finished.stdout), (Some(code), ""), "{arguments}: {finished:?}");
        assert!(finished.stderr.contains(message), "{arguments}: {finished:?}");
        assert!(code == 2 || finished.stderr.lines().count() == 1, "{arguments}: {finished:?}");
    }
    assert_eq!(recordings(&lab), ["run.forkline"]);
}
