//! Writes trace events as lines of JSON, and invents the threads that serve as extra rows.

use std::io::{self, BufWriter, Write};

use serde_json::{Value as Json, json};

use crate::model::{Process, Time, text};

/// Linux has no pid or tid this high, so ids from here on are free to invent.
pub(super) const FIRST_INVENTED_ID: u64 = 1 << 22;
pub(super) const MAX_NAME_CHARS: usize = 200;

pub(super) struct Trace<W: Write> {
    out: BufWriter<W>,
    is_first: bool,
    /// The pid that the events are written with.
    pub pid: u64,
    last_id: u64,
}

/// The members `name` and `cat` of an event, encoded.
pub(super) fn members(name: &str, category: &str) -> String {
    text::printable_json(&format!(r#""name":{},"cat":{}"#, json!(name), json!(category))).into_owned()
}

impl<W: Write> Trace<W> {
    pub fn begin(out: W) -> io::Result<Self> {
        let mut out = BufWriter::with_capacity(1 << 16, out);
        write!(out, r#"{{"displayTimeUnit":"ns","traceEvents":["#)?;
        Ok(Self { out, is_first: true, pid: 0, last_id: 0 })
    }

    pub fn finish(mut self) -> io::Result<()> {
        writeln!(self.out, "\n]}}")?;
        self.out.flush()
    }

    /// A number that is unique in the trace.
    pub fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn event(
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
            write!(out, ",\"args\":{}", text::printable_json(&args.to_string()))?;
        }
        out.write_all(b"}")
    }

    /// Writes the metadata event `what`, which names a process or a thread.
    pub fn name(&mut self, what: &str, tid: u64, name: &str) -> io::Result<()> {
        let args = json!({ "name": text::shorten(name, MAX_NAME_CHARS) });
        self.event("M", tid, 0, None, &members(what, "__metadata"), Some(&args))
    }

    pub fn invent_thread(&mut self, name: &str) -> io::Result<u64> {
        let tid = FIRST_INVENTED_ID + self.new_id();
        self.name("thread_name", tid, name)?;
        Ok(tid)
    }

    pub fn invent_beside(&mut self, process: &Process, tid: u32, name: &str) -> io::Result<u64> {
        let thread = process.thread(tid).map_or("", |thread| process.thread_name(thread));
        self.invent_thread(&format!("{thread} {tid}: {name}"))
    }
}
