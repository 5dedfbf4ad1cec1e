//! Chrome's trace event format, with one event on each line.

mod cuda;

use std::io::{self, BufWriter, Write};

use rustc_hash::FxHashMap;
use serde_json::{Map, Value as Json, json};

use super::Error;
use super::cuda::{Arrows, Lanes};
use super::naming::{self, OWN_CATEGORY, STALL_NAME};
use crate::{Batch, Event, Kind, Label, Process, Recording, Selection, Time, Value, text};

/// Linux has no pid or tid this high, so ids from here on are free to invent.
const FIRST_INVENTED_ID: u64 = 1 << 22;
/// A pid must fit in 31 bits, and a thousand containers may each have a pid 2.
const MAX_HOLDERS: u64 = 256;
const MAX_NAME_CHARS: usize = 200;

/// `out` needs no buffering.
pub fn write(
    recording: &Recording,
    selection: &Selection,
    out: impl Write,
    progress: &mut dyn FnMut(u64),
) -> Result<(), Error> {
    let mut trace = Trace {
        out: BufWriter::with_capacity(1 << 16, out),
        is_first: true,
        pid: 0,
        rows: FxHashMap::default(),
        next_id: 0,
    };
    write!(trace.out, r#"{{"displayTimeUnit":"ns","traceEvents":["#)?;
    let (mut pid_holders, mut arrows) = (FxHashMap::default(), Arrows::default());
    for process in selection.processes(recording) {
        // The format knows a process only by its pid, so later holders of one get another.
        let earlier_holders = *pid_holders.entry(process.pid()).and_modify(|count| *count += 1).or_insert(0);
        trace.pid = match earlier_holders {
            ..MAX_HOLDERS => u64::from(process.pid()) + earlier_holders * FIRST_INVENTED_ID,
            _ => MAX_HOLDERS * FIRST_INVENTED_ID + u64::from(process.id.0),
        };
        trace.rows.clear();
        trace.describe(recording, process)?;
        arrows.enter(recording, selection, process)?;
        let mut lanes = Lanes::default();
        recording.read_window(process, selection.window(), |batch| {
            trace.timeline(process, batch)?;
            arrows.arrange(batch, |labels, slices| cuda::write(&mut trace, &mut lanes, process, labels, slices))?;
            progress(super::counted_events(batch));
            Ok::<_, Error>(())
        })?;
    }
    writeln!(trace.out, "\n]}}")?;
    Ok(trace.out.flush()?)
}

struct Trace<W: Write> {
    out: BufWriter<W>,
    is_first: bool,
    pid: u64,
    /// Invented threads of the current process, for ranges that need not nest with their real thread's.
    rows: FxHashMap<(u32, String), u64>,
    next_id: u64,
}

/// The members that all events of a label share, already encoded.
struct Shared {
    members: String,
    args: Map<String, Json>,
    /// The last thread seen, and the row that its events go to.
    row: Option<(u32, u64)>,
}

fn members(name: &str, category: &str) -> String {
    text::inert_json(&format!(r#""name":{},"cat":{}"#, json!(name), json!(category))).into_owned()
}

impl<W: Write> Trace<W> {
    fn event(
        &mut self,
        phase: &str,
        tid: u64,
        time: Time,
        duration: Option<u64>,
        members: &str,
        args: Option<&Json>,
    ) -> io::Result<()> {
        let comma = if std::mem::take(&mut self.is_first) { "" } else { "," };
        let (out, pid) = (&mut self.out, self.pid);
        write!(
            out,
            "{comma}\n{{\"ph\":\"{phase}\",\"pid\":{pid},\"tid\":{tid},\"ts\":{}.{:03},{members}",
            time / 1000,
            time % 1000
        )?;
        if let Some(duration) = duration {
            write!(out, ",\"dur\":{}.{:03}", duration / 1000, duration % 1000)?;
        }
        if let Some(args) = args {
            write!(out, ",\"args\":{}", text::inert_json(&args.to_string()))?;
        }
        out.write_all(b"}")
    }

    fn name(&mut self, what: &str, tid: u64, name: &str) -> io::Result<()> {
        let args = json!({ "name": text::shorten(name, MAX_NAME_CHARS) });
        self.event("M", tid, 0, None, &members(what, "__metadata"), Some(&args))
    }

    fn invent_thread(&mut self, name: &str) -> io::Result<u64> {
        self.next_id += 1;
        let tid = FIRST_INVENTED_ID + self.next_id;
        self.name("thread_name", tid, name).map(|()| tid)
    }

    fn invent_beside(&mut self, process: &Process, tid: u32, name: &str) -> io::Result<u64> {
        let thread = process.thread(tid).map_or("", |thread| thread.name());
        self.invent_thread(&format!("{thread} {tid}: {name}"))
    }

    fn describe(&mut self, recording: &Recording, process: &Process) -> io::Result<()> {
        let (label, birth, end) = (recording.label_of(process), process.birth.time, recording.end_of(process));
        self.name("process_name", self.pid, &label)?;
        for thread in &process.threads {
            self.name("thread_name", thread.tid.into(), thread.name())?;
        }
        let row = self.invent_thread("process")?;
        let args = json!({
            "pid": process.pid(),
            "ppid": process.birth.ppid,
            "status": process.outcome(),
            "events": process.events,
            "lost": process.tally.lost(),
        });
        self.event(
            "X",
            row,
            birth,
            Some(end - birth),
            &members(&text::shorten(&label, MAX_NAME_CHARS), OWN_CATEGORY),
            Some(&args),
        )?;
        for image in process.execs() {
            let (name, program) = (format!("exec {}", image.program.name()), &image.program);
            let args = json!({ "argv": program.argv, "executable": program.executable, "cwd": image.cwd });
            self.event("i", row, image.time, None, &(members(&name, OWN_CATEGORY) + r#","s":"t""#), Some(&args))?;
        }
        Ok(())
    }

    /// Leaves out CUDA events.
    fn timeline(&mut self, process: &Process, batch: &Batch) -> io::Result<()> {
        let mut all_shared: Vec<_> = batch.labels.iter().map(|label| shared(process, label)).collect();
        for event in &batch.events {
            let (label, shared) = (batch.label(event), &mut all_shared[event.label as usize]);
            let (args, tid) = (args(&shared.args, event), event.tid.into());
            match label.kind {
                Kind::PushPop
                | Kind::Stall
                | Kind::BlockingCall
                | Kind::HookedCall
                | Kind::GlCall
                | Kind::GlFrame
                | Kind::GlGroup
                | Kind::GlGpuFrame
                | Kind::GlGpuGroup
                | Kind::PythonFrame => {
                    let row = self.row(process, event.tid, label, shared)?;
                    self.event("X", row, event.start, Some(event.duration()), &shared.members, args.as_ref())?;
                }
                Kind::StartEnd => {
                    self.next_id += 1;
                    let members = format!(r#"{},"id2":{{"local":"{:#x}"}}"#, shared.members, self.next_id);
                    self.event("b", tid, event.start, None, &members, args.as_ref())?;
                    self.event("e", tid, event.end, None, &members, None)?;
                }
                Kind::Mark => self.event("i", tid, event.start, None, &shared.members, args.as_ref())?,
                Kind::Counter | Kind::CpuUsage | Kind::Rss => {
                    if let Some(value) = event.value.map(Value::as_f64).filter(|value| value.is_finite()) {
                        self.event("C", tid, event.start, None, &shared.members, Some(&json!({ "value": value })))?;
                    }
                    for (path, value) in naming::field_samples(event, || naming::counter(label)) {
                        let members = members(&path, naming::category(label));
                        self.event("C", tid, event.start, None, &members, Some(&json!({ "value": value })))?;
                    }
                }
                Kind::DomainCreate | Kind::DomainDestroy => {}
                Kind::CudaRuntime | Kind::CudaDriver | Kind::Kernel | Kind::Memcpy | Kind::Memset | Kind::CudaSync => {}
            }
        }
        Ok(())
    }

    fn row(&mut self, process: &Process, tid: u32, label: &Label, shared: &mut Shared) -> io::Result<u64> {
        let name = naming::row(label);
        let Some(name) = name.as_deref() else { return Ok(tid.into()) };
        let row = match shared.row {
            Some((last_tid, row)) if last_tid == tid => row,
            _ => match self.rows.get(&(tid, name.to_owned())) {
                Some(&row) => row,
                None => {
                    let row = self.invent_beside(process, tid, name)?;
                    *self.rows.entry((tid, name.to_owned())).or_insert(row)
                }
            },
        };
        Ok(shared.row.insert((tid, row)).1)
    }
}

fn shared(process: &Process, label: &Label) -> Shared {
    let members = match label.kind {
        Kind::Stall => members(STALL_NAME, OWN_CATEGORY),
        Kind::Counter | Kind::CpuUsage | Kind::Rss => members(&naming::counter(label), naming::category(label)),
        Kind::Mark => members(&label.name, naming::category(label)) + r#","s":"t""#,
        _ => members(&label.name, naming::category(label)),
    };
    let args = [
        (label.category != 0).then(|| ("category", json!(label.category))),
        process.category_name(&label.domain, label.category).map(|name| ("category_name", json!(name))),
        label.color.map(|argb| ("color", json!(format!("#{argb:08x}")))),
    ];
    Shared {
        members,
        args: args.into_iter().flatten().map(|(name, value)| (name.to_owned(), value)).collect(),
        row: None,
    }
}

fn args(shared: &Map<String, Json>, event: &Event) -> Option<Json> {
    let own = [
        event.value.map(|value| ("value", value.to_json())),
        event.fields.as_deref().and_then(|fields| serde_json::from_str(fields).ok()).map(|fields| ("fields", fields)),
        event.unfinished.then_some(("unfinished", json!(true))),
    ];
    let mut args = shared.clone();
    args.extend(own.into_iter().flatten().map(|(name, value)| (name.to_owned(), value)));
    (!args.is_empty()).then_some(Json::Object(args))
}
