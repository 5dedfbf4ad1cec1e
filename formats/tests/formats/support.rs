//! Builds recordings from wire records and notes.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;

use forkline_formats::assemble::{Assembler, LaneId, Timebase};
use forkline_formats::file::{Chunk, Notes, Writer};
use forkline_formats::model::{Arguments, Birth, End, Image, Origin, Program, Status};
use forkline_formats::{Change, Event, Label, MAX_TIME, Note, OpenError, ProcessId, Recording, Session, Time};
use forkline_wire::fields::{self, Token};
use forkline_wire::{Domain, Kind, RawValue, Record, Text, TimeSource, ValueType};

pub use crate::skip::{first_missing, skip};
pub(crate) use crate::skip::{needs, skip_unless};
use proptest::test_runner::{Config as ProptestConfig, RngSeed};

pub const FILE_HEADER: &[u8] = b"FORKLINE\x01\0\0\0";
pub const CHUNK_HEADER_BYTES: usize = 60;

pub fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// One tick is one nanosecond.
pub struct Nanoseconds;

impl Timebase for Nanoseconds {
    fn convert(&mut self, _: TimeSource, stamp: u64) -> Option<Time> {
        (stamp < MAX_TIME / 2).then_some(stamp)
    }
}

pub fn named(kind: Kind, name: &str) -> Record<'_> {
    Record { text: Text::narrow(name.as_bytes()), ..Record::new(kind) }
}

pub fn push(name: &str, depth: u32) -> Record<'_> {
    Record { arg: depth, ..named(Kind::Push, name) }
}

pub fn pop(depth: u32) -> Record<'static> {
    Record { arg: depth, ..Record::new(Kind::Pop) }
}

pub fn start(name: &str, id: u64) -> Record<'_> {
    Record { id: Some(id), ..named(Kind::Start, name) }
}

pub fn end(id: u64) -> Record<'static> {
    Record { id: Some(id), ..Record::new(Kind::End) }
}

pub fn mark(name: &str) -> Record<'_> {
    named(Kind::Mark, name)
}

pub fn in_domain<'a>(name: &'a str, record: Record<'a>) -> Record<'a> {
    Record { domain: Domain { handle: crc32fast::hash(name.as_bytes()), name: name.as_bytes() }, ..record }
}

pub fn int(number: i64) -> RawValue {
    RawValue { of_type: ValueType::I64, bits: number as u64 }
}

pub fn encode_fields(tokens: &[(&str, Token)]) -> Vec<u8> {
    let mut buffer = [0; 1024];
    let mut writer = fields::Writer::new(&mut buffer);
    tokens.iter().for_each(|&(name, token)| writer.push(name.as_bytes(), token));
    writer.written().to_vec()
}

/// One process's assembler, with a lane for each thread.
pub struct Target {
    pub assembler: Assembler,
    lanes: BTreeMap<u32, LaneId>,
}

impl Target {
    pub fn new(id: u32, pid: u32) -> Self {
        Self { assembler: Assembler::new(ProcessId(id), pid), lanes: BTreeMap::new() }
    }

    pub fn lane(&mut self, tid: u32) -> LaneId {
        *self.lanes.entry(tid).or_insert_with(|| self.assembler.open_lane(tid))
    }

    pub fn emit<'a>(&mut self, tid: u32, records: impl IntoIterator<Item = (Time, Record<'a>)>) -> &mut Self {
        let (lane, mut words) = (self.lane(tid), Vec::new());
        for (time, record) in records {
            words.clear();
            record.encode(time, |word| words.push(word));
            self.assembler.feed(lane, &words, &mut Nanoseconds).unwrap();
        }
        self
    }

    pub fn die(&mut self, time: Time) -> &mut Self {
        std::mem::take(&mut self.lanes).into_values().for_each(|lane| self.assembler.close_lane(lane, time));
        self.assembler.end_program(time);
        self
    }
}

/// A file in the making, as the bytes of each chunk.
pub struct Recorder {
    pub chunks: Vec<Vec<u8>>,
    notes: Notes,
}

impl Recorder {
    pub fn new() -> Self {
        let mut recorder = Self { chunks: Vec::new(), notes: Notes::default() };
        recorder.note(Note::Session(Session { hostname: "testhost".into(), ..Session::default() }));
        recorder
    }

    pub fn note(&mut self, note: Note) -> &mut Self {
        self.notes.push(&note);
        if self.notes.is_full() { self.flush_notes(0) } else { self }
    }

