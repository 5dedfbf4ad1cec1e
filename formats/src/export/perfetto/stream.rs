//! Writes packets, and interns the names that events use.

use std::io::{self, Write};

use prost::Message;
use prost::encoding::{WireType, encoded_len_varint, key_len};
use rustc_hash::FxHashMap;

use super::proto::{self, Details, EventType, InternedData, InternedName, Placement, TracePacket, TrackDescriptor};
use crate::file::encoding::varint;
use crate::model::Time;

const SEQUENCE: u32 = 1;
const BUFFER_BYTES: usize = 256 * 1024;
/// Tables past this size start afresh: a target may never use the same name twice.
const MAX_INTERNED_BYTES: usize = 16 << 20;
const ENTRY_OVERHEAD_BYTES: usize = 96;

#[derive(Default)]
struct InternTable {
    ids: FxHashMap<Box<str>, u64>,
    unsent: Vec<InternedName>,
    bytes: usize,
}

impl InternTable {
    fn intern(&mut self, name: &str) -> u64 {
        if let Some(&iid) = self.ids.get(name) {
            return iid;
        }
        let iid = self.ids.len() as u64 + 1;
        self.ids.insert(name.into(), iid);
        self.unsent.push(InternedName { iid, name: name.to_owned() });
        self.bytes += ENTRY_OVERHEAD_BYTES + name.len();
        iid
    }
}

#[derive(Default)]
struct InternTables {
    categories: InternTable,
    names: InternTable,
    arg_names: InternTable,
    arg_texts: InternTable,
}

impl InternTables {
    fn all(&mut self) -> [&mut InternTable; 4] {
        [&mut self.categories, &mut self.names, &mut self.arg_names, &mut self.arg_texts]
    }
}

pub(super) struct Stream<W> {
    out: W,
    buffer: Vec<u8>,
    tables: InternTables,
}

impl<W: Write> Stream<W> {
    pub fn new(out: W) -> io::Result<Self> {
        let mut stream = Self { out, buffer: Vec::new(), tables: InternTables::default() };
        stream.packet(packet(0, proto::SEQ_INCREMENTAL_STATE_CLEARED))?;
        Ok(stream)
    }

    /// Interns an event's category and name. The ids hold until the next [`Self::trim_names`].
    pub fn named(&mut self, category: &str, name: &str) -> Details {
        let (category, name) = (self.tables.categories.intern(category), self.tables.names.intern(name));
        Details { category_iids: Some(category), name_iid: Some(name), ..Details::default() }
    }

    pub fn arg_name(&mut self, name: &str) -> u64 {
        self.tables.arg_names.intern(name)
    }

    pub fn arg_text(&mut self, text: &str) -> u64 {
        self.tables.arg_texts.intern(text)
    }

    /// Starts the tables afresh if they are too large. No id from before this call may be used after it.
    pub fn trim_names(&mut self) -> io::Result<()> {
        if self.tables.all().iter().map(|table| table.bytes).sum::<usize>() <= MAX_INTERNED_BYTES {
            return Ok(());
        }
        self.tables = InternTables::default();
        self.packet(packet(0, proto::SEQ_INCREMENTAL_STATE_CLEARED))
    }

    /// The trace processor gives a thread to the latest process with its pid, in order of time. With every descriptor
    /// at time 0 that is the order of the file, so processes that share a pid each keep their own threads.
    pub fn describe(&mut self, track: TrackDescriptor) -> io::Result<()> {
        self.packet(TracePacket { track_descriptor: Some(Box::new(track)), ..packet(0, 0) })
    }

    /// `details` are encoded [`Details`].
    pub fn event(&mut self, time: Time, of_type: EventType, track_uuid: u64, details: &[u8]) -> io::Result<()> {
        if self.tables.all().iter().any(|table| !table.unsent.is_empty()) {
            self.send_names()?;
        }
        let packet = packet(time, proto::SEQ_NEEDS_INCREMENTAL_STATE);
        let placement = Placement { r#type: of_type as i32, track_uuid };
        let event_len = placement.encoded_len() + details.len();
        let field_len = key_len(proto::TRACK_EVENT) + encoded_len_varint(event_len as u64) + event_len;
        self.open_field(proto::TRACE_PACKET, packet.encoded_len() + field_len);
        packet.encode_raw(&mut self.buffer);
        self.open_field(proto::TRACK_EVENT, event_len);
        placement.encode_raw(&mut self.buffer);
        self.buffer.extend_from_slice(details);
        self.flush_if_full()
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.out.write_all(&self.buffer)?;
        self.out.flush()
    }

    #[cold]
    fn send_names(&mut self) -> io::Result<()> {
        let [event_categories, event_names, debug_annotation_names, debug_annotation_string_values] =
            self.tables.all().map(|table| std::mem::take(&mut table.unsent));
        let unsent = InternedData {
            event_categories,
            event_names,
            debug_annotation_names,
            debug_annotation_string_values,
            ..InternedData::default()
        };
        let interned_data = Some(Box::new(unsent));
        self.packet(TracePacket { interned_data, ..packet(0, proto::SEQ_NEEDS_INCREMENTAL_STATE) })
    }

    pub fn packet(&mut self, packet: TracePacket) -> io::Result<()> {
        prost::encoding::message::encode(proto::TRACE_PACKET, &packet, &mut self.buffer);
        self.flush_if_full()
    }

    /// The key and the length are mostly one byte each, which prost would write with a call each.
    fn open_field(&mut self, tag: u32, len: usize) {
        varint::put(&mut self.buffer, u64::from(tag << 3 | WireType::LengthDelimited as u32));
        varint::put(&mut self.buffer, len as u64);
    }

    fn flush_if_full(&mut self) -> io::Result<()> {
        if self.buffer.len() >= BUFFER_BYTES {
            self.out.write_all(&self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }
}

fn packet(timestamp: Time, sequence_flags: u32) -> TracePacket {
    TracePacket { timestamp, trusted_packet_sequence_id: SEQUENCE, sequence_flags, ..TracePacket::default() }
}
