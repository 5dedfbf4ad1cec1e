//! The text of `forkline tree`.

use forkline_formats::Change;
use forkline_formats::analysis::tree::{self, Options};
use forkline_formats::model::Status;

use crate::sample;
use crate::support::*;

fn lines(recorder: &Recorder, max_width: Option<usize>) -> Vec<String> {
    lines_with(recorder, Options::default(), max_width)
}

fn lines_with(recorder: &Recorder, options: Options, max_width: Option<usize>) -> Vec<String> {
    let mut out = Vec::new();
    tree::write(&recorder.open(), &options, &mut out, max_width).unwrap();
    String::from_utf8(out).unwrap().lines().map(str::to_owned).collect()
}

#[test]
fn shows_times_counts_endings_and_labels() {
    let expected = [
        "PID   START  DURATION  EVENTS   LOST  STATUS             COMMAND",
        "100    0 ns   1.00 µs      10         exit 0             run.sh → app.py",
        "200  300 ns    100 ns       3  1,200  killed by SIGKILL  ├─ ✗ [rank 3] worker",
        "200  500 ns    100 ns       1         exit 1             └─ ✗ gzip out",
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
        "  2   2 ns      7 ns       0  exit 0  ├─ fork of make",
        "  4   4 ns      5 ns       0  exit 0  │  └─ sh → env → app.py",
        "  3   3 ns      6 ns       0  exit 0  └─ fork of make",
        r"  5   5 ns      4 ns       0  exit 0     └─ a\x1b[2J\nb",
    ];
    assert_eq!(lines(recorder.finish(9), None), expected);
    let cut = lines(&recorder, Some(47));
    assert_eq!(cut[3], "  4   4 ns      5 ns  exit 0  │└ sh →… → app.py");
}

#[test]
fn a_very_deep_chain_has_short_lines() {
    let mut recorder = Recorder::new();
    recorder.root(0, 1, "sh");
    (1..=100_000).for_each(|id| _ = recorder.fork(id, id + 1, (id - 1, id), id.into()));
    assert!(lines(recorder.finish(200_000), None).len() < 45);
    let lines = lines_with(&recorder, Options { is_full: true, ..Options::default() }, None);
    assert_eq!(lines.len(), 100_002);
    assert!(lines.iter().all(|line| line.chars().count() < 160));
    assert!(lines[100_001].ends_with("└─ (depth 100000) fork of sh"), "{}", lines[100_001]);
}

const MS: u64 = 1_000_000;

/// A script probes with 30 tools that fail and runs 200 compiles, of which one is slow. Its last step fails.
fn build() -> Recorder {
    let (mut recorder, mut now, mut id) = (Recorder::new(), MS, 0);
    recorder.root(0, 100, "sh ci.sh");
    let probes = (0..30).map(|number| (format!("probe{number}"), None, MS, 1));
    let compiles = (0..200)
        .map(|n| (format!("cc f{n}.c"), Some(format!("cc1 f{n}.c")), if n == 150 { 900 * MS } else { 5 * MS }, 0));
    for (command, child, ns, code) in probes.chain(compiles).chain([("sh test.sh".into(), Some("check".into()), MS, 3)])
    {
        id += 2;
        recorder.fork(id, 100 + id, (0, 100), now).exec(id, now + 1, &command);
        if let Some(child) = child {
            recorder.fork(id + 1, 101 + id, (id, 100 + id), now + 2).exec(id + 1, now + 3, &child);
            recorder.ended(id + 1, now + ns - 1, Status::Exited(code));
        }
        now += ns;
        recorder.ended(id, now, Status::Exited(code));
        now += 1;
    }
    recorder.ended(0, now, Status::Exited(3)).finish(now);
    recorder
}

fn commands(lines: &[String]) -> Vec<String> {
    let heading = lines.iter().position(|line| line.ends_with("COMMAND")).unwrap();
    let table = lines[heading + 1..].iter().take_while(|line| !line.is_empty());
    table.map(|line| line.chars().skip(lines[heading].len() - "COMMAND".len()).collect()).collect()
}

#[test]
fn a_large_tree_is_folded_and_begins_with_the_failed_and_the_slow_step() {
    let lines = lines(&build(), Some(80));
    assert_eq!(
        lines[1..3],
        ["failed:  check (pid 563) exited with 3", "slowest: cc1 f150.c (pid 463) for 900 ms, 47%"]
    );
    assert!(lines.len() <= 48 && lines.iter().all(|line| line.chars().count() <= 80), "{lines:#?}");
    let steps =
        ["├─ 199 × cc …", "│  └─ 199 × cc1 …", "├─ cc f150.c", "│  └─ cc1 f150.c", "└─ ✗ test.sh", "   └─ ✗ check"];
    assert!(commands(&lines).ends_with(&steps.map(String::from)), "{lines:#?}");
}

#[test]
fn options_choose_processes_and_keep_their_ancestors() {
    let (recorder, none) = (build(), Options::default());
    let shown = |options| commands(&lines_with(&recorder, options, None));
    assert_eq!(
        shown(Options { min_duration_ns: Some(100 * MS), ..none }),
        ["✗ ci.sh", "└─ cc f150.c", "   └─ cc1 f150.c"]
    );
    assert_eq!(shown(Options { failed_only: true, ..none }).len(), 33);
    assert_eq!(shown(Options { depth: Some(0), ..none }), ["✗ ci.sh"]);
    assert_eq!(shown(Options { is_full: true, ..none }).len(), 433);
    assert_eq!(shown(Options { is_full: true, depth: Some(1), ..none })[231], "└─ ✗ sh test.sh");
    let nothing = lines_with(&recorder, Options { min_duration_ns: Some(5000 * MS), ..none }, None);
    assert_eq!(nothing, ["No process lived for 5.00 s or more."]);
}

#[test]
fn json_has_each_kept_process_after_its_parent() {
    let mut out = Vec::new();
    tree::write_json(&build().open(), &Options { failed_only: true, ..Options::default() }, &mut out).unwrap();
    let json: serde_json::Value = serde_json::from_slice(&out).unwrap();
    let [.., script, check] = &json["processes"].as_array().unwrap()[..] else { panic!("{json}") };
    assert_eq!((&script["label"], &script["argv"]), (&"test.sh".into(), &serde_json::json!(["sh", "test.sh"])));
    assert_eq!((&check["parent_id"], &check["depth"], &check["exit_code"]), (&script["id"], &2.into(), &3.into()));
}