    pub fn change(&mut self, id: u32, change: Change) -> &mut Self {
        self.note(Note::Process(ProcessId(id), change))
    }

    pub fn root(&mut self, id: u32, pid: u32, command: &str) -> &mut Self {
        self.change(id, Change::Born(Birth { pid, origin: Origin::Root, ..Birth::default() })).exec(id, 1, command)
    }

    /// `parent` is an id and a pid.
    pub fn fork(&mut self, id: u32, pid: u32, (parent, ppid): (u32, u32), time: Time) -> &mut Self {
        let parent = Some(ProcessId(parent));
        let birth = Birth { time, origin: Origin::Fork, pid, parent, ppid, parent_tid: ppid, ..Birth::default() };
        self.change(id, Change::Born(Birth { cwd: "/job".into(), ..birth }))
    }

    pub fn exec(&mut self, id: u32, time: Time, command: &str) -> &mut Self {
        let argv: Arguments = command.split(' ').collect();
        let program =
            Arc::new(Program { executable: format!("/bin/{}", argv.get(0).unwrap()), argv, ..Program::default() });
        self.change(id, Change::Exec(Image { time, cwd: "/job".into(), program, ..Image::default() }))
    }

    pub fn ended(&mut self, id: u32, time: Time, status: Status) -> &mut Self {
        self.change(id, Change::Ended(End { time, status }))
    }

    pub fn flush_notes(&mut self, now: Time) -> &mut Self {
        let chunk = self.notes.take(now);
        self.append(chunk);
        self
    }

    pub fn flush_events(&mut self, target: &mut Target) -> &mut Self {
        target.assembler.flush();
        target.assembler.take_chunks().into_iter().for_each(|chunk| self.append(chunk));
        self
    }

    pub fn finish(&mut self, time: Time) -> &mut Self {
        self.note(Note::Finished(time)).flush_notes(time)
    }

    pub fn bytes(&self) -> Vec<u8> {
        [FILE_HEADER, &self.chunks.concat()].concat()
    }

    pub fn open(&self) -> Recording {
        open(&self.bytes()).unwrap()
    }

    pub fn append(&mut self, chunk: Chunk) {
        let mut bytes = Vec::new();
        Writer::new(&mut bytes).unwrap().append([chunk]).unwrap();
        self.chunks.push(bytes.strip_prefix(FILE_HEADER).unwrap().to_vec());
    }
}

/// A chunk with valid checksums, made from the specification rather than by the writer.
#[derive(Clone, Debug, Default)]
pub struct Forged {
    pub first: u64,
    pub last: u64,
    pub kind: u32,
    pub process: u32,
    pub events: u32,
    pub open: u32,
    /// In place of the true length.
    pub raw_bytes: Option<u32>,
    pub body: Vec<u8>,
}

impl Forged {
    pub fn bytes(&self) -> Vec<u8> {
        let stored = zstd::bulk::compress(&self.body, 1).unwrap();
        let (raw_bytes, crc) = (self.raw_bytes.unwrap_or(self.body.len() as u32), crc32fast::hash(&stored));
        let numbers = [self.kind, self.process, 7, self.events, self.open, raw_bytes, stored.len() as u32, crc];
        let mut bytes = b"\xf0FLchnk\n".to_vec();
        bytes.extend([self.first, self.last].map(u64::to_le_bytes).as_flattened());
        bytes.extend(numbers.map(u32::to_le_bytes).as_flattened());
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        [bytes, stored].concat()
    }
}

pub fn open(bytes: &[u8]) -> Result<Recording, OpenError> {
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(bytes)?;
    Recording::open(file.path())
}

/// Every process's events. Label indexes are zeroed, since they mean nothing outside a batch.
pub fn events(recording: &Recording) -> Vec<(Label, Event)> {
    let mut all = Vec::new();
    for process in recording.tree().iter() {
        let read = recording.read_timeline(process, |batch| {
            all.extend(batch.events.iter().map(|it| (batch.label(it).clone(), Event { label: 0, ..it.clone() })));
            io::Result::Ok(())
        });
        read.unwrap();
    }
    all
}

/// A line for each event: `domain:name start..end`, with `>` for each level of depth and `?` if it is unfinished.
pub fn timeline(recording: &Recording) -> Vec<String> {
    let line = |(label, event): (Label, Event)| {
        let (indent, doubt) = (">".repeat(event.depth as usize), if event.unfinished { "?" } else { "" });
        format!("{indent}{}:{} {}..{}{doubt}", label.domain, label.name, event.start, event.end)
    };
    events(recording).into_iter().map(line).collect()
}
