//! Turns the records from one process's lanes into whole events, in chunks that each decode alone.

mod calls;
mod cuda;
mod endings;
mod fields;
mod labels;
mod leaf;
mod opengl;
mod output;
mod python;
mod ranges;

use forkline_wire::hook::Frame;
use forkline_wire::osrt::InFlight;
use forkline_wire::{self as wire, Decoded, RawLabel, TimeSource};

use self::calls::{BlockingLabels, Calls};
use self::cuda::CudaAssembler;
pub use self::cuda::CudaTracing;
use self::labels::Labels;
use self::leaf::Leaf;
use self::opengl::GlSpans;
use self::output::{Attachments, Output};
use self::ranges::{Ending, Open, Stacks, Started};
use crate::cuda::Cuda;
use crate::file::Chunk;
use crate::process::{Category, Program, Tally};
use crate::{Kind, ProcessId, Time, Value, privacy, text};

/// Ranges begun while this many are open in one process are counted as lost.
pub const MAX_OPEN_RANGES: usize = 1 << 20;
const SHORT_NAME_CHARS: usize = 256;

/// Puts a target's timestamps on the recording's time axis.
pub trait Timebase {
    /// Returns `None` for a time at which nothing can have happened.
    fn convert(&mut self, source: TimeSource, stamp: u64) -> Option<Time>;
}

/// A record that no hook would have written.
#[derive(Debug, PartialEq, Eq)]
pub struct Malformed;

