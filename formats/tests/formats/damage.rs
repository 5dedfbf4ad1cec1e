//! Files that are cut, damaged, partial, or from another version.

use forkline_formats::{Damage, Note, OpenError, ProcessId, Recording, Session};

use crate::support::*;

/// Notes, then three chunks of one mark each, then the closing note.
fn three_marks() -> Recorder {
    let (mut recorder, mut target) = (Recorder::new(), Target::new(0, 7));
    recorder.root(0, 7, "app").flush_notes(1);
    for (time, name) in [(10, "a"), (20, "b"), (30, "c")] {
        recorder.flush_events(target.emit(7, [(time, mark(name))]));
    }
    recorder.finish(40);
    recorder
}

/// The marks in those chunks of [`three_marks`] whose bytes `is_intact`.
fn marks_in(recorder: &Recorder, is_intact: impl Fn(std::ops::Range<usize>) -> bool) -> Vec<&'static str> {
    let offset = |chunk: usize| FILE_HEADER.len() + recorder.chunks[..chunk].iter().map(Vec::len).sum::<usize>();
    let marks = (1..).zip([":a 10..10", ":b 20..20", ":c 30..30"]);
    marks.filter(|&(chunk, _)| is_intact(offset(chunk)..offset(chunk + 1))).map(|(_, line)| line).collect()
}

fn warns(recording: &Recording) -> bool {
    recording.damage().warnings().next().is_some()
}

#[test]
fn a_file_cut_at_any_byte_gives_its_whole_chunks() {
    let recorder = three_marks();
    let bytes = recorder.bytes();
    for len in 1..=bytes.len() {
        let recording = open(&bytes[..len]).unwrap();
        assert_eq!(timeline(&recording), marks_in(&recorder, |chunk| chunk.end <= len), "cut at {len}");
        assert_eq!(recording.damage(), Damage { unfinished: len < bytes.len(), ..Damage::default() }, "cut at {len}");
    }
}

#[test]
fn any_one_damaged_byte_costs_only_its_chunk() {
    let recorder = three_marks();
    // A damaged version number reads as another version.
    for at in (0..recorder.bytes().len()).filter(|at| !(8..12).contains(at)) {
        for flipped in [0x01, 0xff] {
            let mut bytes = recorder.bytes();
            bytes[at] ^= flipped;
            let recording = open(&bytes).unwrap();
            assert_eq!(timeline(&recording), marks_in(&recorder, |chunk| !chunk.contains(&at)), "byte {at}");
            assert_eq!(recording.tree().get(ProcessId(0)).unwrap().pid(), 7, "byte {at}");
            assert!(warns(&recording), "byte {at}");
        }
    }
}

#[test]
fn ranges_open_where_a_file_is_cut_are_unfinished() {
    let (mut recorder, mut target) = (Recorder::new(), Target::new(0, 7));
    target.emit(7, [(10, push("outer", 0)), (20, push("inner", 1)), (30, start("request", 1))]);
    recorder.root(0, 7, "app").flush_notes(1).flush_events(&mut target).flush_notes(50);
    let cut = recorder.open();
    assert_eq!(timeline(&cut), [":request 30..50?", ">:inner 20..50?", ":outer 10..50?"]);
    assert_eq!(cut.tree().get(ProcessId(0)).unwrap().events, 3);

    recorder.flush_events(target.emit(7, [(60, pop(1)), (70, pop(0)), (80, end(1))])).finish(90);
    assert_eq!(timeline(&recorder.open()), [">:inner 20..60", ":outer 10..70", ":request 30..80"]);
}

#[test]
fn a_later_segment_decodes_alone() {
    let (mut recorder, mut target) = (Recorder::new(), Target::new(0, 7));
    target.emit(7, [(10, push("epoch", 0)), (20, mark("old"))]);
    recorder.root(0, 7, "sh run.sh").exec(0, 5, "python app.py").flush_notes(25).flush_events(&mut target);
    let (first_segment, mut tree) = (recorder.chunks.len(), recorder.open().tree().clone());
    target.assembler.restate();
    recorder
        .note(Note::Session(Session { hostname: "again".into(), ..Session::default() }))
        .note(Note::Restated(Box::new(tree.restate(ProcessId(0)))))
        .flush_notes(100)
        .flush_events(&mut target);

    let whole = recorder.open();
    assert_eq!(timeline(&whole), [":old 20..20", ":epoch 10..100?"]);
    assert_eq!(whole.tree().get(ProcessId(0)).unwrap().execs().count(), 2);

    recorder.chunks.drain(..first_segment);
    let alone = recorder.open();
    assert_eq!(timeline(&alone), [":epoch 10..100?"]);
    assert_eq!(alone.tree().get(ProcessId(0)).unwrap().label(), "app.py");
    assert_eq!(alone.session().hostname, "again");
}

#[test]
fn events_may_reach_the_file_before_the_note_of_their_process() {
    let mut recorder = Recorder::new();
    recorder.flush_events(Target::new(0, 7).emit(7, [(10, mark("a"))])).root(0, 7, "app").finish(20);
    assert_eq!(recorder.open().tree().get(ProcessId(0)).unwrap().events, 1);
}

#[test]
fn what_a_later_version_adds_is_skipped() {
    let notes = br#"{"weather":"fine"}
{"process":[0,{"moved":{"to":3}}]}
{"process":[0,{"title":"kept"}]}
{"process":[0,{"tally":{"dropped":2,"novel":1}}]}
"#;
    let columns: [&[u8]; 7] = [
        b"\x63\0\0\0\x03new\x03\0\0\0\x03old", // labels: one of kind 99, and a mark
        &[7, 2],                               // two rows from thread 7
        &[0, 1],                               // their labels
        &[0, 0],                               // shapes
        &[70, 2],                              // ends: 35 and 36
        &[0, 0],                               // durations
        &[],                                   // extras
    ];
    // Those of CUDA events and of waits are empty.
    let columns = columns.into_iter().chain([&[][..]; 5]).chain([&b"a column yet to be invented"[..]]);
    let body = columns.flat_map(|column| [&[column.len() as u8], column].concat()).collect();
    let mut recorder = three_marks();
    let added = [
        Forged { kind: 99, body: b"anything".to_vec(), ..Forged::default() },
        Forged { kind: 1, body: notes.to_vec(), ..Forged::default() },
        Forged { kind: 2, first: 35, last: 36, events: 1, body, ..Forged::default() },
    ];
    recorder.chunks.splice(4..4, added.iter().map(Forged::bytes));
    let recording = recorder.open();
    assert_eq!(timeline(&recording), [":a 10..10", ":b 20..20", ":c 30..30", ":old 36..36"]);
    let process = recording.tree().get(ProcessId(0)).unwrap();
    assert_eq!((&*process.label(), process.losses.dropped), ("kept", 2));
    assert!(!warns(&recording));
}

#[test]
fn newer_and_foreign_files_are_refused() {
    let mut newer = three_marks().bytes();
    newer[8] += 1;
    assert!(matches!(open(&newer), Err(OpenError::TooNew(2))));
    assert!(matches!(open(b""), Err(OpenError::Empty)));
    for foreign in [&b"SQLite format 3\0"[..], &[0; 4096]] {
        assert!(matches!(open(foreign), Err(OpenError::NotARecording)));
    }
    assert!(matches!(Recording::open(tempfile::tempdir().unwrap().path()), Err(OpenError::NotARecording)));
}
