//! The rows that hold one process's GPUs and CUDA events.

use rusqlite::{Connection, Result, ToSql, params, params_from_iter};

use super::cuda_enums::{copy_kind, event_class, memory_kind, sync_type};
use super::ids::{GlobalPid, string_id};
use crate::analysis::kernel_name;
use crate::model::cuda::{Device, GpuWork, NO_ID, WorkDetail};
use crate::model::{Batch, Event, Kind, Label, Process, Value};

/// Added to a device's number for each other GPU that had the number in an earlier program of the process.
const RENUMBERING_STEP: i64 = 1000;

const INSERT_CALL: &str = "INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (?, ?, ?, ?, ?, ?, ?)";
const INSERT_KERNEL: &str = "INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
const INSERT_MEMCPY: &str = "INSERT INTO CUPTI_ACTIVITY_KIND_MEMCPY VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
const INSERT_MEMSET: &str = "INSERT INTO CUPTI_ACTIVITY_KIND_MEMSET VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
const INSERT_SYNC: &str = "INSERT INTO CUPTI_ACTIVITY_KIND_SYNCHRONIZATION VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)";

/// String ids, for the kinds of label whose tables have them.
#[derive(Clone, Copy, Default)]
struct Names {
    full: i64,
    short: i64,
    mangled: Option<i64>,
}

pub(super) struct CudaRows<'a> {
    db: &'a Connection,
    global: GlobalPid,
    /// The `deviceId` of each of the process's devices.
    device_ids: Vec<i64>,
}

/// The `deviceId` of each of a process's devices.
pub(super) fn device_ids(devices: &[Device]) -> Vec<i64> {
    let id = |(index, device): (usize, &Device)| {
        let earlier_holders = devices[..index].iter().filter(|earlier| earlier.id == device.id).count();
        i64::from(device.id) + earlier_holders as i64 * RENUMBERING_STEP
    };
    devices.iter().enumerate().map(id).collect()
}

impl<'a> CudaRows<'a> {
    /// Inserts the GPUs.
    pub fn begin(db: &'a Connection, process: &Process, global: GlobalPid) -> Result<Self> {
        let devices = process.cuda.as_ref().map_or(&[][..], |cuda| &cuda.devices);
        let device_ids = device_ids(devices);
        for (id, device) in device_ids.iter().zip(devices) {
            let [uuid, name] = [&device.uuid, &device.name].map(|text| Some(text).filter(|text| !text.is_empty()));
            let row = (global.0, id, device.id, uuid, name, device.label());
            db.prepare_cached("INSERT INTO FORKLINE_GPUS VALUES (?, ?, ?, ?, ?, ?)")?.execute(row)?;
        }
        Ok(Self { db, global, device_ids })
    }

    pub fn insert(&self, batch: &Batch) -> Result<()> {
        let mut all_names = vec![None; batch.labels.len()];
        for event in batch.events.iter().filter(|event| batch.label(event).kind.is_cuda()) {
            let label = batch.label(event);
            let names = match &mut all_names[event.label as usize] {
                Some(names) => *names,
                unknown => *unknown.insert(self.names(label)?),
            };
            match event.detail.gpu_work() {
                Some(work) => self.insert_work(event, work, names)?,
                None => self.insert_call(event, label.kind, names)?,
            }
        }
        Ok(())
    }

    fn names(&self, label: &Label) -> Result<Names> {
        let id = |text| string_id(self.db, text);
        Ok(match label.kind {
            Kind::Kernel => Names {
                full: id(&label.name)?,
                short: id(kernel_name::short(&label.name))?,
                mangled: (!label.symbol.is_empty()).then(|| id(&label.symbol)).transpose()?,
            },
            kind if kind.has_gpu_work() => Names::default(),
            _ => Names { full: id(&label.name)?, ..Names::default() },
        })
    }

    fn insert_call(&self, event: &Event, kind: Kind, names: Names) -> Result<()> {
        let result = if let Some(Value::U32(result)) = event.value { result } else { 0 };
        let (start, end, thread) = (event.start as i64, event.end as i64, self.global.thread(event.tid));
        let row = (start, end, event_class(kind), thread, event.detail.correlation(), names.full, result);
        self.db.prepare_cached(INSERT_CALL)?.execute(row)?;
        Ok(())
    }

    fn insert_work(&self, event: &Event, work: &GpuWork, names: Names) -> Result<()> {
        let if_any = |id: u32| Some(id).filter(|&id| id != NO_ID);
        let is_sync = matches!(work.detail, WorkDetail::Sync { .. });
        let [context, stream] = [work.context, work.stream].map(|id| if is_sync { if_any(id) } else { Some(id) });
        let (start, end, device) = (event.start as i64, event.end as i64, self.device_ids.get(work.device as usize));
        let leading = params![start, end, device, context, stream, event.detail.correlation(), self.global.0];
        let insert = |sql, rest: &[&dyn ToSql]| {
            self.db.prepare_cached(sql)?.execute(params_from_iter(leading.iter().chain(rest)))?;
            Ok(())
        };
        let node = Some(work.graph_node as i64).filter(|&node| node != 0);
        match work.detail {
            WorkDetail::Kernel { grid, block, registers, static_shared, dynamic_shared } => {
                let Names { full, short, mangled } = names;
                let ([gx, gy, gz], [bx, by, bz]) = (grid, block);
                let rest = params![
                    full,
                    short,
                    mangled,
                    registers,
                    gx,
                    gy,
                    gz,
                    bx,
                    by,
                    bz,
                    static_shared,
                    dynamic_shared,
                    node,
                    work.launch.map(|launch| launch.grid_id as i64),
                    work.launch.map(|launch| u32::from(launch.launch_type) + 1),
                    work.launch.map(|launch| launch.local_memory),
                ];
                insert(INSERT_KERNEL, rest)
            }
            WorkDetail::Memcpy { bytes, copy_kind: kind, source_memory, destination_memory } => {
                let [source, destination] = [source_memory, destination_memory].map(memory_kind);
                let [from, to] = [0, 1].map(|end| work.peers.map(|peers| peers[end]));
                insert(INSERT_MEMCPY, params![bytes as i64, copy_kind(kind), source, destination, node, from, to])
            }
            WorkDetail::Memset { bytes, value, memory } => {
                insert(INSERT_MEMSET, params![value, bytes as i64, node, memory_kind(memory)])
            }
            WorkDetail::Sync { sync_kind, event } => insert(INSERT_SYNC, params![sync_type(sync_kind), if_any(event)]),
        }
    }
}
