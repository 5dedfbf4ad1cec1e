//! Recordings of several hosts as one.

use std::io;
use std::path::PathBuf;

use forkline_formats::analysis;
use forkline_formats::analysis::reports;
use forkline_formats::analysis::stats::{self, GroupBy, Query};
use forkline_formats::file::merge::{Error, Merge, Offset};
use forkline_formats::model::{Scope, Status, Window};
use forkline_formats::{Change, Event, Note, Recording, Selection, Session, Time, export};
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

use crate::perfetto::check_trace;
use crate::sqlite::Export;
use crate::support::*;
use crate::{cuda_sample, html, sample};

const EPOCH: u64 = 1_800_000_000_000_000_000;
const SECOND: u64 = 1_000_000_000;

fn session(host: &str, rank: u32, monotonic: u64, wall: u64) -> Session {
    let (hostname, boot_id, rank) = (host.into(), format!("{host}-boot-id"), Some(rank.to_string()));
    let (start_monotonic_ns, start_realtime_ns) = (monotonic, EPOCH + wall);
    Session { hostname, boot_id, rank, start_monotonic_ns, start_realtime_ns, ..Session::default() }
}

/// Pid 100 has a range from 10 to 20, named after its rank, and ends at 1000.
fn job(session: Session) -> Recorder {
    let (mut recorder, name) = (Recorder::new(), format!("r{}", session.rank.as_deref().unwrap()));
    recorder.note(Note::Session(session)).root(0, 100, "app").flush_notes(1);
    recorder.flush_events(Target::new(0, 100).emit(100, [(10, push(&name, 0)), (20, pop(0))]));
    recorder.ended(0, 1000, Status::Exited(0)).finish(1000);
    recorder
}

struct Folder(TempDir);

