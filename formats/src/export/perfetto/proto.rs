//! The few parts of Perfetto's trace schema that the export uses, under Perfetto's names.
//!
//! A repeated field that never holds more than one value here is an `Option`, which encodes the same.

use prost::{Message, Oneof};

/// `Trace.packet`
pub const TRACE_PACKET: u32 = 1;
/// `TracePacket.track_event`
pub const TRACK_EVENT: u32 = 11;
pub const SEQ_INCREMENTAL_STATE_CLEARED: u32 = 1;
pub const SEQ_NEEDS_INCREMENTAL_STATE: u32 = 2;
/// `Profiling.CpuMode`
pub const MODE_USER: i32 = 2;

#[derive(Message)]
pub struct TracePacket {
    #[prost(uint64, required, tag = 8)]
    pub timestamp: u64,
    #[prost(uint32, required, tag = 10)]
    pub trusted_packet_sequence_id: u32,
    #[prost(message, optional, boxed, tag = 12)]
    pub interned_data: Option<Box<InternedData>>,
    #[prost(uint32, tag = 13)]
    pub sequence_flags: u32,
    #[prost(message, optional, boxed, tag = 60)]
    pub track_descriptor: Option<Box<TrackDescriptor>>,
    #[prost(message, optional, tag = 66)]
    pub perf_sample: Option<PerfSample>,
}

#[derive(Message)]
pub struct InternedData {
    #[prost(message, repeated, tag = 1)]
    pub event_categories: Vec<InternedName>,
    #[prost(message, repeated, tag = 2)]
    pub event_names: Vec<InternedName>,
    #[prost(message, repeated, tag = 3)]
    pub debug_annotation_names: Vec<InternedName>,
    #[prost(message, repeated, tag = 5)]
    pub function_names: Vec<InternedName>,
    #[prost(message, repeated, tag = 6)]
    pub frames: Vec<StackFrame>,
    #[prost(message, repeated, tag = 7)]
    pub callstacks: Vec<Callstack>,
    #[prost(message, repeated, tag = 16)]
    pub build_ids: Vec<InternedName>,
    #[prost(message, repeated, tag = 17)]
    pub mapping_paths: Vec<InternedName>,
    #[prost(message, repeated, tag = 19)]
    pub mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = 29)]
    pub debug_annotation_string_values: Vec<InternedName>,
}

#[derive(Message)]
pub struct PerfSample {
    #[prost(uint32, required, tag = 2)]
    pub pid: u32,
    #[prost(uint32, required, tag = 3)]
    pub tid: u32,
    #[prost(uint64, tag = 4)]
    pub callstack_iid: u64,
    #[prost(int32, tag = 5)]
    pub cpu_mode: i32,
}

#[derive(Message)]
pub struct Callstack {
    #[prost(uint64, tag = 1)]
    pub iid: u64,
    /// Outermost first.
    #[prost(uint64, repeated, packed = "false", tag = 2)]
    pub frame_ids: Vec<u64>,
}

/// `Frame`
#[derive(Message)]
pub struct StackFrame {
    #[prost(uint64, tag = 1)]
    pub iid: u64,
    #[prost(uint64, tag = 2)]
    pub function_name_id: u64,
    #[prost(uint64, tag = 3)]
    pub mapping_id: u64,
}

#[derive(Message)]
pub struct Mapping {
    #[prost(uint64, tag = 1)]
    pub iid: u64,
    #[prost(uint64, tag = 2)]
    pub build_id: u64,
    #[prost(uint64, tag = 7)]
    pub path_string_ids: u64,
}

/// `EventCategory`, `EventName`, `DebugAnnotationName` and `InternedString` alike.
#[derive(Message)]
pub struct InternedName {
    #[prost(uint64, tag = 1)]
    pub iid: u64,
    #[prost(string, required, tag = 2)]
    pub name: String,
}

#[derive(Message)]
pub struct TrackDescriptor {
    #[prost(uint64, tag = 1)]
    pub uuid: u64,
    #[prost(string, tag = 2)]
    pub name: String,
    #[prost(message, optional, tag = 3)]
    pub process: Option<ProcessDescriptor>,
    #[prost(message, optional, tag = 4)]
    pub thread: Option<ThreadDescriptor>,
    #[prost(uint64, tag = 5)]
    pub parent_uuid: u64,
    #[prost(message, optional, tag = 8)]
    pub counter: Option<CounterDescriptor>,
}

#[derive(Clone, Message)]
pub struct ProcessDescriptor {
    #[prost(int32, required, tag = 1)]
    pub pid: i32,
    #[prost(string, tag = 6)]
    pub process_name: String,
    #[prost(int64, tag = 7)]
    pub start_timestamp_ns: i64,
}

#[derive(Message)]
pub struct ThreadDescriptor {
    #[prost(int32, required, tag = 1)]
    pub pid: i32,
    #[prost(int32, required, tag = 2)]
    pub tid: i32,
    #[prost(string, tag = 5)]
    pub thread_name: String,
}

#[derive(Message)]
pub struct CounterDescriptor {}

#[derive(Clone, Copy)]
pub enum EventType {
    SliceBegin = 1,
    SliceEnd = 2,
    Instant = 3,
    Counter = 4,
}

/// The fields of a `TrackEvent` that every event has.
#[derive(Message)]
pub struct Placement {
    #[prost(int32, tag = 9)]
    pub r#type: i32,
    #[prost(uint64, tag = 11)]
    pub track_uuid: u64,
}

/// The other fields of a `TrackEvent`. Encoded messages merge when they are joined, so what many events share is
/// encoded once.
#[derive(Message)]
pub struct Details {
    #[prost(uint64, optional, tag = 3)]
    pub category_iids: Option<u64>,
    #[prost(message, repeated, tag = 4)]
    pub debug_annotations: Vec<DebugAnnotation>,
    #[prost(uint64, optional, tag = 10)]
    pub name_iid: Option<u64>,
    #[prost(double, optional, tag = 44)]
    pub double_counter_value: Option<f64>,
    #[prost(fixed64, repeated, packed = "false", tag = 47)]
    pub flow_ids: Vec<u64>,
    #[prost(fixed64, optional, tag = 48)]
    pub terminating_flow_ids: Option<u64>,
}

#[derive(Message)]
pub struct DebugAnnotation {
    #[prost(uint64, optional, tag = 1)]
    pub name_iid: Option<u64>,
    #[prost(oneof = "Scalar", tags = "2, 3, 4, 5, 6, 17")]
    pub value: Option<Scalar>,
    #[prost(string, tag = 10)]
    pub name: String,
    #[prost(message, repeated, tag = 11)]
    pub dict_entries: Vec<DebugAnnotation>,
    #[prost(message, repeated, tag = 12)]
    pub array_values: Vec<DebugAnnotation>,
}

#[derive(Oneof)]
pub enum Scalar {
    #[prost(bool, tag = 2)]
    Bool(bool),
    #[prost(uint64, tag = 3)]
    Uint(u64),
    #[prost(int64, tag = 4)]
    Int(i64),
    #[prost(double, tag = 5)]
    Double(f64),
    #[prost(string, tag = 6)]
    Text(String),
    #[prost(uint64, tag = 17)]
    InternedText(u64),
}
