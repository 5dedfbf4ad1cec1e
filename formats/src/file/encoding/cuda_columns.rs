//! The three columns that follow the others in a chunk with CUDA events. They have entries only for CUDA's labels and
//! rows.

use super::varint::{put, put_bytes, take, take_bytes, take_text, unzigzag, zigzag};
use crate::model::cuda::{GpuWork, KernelLaunch, WorkDetail};
use crate::model::{Batch, Detail, Kind, Label};

#[derive(Default)]
pub(crate) struct CudaColumns {
    symbols: Vec<u8>,
    correlations: Vec<u8>,
    work: Vec<u8>,
    /// What follows the correlations in their column. Earlier versions did not write it.
    extras: Vec<u8>,
    previous_correlation: u32,
    previous_grid_id: u64,
}

impl CudaColumns {
    pub(super) fn symbol_bytes(&self) -> usize {
        self.symbols.len()
    }

    pub(super) fn add_label(&mut self, label: &Label) {
        if label.kind == Kind::Kernel {
            put_bytes(&mut self.symbols, label.symbol.as_bytes());
        }
    }

    /// Stores the CUDA fields of the next row, whose kind must be the one that `work` is for.
    pub fn add(&mut self, correlation: u32, work: Option<&GpuWork>) {
        let previous = std::mem::replace(&mut self.previous_correlation, correlation);
        put(&mut self.correlations, zigzag(u64::from(correlation).wrapping_sub(previous.into())));
        let Some(&GpuWork { device, context, stream, graph_node, detail, launch, peers }) = work else { return };
        match detail {
            WorkDetail::Kernel { .. } => self.add_launch(launch),
            WorkDetail::Memcpy { .. } => self.add_peers(peers),
            WorkDetail::Memset { .. } | WorkDetail::Sync { .. } => {}
        }
        let mut add = |numbers: &[u64]| {
            for &number in numbers {
                put(&mut self.work, number);
            }
        };
        add(&[device.into(), context.into(), stream.into(), graph_node]);
        match detail {
            WorkDetail::Kernel { grid, block, registers, static_shared, dynamic_shared } => {
                add([grid, block, [registers, static_shared, dynamic_shared]]
                    .map(|three| three.map(u64::from))
                    .as_flattened())
            }
            WorkDetail::Memcpy { bytes, copy_kind, source_memory, destination_memory } => {
                add(&[bytes, copy_kind.into(), source_memory.into(), destination_memory.into()])
            }
            WorkDetail::Memset { bytes, value, memory } => add(&[bytes, value.into(), memory.into()]),
            WorkDetail::Sync { sync_kind, event } => add(&[sync_kind.into(), event.into()]),
        }
    }

    fn add_launch(&mut self, launch: Option<KernelLaunch>) {
        put(&mut self.extras, launch.map_or(0, |launch| u64::from(launch.launch_type) + 1));
        if let Some(KernelLaunch { grid_id, local_memory, .. }) = launch {
            put(&mut self.extras, zigzag(grid_id.wrapping_sub(std::mem::replace(&mut self.previous_grid_id, grid_id))));
            put(&mut self.extras, local_memory.into());
        }
    }

    fn add_peers(&mut self, peers: Option<[u32; 2]>) {
        put(&mut self.extras, peers.map_or(0, |[source, _]| u64::from(source) + 1));
        if let Some([_, destination]) = peers {
            put(&mut self.extras, destination.into());
        }
    }

    /// The columns are left out if they are empty, unless others follow them.
    pub(super) fn finish(self, body: &mut Vec<u8>, is_followed: bool) {
        if is_followed || !self.correlations.is_empty() {
            for column in [self.symbols, [self.correlations, self.extras].concat(), self.work] {
                put_bytes(body, &column);
            }
        }
    }
}

/// What follows these columns. `rest` is what follows the seventh.
pub(super) fn skip(mut rest: &[u8]) -> Option<&[u8]> {
    if !rest.is_empty() {
        for _ in 0..3 {
            take_bytes(&mut rest)?;
        }
    }
    Some(rest)
}

/// Completes the CUDA labels and events in `batch`. `rest` is what follows the seventh column.
pub(super) fn decode(mut rest: &[u8], batch: &mut Batch) -> Option<()> {
    if !batch.labels.iter().any(|label| label.kind.is_cuda()) {
        return Some(());
    }
    let (mut symbols, mut correlations, mut work) =
        (take_bytes(&mut rest)?, take_bytes(&mut rest)?, take_bytes(&mut rest)?);
    for label in batch.labels.iter_mut().filter(|label| label.kind == Kind::Kernel) {
        label.symbol = take_text(&mut symbols)?.to_owned();
    }
    let mut correlation = 0u32;
    for event in &mut batch.events {
        let kind = batch.labels[event.label as usize].kind;
        if kind.is_cuda() {
            correlation = correlation.wrapping_add(unzigzag(take(&mut correlations)?) as u32);
            event.detail = if kind.has_gpu_work() {
                Detail::CudaWork { correlation, work: Box::new(decode_work(kind, &mut work)?) }
            } else {
                Detail::CudaCall { correlation }
            };
        }
    }
    if correlations.is_empty() { Some(()) } else { decode_extras(correlations, batch) }
}

fn decode_extras(mut column: &[u8], batch: &mut Batch) -> Option<()> {
    let mut grid_id = 0u64;
    for event in &mut batch.events {
        let Detail::CudaWork { work, .. } = &mut event.detail else { continue };
        let is_kernel = matches!(work.detail, WorkDetail::Kernel { .. });
        if !is_kernel && !matches!(work.detail, WorkDetail::Memcpy { .. }) {
            continue;
        }
        let Some(first) = take(&mut column)?.checked_sub(1) else { continue };
        if is_kernel {
            grid_id = grid_id.wrapping_add(unzigzag(take(&mut column)?));
            work.launch =
                Some(KernelLaunch { grid_id, launch_type: first as u8, local_memory: take(&mut column)? as u32 });
        } else {
            work.peers = Some([first as u32, take(&mut column)? as u32]);
        }
    }
    Some(())
}

fn decode_work(kind: Kind, column: &mut &[u8]) -> Option<GpuWork> {
    let [device, context, stream, graph_node] = take_several(column)?;
    let detail = match kind {
        Kind::Kernel => {
            let mut three = || Some(take_several::<3>(column)?.map(|number| number as u32));
            let (grid, block, [registers, static_shared, dynamic_shared]) = (three()?, three()?, three()?);
            WorkDetail::Kernel { grid, block, registers, static_shared, dynamic_shared }
        }
        Kind::Memcpy => {
            let bytes = take(column)?;
            let [copy_kind, source_memory, destination_memory] = take_several(column)?.map(|number| number as u8);
            WorkDetail::Memcpy { bytes, copy_kind, source_memory, destination_memory }
        }
        Kind::Memset => {
            WorkDetail::Memset { bytes: take(column)?, value: take(column)? as u32, memory: take(column)? as u8 }
        }
        _ => WorkDetail::Sync { sync_kind: take(column)? as u8, event: take(column)? as u32 },
    };
    let [device, context, stream] = [device, context, stream].map(|id| id as u32);
    Some(GpuWork { device, context, stream, graph_node, detail, launch: None, peers: None })
}

fn take_several<const N: usize>(column: &mut &[u8]) -> Option<[u64; N]> {
    let mut numbers = [0; N];
    for number in &mut numbers {
        *number = take(column)?;
    }
    Some(numbers)
}
