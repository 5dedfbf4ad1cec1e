//! `--gpu-metrics-devices`: each GPU's utilisation, clocks and memory over time, whoever uses it.

mod nvml;

use std::collections::BTreeSet;
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::time::Duration;

use anyhow::{Result, ensure};
use forkline_formats::model::Birth;
use forkline_formats::{ProcessId, Time};
use forkline_tracer::Pid;

use self::nvml::{Gpu, Nvml};
use super::source::{Sink, Source};
use crate::failure::say;
use crate::sys::clock::Clock;
use crate::sys::thread::spawn;

const MAX_QUEUED: usize = 1 << 16;

#[derive(Clone)]
pub struct GpuMetricOptions {
    /// Indexes, or the starts of UUIDs. `None` is every GPU.
    pub devices: Option<Vec<String>>,
    pub frequency: u32,
}

struct Reading {
    device: String,
    name: &'static str,
    time: Time,
    value: u64,
}

struct GpuMetrics {
    readings: Receiver<Reading>,
    live: BTreeSet<ProcessId>,
    is_window_open: bool,
}

pub fn start(clock: Clock, options: &GpuMetricOptions) -> Result<Box<dyn Source>> {
    let (sender, readings) = mpsc::sync_channel(MAX_QUEUED);
    let options = options.clone();
    // NVML may take seconds to start.
    spawn("gpu-metrics", move || {
        if let Err(error) = sample(clock, &options, &sender) {
            say(format_args!("no GPU metrics: {error}"));
        }
    })?;
    Ok(Box::new(GpuMetrics { readings, live: BTreeSet::new(), is_window_open: false }))
}

/// Returns when the source is gone.
fn sample(clock: Clock, options: &GpuMetricOptions, sender: &SyncSender<Reading>) -> Result<()> {
    let nvml = Nvml::open()?;
    let is_named = |gpu: &Gpu, name: &String| *name == gpu.device.id.to_string() || gpu.device.uuid.starts_with(name);
    let mut gpus = nvml.gpus();
    gpus.retain(|gpu| options.devices.as_ref().is_none_or(|names| names.iter().any(|name| is_named(gpu, name))));
    ensure!(!gpus.is_empty(), "--gpu-metrics-devices names no GPU of this machine; `nvidia-smi -L` lists them");
    loop {
        for gpu in &gpus {
            for (name, value) in nvml.read(gpu) {
                let reading = Reading { device: gpu.device.label(), name, time: clock.now(), value };
                if let Err(TrySendError::Disconnected(_)) = sender.try_send(reading) {
                    return Ok(());
                }
            }
        }
        std::thread::sleep(Duration::from_secs(1) / options.frequency);
    }
}

impl Source for GpuMetrics {
    fn on_birth(&mut self, id: ProcessId, _: Pid, _: &Birth) {
        self.live.insert(id);
    }

    fn on_end(&mut self, id: ProcessId, _: Option<Time>, _: &mut dyn Sink) {
        self.live.remove(&id);
    }

    fn on_window(&mut self, is_open: bool) {
        self.readings.try_iter().for_each(drop);
        self.is_window_open = is_open;
    }

    fn poll(&mut self, sink: &mut dyn Sink) {
        for Reading { device, name, time, value } in self.readings.try_iter() {
            if let Some(&oldest) = self.live.first().filter(|_| self.is_window_open) {
                sink.gpu_metric(oldest, device, name, time, value);
            }
        }
    }
}