impl Folder {
    fn with(recorders: &[(&str, &Recorder)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        recorders.iter().for_each(|(name, recorder)| std::fs::write(folder.path(name), recorder.bytes()).unwrap());
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn plan(&self, inputs: &str, offsets: &[(&str, i64)]) -> Result<Merge, Error> {
        let offset = |&(who, ns): &(&str, i64)| Offset { who: who.into(), path: self.path(who), ns };
        let paths = Vec::from_iter(inputs.split(' ').map(|name| self.path(name)));
        Merge::plan(&paths, &Vec::from_iter(offsets.iter().map(offset)))
    }

    /// Also returns the warnings.
    fn merge(&self, output: &str, inputs: &str, offsets: &[(&str, i64)]) -> (Recording, Vec<String>) {
        let (merge, mut done) = (self.plan(inputs, offsets).unwrap(), 0);
        let (expected, file) = (merge.input_bytes(), std::fs::File::create(self.path(output)).unwrap());
        let summary = merge.write(file, &mut |bytes| done += bytes).unwrap();
        assert_eq!(done, expected);
        (Recording::open(&self.path(output)).unwrap(), summary.warnings)
    }
}

/// The recording, which has no start time, is put 7 ns after the other.
pub fn merged_with_another(recorder: &Recorder) -> Result<Recording, Error> {
    let folder = Folder::with(&[("given", recorder), ("other", &job(session("other", 0, 0, 0)))]);
    let mut bytes = Vec::new();
    folder.plan("given other", &[("given", 7)])?.write(&mut bytes, &mut |_| {})?;
    Ok(open(&bytes).unwrap())
}

/// Ranks 0 and 1 are on `a`, whose wall clock was read 70 ns late for rank 1. Rank 2 is on `b`, and first.
fn three_ranks() -> Folder {
    let sessions = [session("a", 0, 5000, 100), session("a", 1, 5300, 470), session("b", 2, 77, 0)];
    let [r0, r1, r2] = sessions.map(job);
    Folder::with(&[("r0", &r0), ("r1", &r1), ("r2", &r2)])
}

fn text_of(write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> String {
    let mut out = Vec::new();
    write(&mut out).unwrap();
    String::from_utf8(out).unwrap()
}

fn explained(recording: &Recording) -> Value {
    serde_json::from_str(&text_of(|out| analysis::explain::write_json(recording, out))).unwrap()
}

#[test]
fn a_host_is_aligned_by_its_monotonic_clock_and_hosts_by_the_wall_clock() {
    let (all, warnings) = three_ranks().merge("all", "r2 r1 r0", &[]);
    assert_eq!(timeline(&all), [":r0 110..120", ":r1 410..420", ":r2 10..20"]);
    assert_eq!((all.end(), all.session().start_realtime_ns, all.damage()), (1400, EPOCH, Default::default()));
    let ranks = all.tree().iter().map(|process| all.session_of(process).rank.as_deref().unwrap());
    assert_eq!(Vec::from_iter(ranks), ["0", "1", "2"]);
    assert_eq!(warnings, [""; 0]);
}

#[test]
fn an_offset_moves_a_host_or_a_recording_and_time_0_follows() {
    let folder = three_ranks();
    let moved = |offsets| timeline(&folder.merge("all", "r0 r1 r2", offsets).0);
    assert_eq!(moved(&[("a", -150)]), [":r0 10..20", ":r1 310..320", ":r2 60..70"]);
    assert_eq!(moved(&[("r0", 5), ("a", 1)]), [":r0 116..126", ":r1 411..421", ":r2 10..20"]);
    let unknown = folder.plan("r0 r2", &[("r1", 1)]).err().unwrap().to_string();
    assert!(unknown.contains("names r1") && unknown.ends_with("the hosts are a, b"), "{unknown}");
}

#[test]
fn merging_in_steps_equals_merging_at_once_and_keeps_offsets() {
    let folder = three_ranks();
    let at_once = folder.merge("all", "r0 r1 r2", &[("a", -150), ("r2", 3)]).0;
    folder.merge("half", "r1 r2", &[("a", -100), ("r2", 3)]);
    let in_steps = folder.merge("steps", "half r0", &[("a", -50)]).0;
    assert_eq!(timeline(&in_steps), timeline(&at_once));
    assert_eq!(in_steps.parts(), at_once.parts());
    assert!(in_steps.tree().iter().eq(at_once.tree().iter()));
    assert!(matches!(folder.plan("half r1", &[]), Err(Error::Overlap(..))));
}

#[test]
fn containers_share_their_kernels_clock_and_namesakes_do_not() {
    let container =
        |name: &str, rank, monotonic, wall| Session { hostname: name.into(), ..session("a", rank, monotonic, wall) };
    let namesake = Session { hostname: "x".into(), ..session("b", 3, 5000, 900) };
    let [r0, r1, r2, r3] =
        [container("x", 0, 5000, 0), container("y", 1, 5300, 370), container("y", 2, 9 * SECOND, 600), namesake]
            .map(job);
    let folder = Folder::with(&[("r0", &r0), ("r1", &r1), ("r2", &r2), ("r3", &r3)]);
    let (all, warnings) = folder.merge("all", "r0 r1 r2 r3", &[("x/a-boot-i", 50)]);
    assert_eq!(all.hosts(), ["x/a-boot-i", "y", "x/b-boot-i"]);
    assert_eq!(timeline(&all), [":r0 10..20", ":r1 310..320", ":r2 610..620", ":r3 860..870"]);
    assert!(warnings.len() == 1 && warnings[0].starts_with("r2 and r0 are from one host"), "{warnings:?}");
    assert!(matches!(folder.plan("r0 r1", &[("x", 1), ("y", 1)]), Err(Error::TwoOffsets(..))));
}

#[test]
fn every_kind_of_event_and_note_moves_with_its_recording() {
    const LATER: Time = 85 * SECOND;
    for mut recorder in [sample::recorder(), cuda_sample::recorder()] {
        recorder.note(Note::Session(session("b", 1, 0, LATER))).flush_notes(0);
        let folder = Folder::with(&[("r0", &job(session("a", 0, 0, 0))), ("r1", &recorder)]);
        let ((all, warnings), alone) = (folder.merge("all", "r0 r1", &[]), recorder.open());
        let moved = |(label, it): (_, Event)| (label, Event { start: it.start + LATER, end: it.end + LATER, ..it });
        assert_eq!(events(&all)[1..], Vec::from_iter(events(&alone).into_iter().map(moved)));
        assert_eq!(all.tree().len(), 1 + alone.tree().len());
        for (after, before) in all.tree().iter().skip(1).zip(alone.tree().iter()) {
            assert_eq!(
                [after.birth.time, all.end_of(after)],
                [before.birth.time, alone.end_of(before)].map(|it| it + LATER)
            );
            assert_eq!(after.birth.parent.map(|id| id.0), before.birth.parent.map(|id| id.0 + 1));
            assert_eq!((after.label(), after.events, after.losses), (before.label(), before.events, before.losses));
        }
        assert!(warnings.len() == 1 && warnings[0].starts_with("r1 starts 85.0 s after r0 ends"), "{warnings:?}");
    }
}

#[test]
fn what_was_open_ends_with_its_own_recording_and_damage_is_remembered() {
    let mut cut = Recorder::new();
    cut.note(Note::Session(session("a", 0, 0, 0))).root(0, 100, "app");
    cut.flush_events(Target::new(0, 100).emit(100, [(10, push("open", 0))])).flush_notes(50);
    let mut damaged = job(session("b", 1, 0, 30));
    damaged.chunks.insert(1, vec![0xee; 99]);
    damaged.chunks.insert(1, Forged { kind: 2, body: vec![0xff], ..Forged::default() }.bytes());
    damaged.chunks.insert(1, Forged { kind: 1, body: b"{\"later\":1}\n".to_vec(), ..Forged::default() }.bytes());
    let folder = Folder::with(&[("cut", &cut), ("damaged", &damaged)]);
    let (_, warnings) = folder.merge("all", "cut damaged", &[]);
    let expected =
        ["cut: the recording was cut short", "damaged: skipped 99 bytes", "do not decode", "1 record of an unknown"];
    assert!(warnings.len() == 4 && warnings.iter().zip(expected).all(|(it, words)| it.contains(words)), "{warnings:?}");

    let (again, _) = folder.merge("again", "all", &[]);
    assert_eq!(timeline(&again), [":open 10..50?", ":r1 40..50"]);
    assert_eq!(
        Vec::from_iter(again.tree().iter().map(|it| (it.end.is_some(), again.end_of(it)))),
        [(false, 50), (true, 1030)]
    );
    assert!(again.damage().unfinished && again.damage().skipped_bytes > 99);
    let explanation = text_of(|out| analysis::explain::write(&again, out, 200));
    assert!(explanation.contains("Damaged or unfinished when merged: cut, damaged.\n"), "{explanation}");
}

#[test]
fn a_recording_that_lost_its_first_notes_still_gives_its_events() {
    let mut headless = job(session("b", 1, 0, 0));
    headless.chunks.remove(0);
    let folder = Folder::with(&[("r0", &job(session("a", 0, 0, 0))), ("r1", &headless)]);
    let (all, warnings) = folder.merge("all", "r0 r1", &[("r1", 500)]);
    assert_eq!(timeline(&all), [":r1 510..520", ":r0 10..20"]);
    assert_eq!(
        all.tree().iter().next().map(|it| (all.host_of(it), it.pid(), it.birth.time)),
        Some(("unknown", 100, 500))
    );
    assert!(warnings[0].starts_with("r1 has lost its start time"), "{warnings:?}");
}

#[test]
fn damage_to_the_start_of_a_merged_recording_leaves_the_hosts_known() {
    let folder = three_ranks();
    let whole = folder.merge("all", "r0 r1 r2", &[]).0;
    let mut bytes = std::fs::read(folder.path("all")).unwrap();
    bytes[FILE_HEADER.len() + CHUNK_HEADER_BYTES] ^= 1;
    let damaged = open(&bytes).unwrap();
    assert!(damaged.damage().skipped_bytes > 0 && damaged.parts() == whole.parts());
}

#[test]
fn an_input_may_grow_during_the_merge_but_not_be_replaced() {
    let folder = three_ranks();
    let [grown, replaced] = [(); 2].map(|()| folder.plan("r0 r1", &[]).unwrap());
    let more = Recorder::new().root(9, 9, "late").flush_notes(5000).chunks.concat();
    io::Write::write_all(&mut std::fs::File::options().append(true).open(folder.path("r1")).unwrap(), &more).unwrap();
    let mut bytes = Vec::new();
    grown.write(&mut bytes, &mut |_| {}).unwrap();
    assert_eq!(open(&bytes).unwrap().tree().len(), 2);
    std::fs::rename(folder.path("r2"), folder.path("r1")).unwrap();
    assert!(matches!(replaced.write(io::sink(), &mut |_| {}), Err(Error::Replaced(_))));
}

#[test]
fn findings_are_of_each_processs_own_session() {
    let denied = job(Session { ptrace_denied: Some("no ptrace on b".into()), ..session("b", 1, 0, 0) });
    let all = Folder::with(&[("r0", &job(session("a", 0, 0, 0))), ("r1", &denied)]).merge("all", "r0 r1", &[]).0;
    let explanation = explained(&all);
    let entry = |it: &Value| json!([it["host"], it["rank"], it["findings"][0]["code"]]);
    let entries = Value::from_iter(html::list(&explanation["processes"]).iter().map(entry));
    assert_eq!(entries, json!([["a", "0", null], ["b", "1", "no-ptrace"]]));
}

#[test]
fn windows_are_those_of_any_part_and_end_with_their_own() {
    let windowed = |session, windows: &[(Time, Option<Time>)]| {
        let mut recorder = job(Session { scope: Scope::Windows, ..session });
        windows.iter().for_each(|&(start, end)| _ = recorder.note(Note::Window(Window { start, end })));
        recorder.flush_notes(1000);
        recorder
    };
    let r0 = windowed(session("a", 0, 0, 0), &[(100, Some(300)), (900, None)]);
    let r1 = windowed(session("b", 1, 0, 95), &[(5, Some(105)), (150, Some(400))]);
    let folder = Folder::with(&[("r0", &r0), ("r1", &r1), ("r2", &job(session("c", 2, 0, 2000)))]);
    folder.merge("half", "r0 r1", &[]);
    let expected = json!([{"start": 100, "end": 495}, {"start": 900, "end": 1000}, {"start": 2000, "end": 3000}]);
    assert_eq!(explained(&folder.merge("all", "half r2", &[]).0)["windows"], expected);
}

#[test]
fn reports_show_the_host_and_the_rank() {
    let all = three_ranks().merge("all", "r0 r1 r2", &[]).0;
    let tree = "HOST  PID   START  DURATION  EVENTS  STATUS  COMMAND\n\
                a     100  100 ns   1.00 µs       1  exit 0  [rank 0] app\n\
                a     100  400 ns   1.00 µs       1  exit 0  [rank 1] app\n\
                b     100    0 ns   1.00 µs       1  exit 0  [rank 2] app\n";
    assert_eq!(text_of(|out| analysis::tree::write(&all, &Default::default(), out, None)), tree);
    let explanation = "3 processes, 3 events. Nothing needs attention.\nMerged from 3 recordings on 2 hosts: a, b.\n\n\
                       3 × app … (pid a:100, a:100, b:100): 3 events, exit 0\n";
    assert_eq!(text_of(|out| analysis::explain::write(&all, out, 200)), explanation);
    let table =
        reports::find("nvtx_sum").unwrap().run(&all, &Query { by: GroupBy::Process, ..Query::default() }).unwrap();
    let csv = text_of(|out| stats::write_csv(vec![table], out));
    let owners = Vec::from_iter(csv.lines().skip(1).map(|line| line.split_once(':').unwrap().1));
    assert_eq!(owners, ["r0,100,[a] [rank 0] app", "r1,100,[a] [rank 1] app", "r2,100,[b] [rank 2] app"]);

    let sql = "SELECT h.name, rank, text, e.globalTid >> 48 FROM NVTX_EVENTS e
               JOIN FORKLINE_PROCESSES p ON p.globalPid = e.globalTid >> 24 << 24 JOIN FORKLINE_HOSTS h ON h.id = host";
    assert_eq!(Export::new(&all, &Selection::default()).rows(sql), ["a|0|r0|0", "a|1|r1|1", "b|2|r2|2"]);
    let data = html::data_of(&html::page(&all));
    assert_eq!((&data["processes"][2]["label"], &data["about"]["hosts"]), (&json!("[b] [rank 2] app"), &json!(2)));
}

#[test]
fn a_host_name_stays_text() {
    let mut long = job(session("b;\x1b[2J<script>", 1, 0, 0));
    long.flush_events(Target::new(0, 100).emit(100, [(30, push("long", 0)), (9030, pop(0))]));
    let all = Folder::with(&[("r0", &job(session("a", 0, 0, 0))), ("r1", &long)]).merge("all", "r0 r1", &[]).0;
    let folded = text_of(|out| {
        export::folded::write(&all, &Selection::default(), Default::default(), out, &mut |_| {})
            .map_err(io::Error::other)
    });
    assert_eq!(folded, "b\\x3b\\x1b[2J<script>;app;long 9\n");
    let outputs = [
        text_of(|out| analysis::tree::write(&all, &Default::default(), out, None)),
        text_of(|out| analysis::explain::write(&all, out, 200)),
        text_of(|out| analysis::explain::write_json(&all, out)),
        html::page(&all),
    ];
    assert!(outputs.iter().all(|it| it.contains("[2J") && !it.contains('\x1b')) && !outputs[3].contains("2J<"));
}

/// On odd hosts 101 is a thread of 100, and on even ones it is a process.
#[test]
fn the_trace_processor_keeps_colliding_pids_and_tids_apart() {
    let (folder, mut names, mut expected) = (Folder::with(&[]), Vec::new(), Vec::new());
    for rank in 0..600 {
        let (host, mut recorder) = (format!("h{rank}"), Recorder::new());
        recorder.note(Note::Session(session(&host, rank, 0, u64::from(rank) % 7))).root(0, 100, "app");
        let (id, pid) = if rank % 2 == 0 { (1, 101) } else { (0, 100) };
        match id {
            0 => recorder.change(0, Change::ThreadStarted { tid: 101, time: 5, creator: None }),
            _ => recorder.fork(1, 101, (0, 100), 5),
        };
        recorder.flush_events(Target::new(0, 100).emit(100, [(10, push(&host, 0)), (20, pop(0))]));
        recorder.flush_events(Target::new(id, pid).emit(101, [(11, push(&host, 0)), (21, pop(0))]));
        std::fs::write(folder.path(&host), recorder.finish(30).bytes()).unwrap();
        expected.push(json!([format!("[{host}] [rank {rank}] app"), host, 2, id + 1, 0]));
        names.push(host);
    }
    let (all, everything) = (folder.merge("all", &names.join(" "), &[]).0, Selection::default());
    let sql = "SELECT process.name, slice.name, count(DISTINCT utid), count(DISTINCT upid), max(depth) FROM slice
               JOIN thread_track ON thread_track.id = track_id JOIN thread USING (utid) JOIN process USING (upid)
               WHERE category = 'nvtx' GROUP BY 1, 2 ORDER BY length(slice.name), 2";
    let [perfetto, json] = [(); 2].map(|()| NamedTempFile::new().unwrap());
    export::perfetto::write(&all, &everything, &perfetto, &mut |_| {}).unwrap();
    export::json::write(&all, &everything, &json, &mut |_| {}).unwrap();
    for trace in [perfetto, json] {
        check_trace(trace.path(), &[(sql, expected.clone().into())]);
    }
}