/// What a process has said about itself, rather than put on its timeline.
#[derive(Debug, PartialEq)]
pub enum Statement {
    /// The thread's id is that of the process's own PID namespace.
    ThreadName {
        tid: u32,
        name: String,
    },
    Category(Category),
    Introduction {
        program: Program,
        cwd: String,
    },
    /// A bit for each `--hook` pattern that has matched.
    HookMatched(u64),
    /// The path of a library in which they were tried.
    Library(Vec<u8>),
    /// A range that is not the trigger. The default domain has no name.
    NameSeen {
        name: String,
        domain: String,
    },
    /// The path of a library whose NVTX was given the hooks late.
    Rearmed(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaneId(usize);

#[derive(Default)]
struct Lane {
    tid: u32,
    last_time: Time,
    last_swap: Time,
    stacks: Stacks,
    calls: Calls,
    in_flight: InFlight,
}

pub struct Assembler {
    lanes: Vec<Lane>,
    free_lanes: Vec<LaneId>,
    labels: Labels,
    blocking_labels: BlockingLabels,
    started: Started,
    open_count: usize,
    cuda: Option<Box<CudaAssembler>>,
    gl_spans: GlSpans,
    python: python::Frames,
    output: Output,
    statements: Vec<Statement>,
    /// Whether anything has happened since the last chunk.
    dirty: bool,
}

impl Assembler {
    pub fn new(process: ProcessId, pid: u32) -> Self {
        Self {
            lanes: Vec::new(),
            free_lanes: Vec::new(),
            labels: Labels::default(),
            blocking_labels: BlockingLabels::default(),
            started: Started::default(),
            open_count: 0,
            cuda: None,
            gl_spans: GlSpans::default(),
            python: python::Frames::default(),
            output: Output::new(process, pid),
            statements: Vec::new(),
            dirty: false,
        }
    }

    pub fn open_lane(&mut self, tid: u32) -> LaneId {
        let id = self.free_lanes.pop().unwrap_or_else(|| {
            // Most processes have one thread.
            self.lanes.reserve_exact(usize::from(self.lanes.is_empty()));
            self.lanes.push(Lane::default());
            LaneId(self.lanes.len() - 1)
        });
        self.lanes[id.0] = Lane { tid, ..Lane::default() };
        id
    }

    pub fn feed_all<'a>(
        &mut self,
        lane: LaneId,
        records: &mut (impl Iterator<Item = &'a [u64]> + Clone),
        timebase: &mut impl Timebase,
    ) -> Result<(), Malformed> {
        // A local copy stays in registers.
        let mut rest = records.clone();
        while let Some(words) = rest.next() {
            let mut after_pair = rest.clone();
            match after_pair.next().and_then(|next| Leaf::of(words, next)) {
                Some(leaf) if self.open_count < MAX_OPEN_RANGES => {
                    rest = after_pair;
                    self.take_leaves(lane, leaf, &mut rest, timebase)?;
                }
                _ => self.feed(lane, words, timebase)?,
            }
        }
        *records = rest;
        Ok(())
    }

    #[inline(always)]
    pub fn feed(&mut self, lane: LaneId, words: &[u64], timebase: &mut impl Timebase) -> Result<(), Malformed> {
        if let Some(push) = Decoded::parse_plain(wire::Kind::Push, words) {
            self.take(lane, push, timebase)
        } else if let Some(pop) = Decoded::parse_plain(wire::Kind::Pop, words) {
            self.take(lane, pop, timebase)
        } else if let Some(call) = Decoded::parse_plain(wire::Kind::HookedCall, words) {
            self.take(lane, call, timebase)
        } else if let Some(end) = Decoded::parse_plain(wire::Kind::Return, words) {
            self.take(lane, end, timebase)
        } else {
            self.feed_unusual(lane, words, timebase)
        }
    }

    #[inline(never)]
    fn feed_unusual(&mut self, lane: LaneId, words: &[u64], timebase: &mut impl Timebase) -> Result<(), Malformed> {
        let record = Decoded::parse(words).ok_or(Malformed)?;
        if record.kind.is_gl_span() {
            return self.take_gl_span(lane, &record, timebase);
        }
        if !record.kind.is_cuda() {
            return self.take(lane, record, timebase);
        }
        self.output.tally.cut += u64::from(record.cut);
        self.cuda.get_or_insert_default().take(&record, timebase, &mut self.output.tally)
    }

    #[inline(always)]
    fn take(&mut self, lane: LaneId, record: Decoded, timebase: &mut impl Timebase) -> Result<(), Malformed> {
        let lane = &mut self.lanes[lane.0];
        let previous_time = lane.last_time;
        let time = timebase.convert(TimeSource::Ticks, record.tick).ok_or(Malformed)?.max(previous_time + 1);
        lane.last_time = time;
        let tid = lane.tid;
        self.dirty = true;
        self.output.tally.cut += u64::from(record.cut);
        match record.kind {
            wire::Kind::Push | wire::Kind::Start if self.open_count >= MAX_OPEN_RANGES => {
                self.output.tally.over_limit += 1;
            }
            wire::Kind::Push => {
                let label = self.labels.intern(Kind::PushPop, record.label);
                let open = Open { label, tid, start: time, depth: record.arg, attachments: Attachments::of(&record) };
                lane.stacks.of(record.domain_handle).push(open);
                self.open_count += 1;
            }
            wire::Kind::Pop => {
                // A pop at another depth belongs to a push that was dropped, or that the parent made before the fork.
                let stack = lane.stacks.of(record.domain_handle);
                if let Some(open) = stack.last_mut().filter(|open| open.depth == record.arg) {
                    if let Some(ending) = Ending::of(&record) {
                        open.amend(ending);
                    }
                    self.output.range(open, time, None);
                    stack.truncate(stack.len() - 1);
                    self.open_count -= 1;
                }
            }
            wire::Kind::HookedCall | wire::Kind::GlCall => {
                let frame = Frame(record.arg);
                self.open_count -= lane.calls.unwind_for_call(frame, previous_time + 1, &mut self.output);
                if self.open_count < MAX_OPEN_RANGES {
                    let kind = if record.kind == wire::Kind::GlCall { Kind::GlCall } else { Kind::HookedCall };
                    lane.calls.enter(frame, self.labels.intern(kind, record.label), tid, time);
                    self.open_count += 1;
                } else {
                    self.output.tally.over_limit += 1;
                }
            }
            wire::Kind::Return => {
                self.open_count -= lane.calls.leave(Frame(record.arg), previous_time..time, &mut self.output);
            }
            wire::Kind::Unwind => {
                while let Some(open) = lane.stacks.of(record.domain_handle).pop_if(|open| open.depth >= record.arg) {
                    self.open_count -= 1;
                    self.output.unfinished(&open, previous_time + 1, None);
                }
            }
            _ => self.take_other(&record, tid, previous_time..time, timebase)?,
        }
        Ok(())
    }

    /// `since` runs from the lane's previous record to this one.
    fn take_other(
        &mut self,
        record: &Decoded,
        tid: u32,
        since: std::ops::Range<Time>,
        timebase: &mut impl Timebase,
    ) -> Result<(), Malformed> {
        let time = since.end;
        let mut open = |kind, start| {
            let label = self.labels.intern(kind, record.label);
            Open { label, tid, start, depth: 0, attachments: Attachments::of(record) }
        };
        match record.kind {
            wire::Kind::Start => {
                let opened =
                    self.started.start(record.id.ok_or(Malformed)?, open(Kind::StartEnd, time), &mut self.output);
                self.open_count += usize::from(opened);
            }
            wire::Kind::End => {
                let closed =
                    self.started.end(record.id.ok_or(Malformed)?, tid, time, Ending::of(record), &mut self.output);
                self.open_count -= usize::from(closed);
            }
            wire::Kind::Mark => self.output.range(&open(Kind::Mark, time), time, None),
            wire::Kind::Counter => {
                let source = TimeSource::from_number(record.arg.into()).ok_or(Malformed)?;
                let own_time = record.id.map(|stamp| timebase.convert(source, stamp));
                self.output.tally.skewed += u64::from(own_time == Some(None));
                let time = own_time.flatten().unwrap_or(time);
                self.output.range(&open(Kind::Counter, time), time, None);
            }
            wire::Kind::Stall => {
                let began = record.id.and_then(|tick| timebase.convert(TimeSource::Ticks, tick)).ok_or(Malformed)?;
                let start = began.clamp(since.start + 1, time);
                self.output.tally.stalled_ns += time - start;
                self.output.range(&open(Kind::Stall, start), time, None);
            }
            wire::Kind::DomainCreate => self.output.range(&open(Kind::DomainCreate, time), time, None),
            wire::Kind::DomainDestroy => self.output.range(&open(Kind::DomainDestroy, time), time, None),
            wire::Kind::StrayPop => self.output.tally.stray_pops += 1,
            wire::Kind::Unsupported => self.output.tally.unsupported += u64::from(record.arg),
            wire::Kind::ThreadName => {
                self.statements.push(Statement::ThreadName { tid: record.arg, name: short_name(record) })
            }
            wire::Kind::CategoryName => {
                let domain = text::from_wire(record.label.domain());
                self.statements.push(Statement::Category(Category {
                    domain,
                    id: record.arg,
                    name: short_name(record),
                }));
            }
            wire::Kind::Hello => {}
            wire::Kind::BlockingCall => {
                let start = record.id.and_then(|tick| timebase.convert(TimeSource::Ticks, tick)).ok_or(Malformed)?;
                let call =
                    self.blocking_labels.call(record.arg, tid, start.min(time - 1), record.value.map(Value::from));
                self.output.range(&call.ok_or(Malformed)?, time, None);
            }
            wire::Kind::HookMatched => self.statements.push(Statement::HookMatched(record.id.ok_or(Malformed)?)),
            wire::Kind::Library => {
                let path = record.label.text().bytes.iter().copied().take_while(|&byte| byte != 0);
                self.statements.push(Statement::Library(path.collect()));
            }
            wire::Kind::NameSeen => {
                let domain = text::shorten(&text::from_wire(record.label.domain()), SHORT_NAME_CHARS).into_owned();
                self.statements.push(Statement::NameSeen { name: short_name(record), domain });
            }
            wire::Kind::Rearmed => self.statements.push(Statement::Rearmed(short_name(record))),
            wire::Kind::OutOfSites => self.output.tally.out_of_sites += 1,
            wire::Kind::OutOfThunks => self.output.tally.out_of_thunks = true,
            wire::Kind::Introduction => self.statements.push(introduction(record.fields)),
            _ => unreachable!("`take` and `feed_unusual` have dealt with the rest"),
        }
        Ok(())
    }

    /// Takes the lane's status word, as it was after its last record.
    #[inline]
    pub fn set_in_flight(&mut self, lane: LaneId, call: InFlight, timebase: &mut impl Timebase) {
        let lane = &mut self.lanes[lane.0];
        if std::mem::replace(&mut lane.in_flight, call) != call {
            let start =
                Some(call).filter(|call| call.0 != 0).and_then(|it| timebase.convert(TimeSource::Ticks, it.tick()));
            lane.calls.blocked =
                start.and_then(|start| self.blocking_labels.call(call.function(), lane.tid, start, None));
            self.dirty = true;
        }
    }

    /// Adds a measurement that was taken of the process from outside.
    pub fn sample(&mut self, kind: Kind, time: Time, value: Value) {
        let label = self.labels.intern(kind, RawLabel::nameless(kind as u8));
        let tid = self.output.pid;
        self.output.range(&Open { label, tid, start: time, depth: 0, attachments: value.into() }, time, None);
        self.dirty = true;
    }

    /// To be called after feeding, and after [`Self::end_program`]. `translate_tid` gives our id for a thread's own.
    pub fn settle_cuda(&mut self, translate_tid: impl Fn(u32) -> u32) {
        if let Some(cuda) = &mut self.cuda {
            self.dirty |= cuda.settle(&mut self.output, translate_tid);
        }
    }

    /// To be called whenever a pass has emptied every lane.
    pub fn caught_up(&mut self) {
        self.started.expire_early_ends();
        self.gl_spans.groups.expire_early_ends();
    }

    /// Makes the next [`Self::flush`] list the open ranges even if they have not changed.
    pub fn restate(&mut self) {
        self.dirty |= self.open_count > 0 || self.lanes.iter().any(|lane| lane.calls.blocked.is_some());
        self.dirty |= self.python.has_open();
    }

    /// Ends the current chunk with a list of the open ranges, which stands in for them if the file ends here.
    pub fn flush(&mut self) {
        if std::mem::take(&mut self.dirty) {
            let pushed =
                self.lanes.iter().flat_map(|lane| lane.stacks.outermost_first().chain(lane.calls.outermost_first()));
            let pushed = pushed.map(|open| (None, open));
            let started = self.started.iter().chain(self.gl_spans.groups.iter());
            let sampled = self.python.list_open().map(|open| (None, open));
            self.output.flush(pushed.chain(started.map(|(id, open)| (Some(id), open))).chain(sampled));
            self.labels.trim();
        }
    }

    /// The chunks that have filled up or been flushed.
    pub fn take_chunks(&mut self) -> Vec<Chunk> {
        let chunks = std::mem::take(&mut self.output.chunks);
        if !chunks.is_empty() {
            self.labels.trim();
        }
        chunks
    }

    pub fn take_statements(&mut self) -> Vec<Statement> {
        std::mem::take(&mut self.statements)
    }

    /// Finished events so far.
    pub fn events(&self) -> u64 {
        self.output.events
    }

    pub fn cuda(&self) -> Option<&Cuda> {
        self.cuda.as_ref().map(|cuda| &cuda.facts)
    }

    pub fn cuda_tracing(&self) -> CudaTracing {
        self.cuda.as_ref().map_or(CudaTracing::Absent, |cuda| cuda.tracing())
    }

    pub fn tally(&mut self) -> &mut Tally {
        &mut self.output.tally
    }
}

/// For the names that every segment restates.
fn short_name(record: &Decoded) -> String {
    text::shorten(&text::from_wire(record.label.text()), SHORT_NAME_CHARS).into_owned()
}

fn introduction(fields: &[u8]) -> Statement {
    let field = |wanted: &[u8]| {
        let found = wire::fields::tokens(fields).find(|(name, _)| *name == wanted);
        if let Some((_, wire::fields::Token::Text(value))) = found { value.bytes } else { &[] }
    };
    let cmdline = field(b"cmdline");
    let words = cmdline.strip_suffix(&[0]).unwrap_or(cmdline).split(|&byte| byte == 0).filter(|_| !cmdline.is_empty());
    let argv = privacy::mask_arguments(words.map(text::from_bytes));
    let program = Program { argv, executable: text::from_bytes(field(b"exe")), ..Program::default() };
    Statement::Introduction { program, cwd: text::from_bytes(field(b"cwd")) }
}
