//! The text of `forkline tree`.

use forkline_formats::model::Status;
use forkline_formats::{Change, analysis};

use crate::sample;
use crate::support::*;

fn lines(recorder: &Recorder, max_width: Option<usize>) -> Vec<String> {
    let mut out = Vec::new();
    analysis::tree::write(&recorder.open(), &Default::default(), &mut out, max_width).unwrap();
    String::from_utf8(out).unwrap().lines().map(str::to_owned).collect()
}

#[test]
fn shows_times_counts_endings_and_labels() {
    let expected = [
        "PID   START  DURATION  EVENTS   LOST  STATUS             COMMAND",
        "100    0 ns   1.00 µs      10         exit 0             sh → python app.py",
        "200  300 ns    100 ns       3  1,200  killed by SIGKILL  ├─ [rank 3] worker",
        "200  500 ns    100 ns       1         exit 1             └─ gzip out",
        "200    5 ns    995 ns       2         still running      remote",
    ];
    assert_eq!(lines(&sample::recorder(), None), expected);
}

#[test]
fn draws_branches_and_exec_chains_and_escapes_controls() {
    let mut recorder = Recorder::new();
    recorder.root(0, 1, "make").fork(1, 2, (0, 1), 2).fork(2, 3, (0, 1), 3).fork(3, 4, (1, 2), 4).fork(4, 5, (2, 3), 5);
    recorder.exec(3, 6, "sh").exec(3, 7, "env").exec(3, 8, "python app.py");
    recorder.change(4, Change::Title("a\x1b[2J\nb".into()));
    (0..5).for_each(|id| _ = recorder.ended(id, 9, Status::Exited(0)));
    let expected = [
        "PID  START  DURATION  EVENTS  STATUS  COMMAND",
        "  1   0 ns      9 ns       0  exit 0  make",
        "  2   2 ns      7 ns       0  exit 0  ├─ make",
        "  4   4 ns      5 ns       0  exit 0  │  └─ sh → env → python app.py",
        "  3   3 ns      6 ns       0  exit 0  └─ make",
        r"  5   5 ns      4 ns       0  exit 0     └─ a\x1b[2J\nb",
    ];
    assert_eq!(lines(recorder.finish(9), None), expected);
    let cut = lines(&recorder, Some(48));
    assert_eq!(cut[2..4], [expected[2], "  4   4 ns      5 ns       0  exit 0  │  └─ sh …"]);
}

#[test]
fn a_very_deep_chain_has_short_lines() {
    let mut recorder = Recorder::new();
    recorder.root(0, 1, "sh");
    (1..=100_000).for_each(|id| _ = recorder.fork(id, id + 1, (id - 1, id), id.into()));
    let lines = lines(recorder.finish(200_000), None);
    assert_eq!(lines.len(), 100_002);
    assert!(lines.iter().all(|line| line.chars().count() < 160));
    assert!(lines[100_001].ends_with("└─ (depth 100000) sh"), "{}", lines[100_001]);
}
