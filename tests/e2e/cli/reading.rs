//! The commands that read a recording, and the manual.

use nix::sys::signal::Signal;

use crate::support::{Lab, wait_until};

fn recorded_lab(ranges: u32) -> Lab {
    let lab = Lab::new().with("emit");
    lab.sh(&format!("forkline profile -o run ./emit step {ranges}")).ok();
    lab
}

fn files(lab: &Lab) -> String {
    lab.sh("ls -A | grep -vx -e emit -e forkline | xargs").ok().stdout.trim().to_owned()
}

#[test]
fn a_recipe_from_nsight_systems_runs_and_one_line_names_what_did_nothing() {
    let lab = Lab::new().with("emit");
    let run = lab.sh("forkline profile --trace=cuda,nvtx,cudnn,cublas,openmp --output=pasted --stats=true --wait=all -f true \
                      --trace-fork-before-exec=true --sample=none --cpuctxsw=none --cuda-graph-trace=node ./emit step 7").ok();
    let lines: Vec<_> = run.stderr.lines().filter(|line| line.contains("no effect")).collect();
    let named = ["-t openmp", "--cpuctxsw", "--cuda-graph-trace", "--trace-fork-before-exec"];
    assert!(
        lines.len() == 1
            && named.iter().all(|option| lines[0].contains(option))
            && !lines[0].contains("nvtx")
            && !lines[0].contains("cublas"),
        "{run:?}"
    );
    assert!(run.stdout.is_empty() && run.stderr.contains("(nvtx_sum)") && run.stderr.contains(":step"), "{run:?}");
    assert_eq!(lab.open("pasted").counts(), ["step|7|1"]);
    for (options, has_tables) in [("--stats", true), ("--stats true -s none", true), ("--stats false", false)] {
        assert_eq!(
            lab.sh(&format!("forkline profile {options} ./emit a 1")).ok().stderr.contains("nvtx_sum"),
            has_tables
        );
    }
}

#[test]
fn without_a_choice_only_reports_with_data_are_printed() {
    let lab = recorded_lab(0);
    let all: serde_json::Value = serde_json::from_str(&lab.sh("forkline stats -f json run").ok().stdout).unwrap();
    assert_eq!(Vec::from_iter(all.as_object().unwrap().keys()), ["critical_path", "process_sum"]);
    let header = "Time (%),Total Time (ns),Instances,Avg (ns),Med (ns),Min (ns),Max (ns),StdDev (ns),Style,Range\n";
    assert_eq!(lab.sh("forkline stats --report nvtx_sum --format csv run.forkline").ok().stdout, header);
}

#[test]
fn a_bad_report_or_filter_says_what_would_work() {
    let lab = recorded_lab(1);
    for (arguments, code, advice) in [
        ("stats -r nvtx", 2, "process_sum"),
        ("stats --from soon", 2, "200ms"),
        ("stats --from 2 --to 1", 2, "swap"),
        ("stats --pid 0", 125, "forkline tree"),
        ("export -t json --from 5000", 125, "seconds"),
        ("export -t svg", 2, "perfetto"),
    ] {
        let run = lab.sh(&format!("forkline {arguments} run"));
        assert!(
            run.status.code() == Some(code) && run.stderr.contains(advice) && run.stdout.is_empty(),
            "{arguments}: {run:?}"
        );
    }
    assert_eq!(files(&lab), "run.forkline");
}

#[test]
fn an_export_is_named_after_its_recording() {
    let lab = recorded_lab(1);
    lab.sh("mv run.forkline v1.2.forkline; for type in perfetto sqlite json; do forkline export -t $type v1.2 || exit; done").ok();
    assert_eq!(files(&lab), "v1.2.forkline v1.2.json v1.2.pftrace v1.2.sqlite");
}

#[test]
fn an_export_that_fails_or_is_interrupted_leaves_the_old_file_and_no_other() {
    let lab = recorded_lab(3_000_000);
    lab.sh("echo old >out").ok();
    for format in ["perfetto", "sqlite", "json"] {
        let run = lab.sh(&format!("ulimit -f 64; forkline export -t {format} -o out run"));
        assert!(run.status.code() == Some(125) && run.stderr.contains("cannot write out"), "{run:?}");
    }
    let job = lab.start("exec forkline export -t sqlite -o out run");
    wait_until("it has begun", || lab.path(&format!(".forkline-{}", job.pid())).exists());
    job.signal(Signal::SIGTERM);
    assert!(!job.finish().status.success());
    assert_eq!((files(&lab), lab.sh("cat out").stdout), ("out run.forkline".to_owned(), "old\n".to_owned()));
}

/// What the command draws on a terminal.
fn on_terminal(lab: &Lab, command: &str) -> String {
    lab.sh(&format!("TERM=xterm python -c 'import pty, sys; pty.spawn(sys.argv[1:])' {command}")).ok().stdout
}

#[test]
fn progress_and_colour_appear_only_where_they_are_wanted() {
    let lab = recorded_lab(100_000);
    assert!(on_terminal(&lab, "forkline export -t json -o out run").contains("exporting"));
    assert_eq!(lab.sh("forkline export -t json -o out run").ok().stderr, "");
    assert!(on_terminal(&lab, "env -u NO_COLOR forkline --help").contains("\x1b["));
    for command in ["--help", "stats", "stats run", "tree run", "explain run"] {
        assert!(!on_terminal(&lab, &format!("env NO_COLOR=1 forkline {command}")).contains('\x1b'), "{command}");
    }
}

#[test]
fn a_closed_pipe_ends_any_command_quietly() {
    let lab = recorded_lab(10);
    let commands =
        ["tree run", "explain run", "explain --json run", "stats run", "stats -f csv run", "stats -f json run"];
    for command in commands.into_iter().chain([
        "export -t json -o - run",
        "export -t perfetto -o - run",
        "man",
        "completions zsh",
        "--help",
    ]) {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = lab.command(&format!("exec forkline {command}")).stdout(writer).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{command}: {output:?}");
    }
}

#[test]
fn every_command_has_an_example_a_completion_and_a_part_of_the_manual() {
    let lab = Lab::new();
    let (help, manual) = (lab.sh("forkline --help").ok().stdout, lab.sh("forkline man").ok().stdout);
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name));
    let names: Vec<_> = names.collect();
    assert!(names.contains(&"stats") && help.contains("Example:"), "{help}");
    for name in names {
        let help = lab.sh(&format!("forkline {name} --help")).ok().stdout;
        assert!(
            help.split_once("Example:").is_some_and(|(_, example)| example.contains(&format!("forkline {name}"))),
            "{help}"
        );
        assert!(manual.contains(&format!("FORKLINE {}", name.to_uppercase())), "{name}");
    }
    let complete = r#"source <(forkline completions bash); COMP_WORDS=(forkline stats -r proc); COMP_CWORD=3
                      _forkline forkline proc -r; echo $COMPREPLY"#;
    assert_eq!(lab.sh(&format!("bash -c '{complete}'")).ok().stdout, "process_sum\n");
}
