use forkline_formats::assemble::{Assembler, Timebase};
use forkline_formats::model::{Birth, Origin};
use forkline_formats::{Damage, Recording, Session};
use forkline_wire::{Kind, Record, Text, TimeSource};

use super::batcher::SEGMENT_NS;
use super::*;
use crate::output::file::OutputFile;

const ROOT: ProcessId = ProcessId(0);
const SEGMENTS: u64 = 4;
const RANGES_PER_SEGMENT: u64 = 10_000;

struct Nanoseconds;

impl Timebase for Nanoseconds {
    fn convert(&mut self, _: TimeSource, stamp: u64) -> Option<Time> {
        Some(stamp)
    }
}

/// One range spans all of the segments, and is never ended.
fn long_recording() -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (mut writer, session) = (Writer::default(), Session::default());
    let output = OutputFile::own(file.reopen().unwrap(), file.path().into()).unwrap();
    writer.open(Destination { file: output, session, mapping: None }, std::iter::empty()).unwrap();
    let mut tree = Tree::default();
    let birth = Birth { origin: Origin::Root, pid: 7, ..Birth::default() };
    for change in [Change::Born(birth), Change::Title("worker".into())] {
        tree.apply(ROOT, change.clone());
        writer.note_change(ROOT, change);
    }
    let mut assembler = Assembler::new(ROOT, 7);
    let lane = assembler.open_lane(7);
    let emit = |assembler: &mut Assembler, kind, depth, name: &str, time| {
        let mut words = Vec::new();
        Record { arg: depth, text: Text::narrow(name.as_bytes()), ..Record::new(kind) }
            .encode(time, |word| words.push(word));
        assembler.feed(lane, &words, &mut Nanoseconds).unwrap();
    };
    emit(&mut assembler, Kind::Push, 0, "whole", 1);
    for segment in 0..SEGMENTS {
        writer.set_time(segment * SEGMENT_NS);
        assert_eq!(writer.is_segment_due(tree.len()), segment > 0);
        if segment > 0 {
            writer.start_segment([tree.restate(ROOT)].into_iter());
        }
        assembler.restate();
        for time in (1..=RANGES_PER_SEGMENT).map(|step| segment * SEGMENT_NS + step * 10) {
            emit(&mut assembler, Kind::Push, 1, "step", time);
            emit(&mut assembler, Kind::Pop, 1, "", time + 5);
        }
        assembler.flush();
        writer.add_chunks(assembler.take_chunks());
        writer.flush();
    }
    writer.set_time(SEGMENTS * SEGMENT_NS);
    writer.close().unwrap().unwrap();
    file
}

/// The ranges that were read, and how many of them span the recording.
fn read(file: &tempfile::NamedTempFile) -> (u64, usize, Damage) {
    let recording = Recording::open(file.path()).unwrap();
    let process = recording.tree().get(ROOT).unwrap();
    assert_eq!((recording.tree().len(), process.pid(), &*process.label()), (1, 7, "worker"));
    let mut spans = Vec::new();
    let visit = |batch: &forkline_formats::Batch| {
        spans.extend(batch.events.iter().map(|event| (event.start, event.end)));
        std::io::Result::Ok(())
    };
    recording.read_timeline(process, visit).unwrap();
    assert_eq!(process.events, spans.len() as u64);
    let whole = spans.iter().filter(|span| **span == (1, SEGMENTS * SEGMENT_NS)).count();
    (process.events, whole, recording.damage())
}

#[test]
fn a_recording_of_several_segments_reads_whole() {
    assert_eq!(read(&long_recording()), (SEGMENTS * RANGES_PER_SEGMENT + 1, 1, Damage::default()));
}

#[test]
fn later_segments_need_nothing_from_the_first() {
    let file = long_recording();
    let mut bytes = std::fs::read(file.path()).unwrap();
    let third = bytes.len() / 3;
    bytes[12..third].fill(0);
    std::fs::write(file.path(), bytes).unwrap();
    let (ranges, whole, damage) = read(&file);
    assert!(ranges > 2 * RANGES_PER_SEGMENT && whole == 1 && damage.skipped_bytes > 0, "{ranges} {whole} {damage:?}");
}
