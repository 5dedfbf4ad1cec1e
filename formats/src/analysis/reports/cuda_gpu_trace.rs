//! Every kernel, copy and memset, in order of start.

use std::io;

use serde::{Deserialize, Serialize};

use crate::analysis::stats::ranking::{Key, Ranked, Ranking};
use crate::analysis::stats::{Cell, GroupBy, OwnerColumns, Query, Report, ReportScope, Row, Rows, Source};
use crate::file::Recording;
use crate::model::cuda::{Device, GpuWork, MEMORY_KINDS, WorkDetail, kind_name};
use crate::model::{Event, Time};

pub(super) const REPORT: Report = Report {
    name: "cuda_gpu_trace",
    title: "Each kernel, copy and memset",
    tab: "GPU trace",
    if_empty: "Record a CUDA job with cuda in -t, as by default.",
    details: &[
        "Ctx",
        "SrcMemKd",
        "DstMemKd",
        "Throughput (MB/s)",
        "StcSMem (MB)",
        "DymSMem (MB)",
        "Reg/Trd",
        "Device",
        "GrdZ",
        "BlkZ",
        "GrdY",
        "BlkY",
        "CorrId",
    ],
    scope: ReportScope::Trace,
    source: Source::Custom { columns: COLUMNS, appended: &[], owner_columns: OwnerColumns::Process, rows },
};

const COLUMNS: &[&str] = &[
    "Start (ns)",
    "Duration (ns)",
    "CorrId",
    "GrdX",
    "GrdY",
    "GrdZ",
    "BlkX",
    "BlkY",
    "BlkZ",
    "Reg/Trd",
    "StcSMem (MB)",
    "DymSMem (MB)",
    "Bytes (MB)",
    "Throughput (MB/s)",
    "SrcMemKd",
    "DstMemKd",
    "Device",
    "Ctx",
    "Strm",
    "Name",
];

/// What a row needs beside its start and its names. It may go through a file.
#[derive(Serialize, Deserialize)]
struct Figures {
    duration: u64,
    /// The correlation, the context and the stream.
    ids: [u32; 3],
    /// The grid, the block, the registers and both kinds of shared memory.
    kernel: Option<[[u32; 3]; 3]>,
    /// The bytes, the kind of memory that was read if any was, and the kind that was written.
    memory: Option<(u64, Option<u8>, u8)>,
}

impl Figures {
    fn of(event: &Event, work: &GpuWork) -> Self {
        let (kernel, memory) = match work.detail {
            WorkDetail::Kernel { grid, block, registers, static_shared, dynamic_shared } => {
                (Some([grid, block, [registers, static_shared, dynamic_shared]]), None)
            }
            WorkDetail::Memcpy { bytes, source_memory, destination_memory, .. } => {
                (None, Some((bytes, Some(source_memory), destination_memory)))
            }
            WorkDetail::Memset { bytes, memory, .. } => (None, Some((bytes, None, memory))),
            WorkDetail::Sync { .. } => (None, None),
        };
        Self {
            duration: event.duration(),
            ids: [event.detail.correlation(), work.context, work.stream],
            kernel,
            memory,
        }
    }

    fn kernel_cells(&self) -> Vec<Cell> {
        let Some([grid, block, [registers, shared @ ..]]) = self.kernel else { return vec![Cell::Unknown; 9] };
        let counts = grid.into_iter().chain(block).chain([registers]).map(|count| Cell::Count(count.into()));
        counts.chain(shared.map(|bytes| Cell::Megabytes(bytes.into()))).collect()
    }

    fn memory_cells(&self) -> [Cell; 4] {
        let kind = |kind: Option<u8>| Cell::Text(kind.map_or("", |kind| kind_name(&MEMORY_KINDS, kind)).to_owned());
        let Some((bytes, source, destination)) = self.memory else {
            return [Cell::Unknown, Cell::Unknown, kind(None), kind(None)];
        };
        let megabytes_a_second = bytes as f64 * 1e3 / self.duration.max(1) as f64;
        [Cell::Megabytes(bytes as f64), Cell::Decimal(megabytes_a_second), kind(source), kind(Some(destination))]
    }
}

fn rows<'a>(recording: &'a Recording, query: &Query) -> io::Result<Rows<'a>> {
    let mut ranking = Ranking::default();
    for process in query.selection.processes(recording) {
        let Some(cuda) = &process.cuda else { continue };
        let owner = query.by.min(GroupBy::Process).owner(process, None);
        recording.read_window(process, query.selection.window(), |batch| {
            for event in batch.events.iter().filter(|event| batch.label(event).kind.is_gpu_operation()) {
                let Some(work) = event.detail.gpu_work() else { continue };
                let device = cuda.devices.get(work.device as usize).map(name_of).unwrap_or_default();
                let key = Key { names: vec![device, batch.label(event).name.clone()], owner };
                // The heaviest comes first, so the earliest start is given the most weight.
                ranking.add(Ranked { weight: Time::MAX - event.start, key, figures: Figures::of(event, work) })?;
            }
            io::Result::Ok(())
        })?;
    }
    let row = |Ranked { weight, key: Key { names, owner }, figures }: Ranked<Figures>| {
        let [correlation, context, stream] = figures.ids.map(Cell::Id);
        // The device and then the operation.
        let mut names = names.into_iter().map(Cell::Text);
        let mut cells = vec![Cell::Nanoseconds(Time::MAX - weight), Cell::Nanoseconds(figures.duration), correlation];
        cells.extend(figures.kernel_cells().into_iter().chain(figures.memory_cells()));
        cells.extend(names.next().into_iter().chain([context, stream]).chain(names).chain(owner.cells(recording)));
        Row { kernel_column: Some(COLUMNS.len() - 1), ..cells.into() }
    };
    Rows::streamed(ranking.len(), ranking.into_sorted().map(move |operation| operation.map(row)))
}

/// `NVIDIA H100 (0)`, as scripts expect it.
fn name_of(device: &Device) -> String {
    format!("{} ({})", device.name, device.id)
}
