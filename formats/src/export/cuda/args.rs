//! What a viewer lists for a CUDA event.

use crate::cuda::{Detail, MEMORY_KINDS, NONE, kind_name};
use crate::{Event, Process, Value};

pub enum Arg<'a> {
    Number(u64),
    Dimensions([u32; 3]),
    /// One of a few, so worth interning.
    Text(&'a str),
}

pub fn args<'a>(process: &'a Process, event: &Event) -> Vec<(&'static str, Arg<'a>)> {
    let number = |name, number: u32| (name, Arg::Number(number.into()));
    let if_any = |name, id| (id != NONE).then(|| number(name, id));
    let memory_kind = |name, kind| (name, Arg::Text(kind_name(&MEMORY_KINDS, kind)));
    let mut args = vec![number("correlation", event.correlation)];
    if let Some(Value::U32(result)) = event.value {
        args.push(number("result", result));
    }
    let Some(work) = &event.gpu else { return args };
    if let Some(device) = process.device(work) {
        args.push(number("device", device.id));
        args.extend((!device.uuid.is_empty()).then_some(("device_uuid", Arg::Text(&device.uuid))));
    }
    args.extend([if_any("context", work.context), if_any("stream", work.stream)].into_iter().flatten());
    args.extend((work.graph_node != 0).then_some(("graph_node", Arg::Number(work.graph_node))));
    match work.detail {
        Detail::Kernel { grid, block, registers, static_shared, dynamic_shared } => args.extend([
            ("grid", Arg::Dimensions(grid)),
            ("block", Arg::Dimensions(block)),
            number("registers", registers),
            number("static_shared_bytes", static_shared),
            number("dynamic_shared_bytes", dynamic_shared),
        ]),
        Detail::Memcpy { bytes, source_memory, destination_memory, .. } => args.extend([
            ("bytes", Arg::Number(bytes)),
            memory_kind("source_memory", source_memory),
            memory_kind("destination_memory", destination_memory),
        ]),
        Detail::Memset { bytes, value, memory } => {
            args.extend([("bytes", Arg::Number(bytes)), number("value", value), memory_kind("memory", memory)])
        }
        Detail::Sync { event, .. } => args.extend(if_any("event", event)),
    }
    args
}
