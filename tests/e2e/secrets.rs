//! Recordings get shared.

use forkline_formats::Recording;

use crate::support::Lab;

#[test]
fn no_secret_reaches_the_recording() {
    let lab = Lab::new().with("emit");
    let title = "import setproctitle; setproctitle.setproctitle('w token=' + 'hush'.upper())";
    let script = format!("env DB_PASSWORD=HUSH ./emit a 1 true --api-key HUSH pg://me:HUSH@db\npython -c \"{title}\"");
    std::fs::write(lab.path("job"), script).unwrap();
    lab.sh("HF_TOKEN=HUSH ANYTHING=HUSH RANK=3 forkline profile -o run sh -c 'sh job --secret=HUSH' --token HUSH").ok();
    let recording = Recording::open(&lab.path("run.forkline")).unwrap();
    let everything = format!("{:?} {:?}", recording.session(), recording.tree());
    assert!(!everything.contains("HUSH"), "{everything}");
    for kept in ["DB_PASSWORD=***", "pg://me:***@db", "--secret=***", "w token=***", r#""RANK": "3""#] {
        assert!(everything.contains(kept), "{kept} in {everything}");
    }
}

/// The recording's own notes, and everything that forkline makes of them.
fn everything_shown(lab: &Lab) -> String {
    let readers = "for format in json html perfetto sqlite; do forkline export -t $format -o out.$format run; done
                   forkline tree run; forkline explain run; forkline explain --json run; forkline stats run; cat out.*";
    let (recording, run) = (Recording::open(&lab.path("run.forkline")).unwrap(), lab.sh(readers).ok());
    format!("{:?} {} {}", recording.tree(), run.stdout, run.stderr)
}

#[track_caller]
fn check_masked(text: &str, kept: &[&str]) {
    let around = |at: usize| String::from_utf8_lossy(&text.as_bytes()[at.saturating_sub(80)..at + 4]).into_owned();
    assert_eq!(text.find("HUSH").map(around), None);
    for kept in kept {
        assert!(text.contains(kept), "{kept} is missing");
    }
}

#[test]
fn a_tools_password_is_masked_in_each_process_that_passes_it_on() {
    let lab = Lab::new();
    lab.sh("cp /bin/true mysql; printf '#!%s\\n' $(command -v python) > wandb; chmod +x wandb").ok();
    let script = "TOKEN=HUSH ./mysql -pHUSH db && timeout 9 env A=1 wandb login HUSH | cat";
    let run = lab.sh(&format!("forkline profile -o run sh -c '{script}'")).ok();
    check_masked(&(everything_shown(&lab) + &run.stderr), &["TOKEN=*** ./mysql -p*** db", "wandb login ***"]);
}

#[test]
fn titles_and_thread_names_are_masked_even_where_they_are_cut() {
    let lab = Lab::new();
    let retitle = "import setproctitle, sys; setproctitle.setproctitle(sys.argv[-1] + ' ready')";
    std::fs::write(lab.path("retitle.py"), retitle).unwrap();
    let job = "python retitle.py pg://u:HUSHHUSHHUSH@db; python retitle.py --token 'HUSH HUSH HUSH HUSH'";
    std::fs::write(lab.path("job"), job).unwrap();
    lab.sh("forkline profile -o run sh job").ok();
    check_masked(&everything_shown(&lab), &["pg://u:***@db ready", r#"comm: "pg://u:***""#, "\"*** ready\""]);
}

#[test]
fn a_secret_that_straddles_the_size_limit_is_masked() {
    let lab = Lab::new();
    let arguments = "['x' * 1023] * 255 + ['y' * 990, 'pg://u:' + 'hush'.upper() * 99 + '@db', 'z' * 99]";
    let run = format!("import os; os.execv('/bin/true', ['true'] + {arguments})");
    lab.sh(&format!("forkline profile -o run python -c \"{run}\"")).ok();
    check_masked(&everything_shown(&lab), &[r#""pg://u:***@db", "zzzzzzzzzzzzzz", "…""#]);
}

#[test]
fn an_untraced_process_does_not_introduce_itself_with_a_secret() {
    let lab = Lab::new().with("denies_ptrace").with("emit");
    let long = format!("pg://u:{}@db", "HUSH".repeat(300));
    std::fs::write(lab.path("job"), format!("for n in 1 2 3 4 5; do ./emit a 1 true --token HUSH {long}; done"))
        .unwrap();
    lab.sh("./denies_ptrace forkline profile -o run sh job").ok();
    check_masked(&everything_shown(&lab), &[r#""--token", "***""#]);
}

#[test]
fn forklines_own_messages_and_lists_are_masked() {
    let lab = Lab::new();
    let job = lab.start("exec forkline launch sh -c 'echo $$; read line' sshpass -p HUSH ssh host");
    let lists = format!("forkline sessions; forkline sessions list --json; forkline attach --dry-run {}", job.line());
    let listed = lab.sh(&lists).ok().stdout;
    assert_eq!(listed.matches("sshpass -p '***' ssh host").count(), 3, "{listed}");
    check_masked(&(listed + &lab.sh("forkline profile 'mysql -pHUSH db'").stderr), &["cannot run mysql -p*** db"]);
}
