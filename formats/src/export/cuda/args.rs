//! What a viewer lists for a CUDA event.

use crate::model::cuda::{MEMORY_KINDS, NO_ID, WorkDetail, kind_name};
use crate::model::{Event, Process, Value};

pub enum Arg<'a> {
    Number(u64),
    Dimensions([u32; 3]),
    /// One of a few strings, so worth interning.
    Text(&'a str),
}

pub fn args<'a>(process: &'a Process, event: &Event) -> Vec<(&'static str, Arg<'a>)> {
    let number = |name, number: u32| (name, Arg::Number(number.into()));
    let if_any = |name, id| (id != NO_ID).then(|| number(name, id));
    let memory_kind = |name, kind| (name, Arg::Text(kind_name(&MEMORY_KINDS, kind)));
    let mut args = vec![number("correlation", event.detail.correlation())];
    if let Some(Value::U32(result)) = event.value {
        args.push(number("result", result));
    }
    let Some(work) = event.detail.gpu_work() else { return args };
    if let Some(device) = process.device(work) {
        args.push(number("device", device.id));
        if !device.uuid.is_empty() {
            args.push(("device_uuid", Arg::Text(&device.uuid)));
        }
    }
    args.extend([if_any("context", work.context), if_any("stream", work.stream)].into_iter().flatten());
    if work.graph_node != 0 {
        args.push(("graph_node", Arg::Number(work.graph_node)));
    }
    match work.detail {
        WorkDetail::Kernel { grid, block, registers, static_shared, dynamic_shared } => args.extend([
            ("grid", Arg::Dimensions(grid)),
            ("block", Arg::Dimensions(block)),
            number("registers", registers),
            number("static_shared_bytes", static_shared),
            number("dynamic_shared_bytes", dynamic_shared),
        ]),
        WorkDetail::Memcpy { bytes, source_memory, destination_memory, .. } => args.extend([
            ("bytes", Arg::Number(bytes)),
            memory_kind("source_memory", source_memory),
            memory_kind("destination_memory", destination_memory),
        ]),
        WorkDetail::Memset { bytes, value, memory } => {
            args.extend([("bytes", Arg::Number(bytes)), number("value", value), memory_kind("memory", memory)])
        }
        WorkDetail::Sync { event, .. } => args.extend(if_any("event", event)),
    }
    args
}
