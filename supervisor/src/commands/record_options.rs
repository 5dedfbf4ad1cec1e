//! Turns the command line's options into the recorder's.

use anyhow::{Result, ensure};
use forkline_shm_ring::arena;
use forkline_tracer::{
    CUDA_VARIABLE, Domains, INJECTION_VARIABLES, MAX_PATTERNS, NVTX_NAMES_BYTES, NVTX_VARIABLE, PATTERN_BYTES,
    PayloadOptions, Trigger,
};

use crate::cli::{Family, Gpus, OnFull, RecordArgs, Sample, say_ignored};
use crate::failure::say;
use crate::sources::SourceOptions;
use crate::sources::cpu::CpuOptions;
use crate::sources::gpu_metrics::GpuMetricOptions;
use crate::sources::stacks::StackOptions;
use crate::sources::waits::{WaitOptions, own_channels};
use crate::target::RecordOptions;

const DEFAULT_PYTHON_FREQUENCY: u32 = 100;
const DEFAULT_CPU_FREQUENCY: u32 = 1000;
const DEFAULT_GPU_FREQUENCY: u32 = 10;
const MAX_GPU_FREQUENCY: u32 = 100;

fn checked_patterns(option: &str, patterns: &[String]) -> Result<Vec<String>> {
    ensure!(
        patterns.len() <= MAX_PATTERNS && patterns.join(",").len() < PATTERN_BYTES,
        "{option} takes at most {MAX_PATTERNS} patterns, of {PATTERN_BYTES} bytes in all; \
         cover more with each, using `*`"
    );
    Ok(patterns.to_vec())
}

impl RecordArgs {
    /// `ignored` are other options that have no effect, to be named along with these.
    pub fn options(&self, trigger: Option<Trigger>, ignored: &[String]) -> Result<RecordOptions> {
        self.warn_of_ignored_options(ignored);
        let hooks = self.hooks(trigger)?;
        let stacks = self.stacks();
        let wants_waits = stacks.is_some() || hooks.as_ref().is_some_and(|hooks| hooks.osrt_threshold_ns.is_some());
        let waits = wants_waits.then(|| WaitOptions { inherited: own_channels() });
        Ok(RecordOptions {
            hooks,
            named_hooks: self.hook.len(),
            sources: SourceOptions { stacks, waits, gpu_metrics: self.gpu_metrics() },
            asked_for_python: self.python_sampling == Some(true),
            no_hook: self.no_hook.clone(),
            ring_bytes: self.buffer_size,
            on_full: match self.on_full {
                OnFull::Wait => arena::OnFull::Wait,
                OnFull::Drop => arena::OnFull::Drop,
            },
        })
    }

    /// A trigger brings its family with it.
    fn hooks(&self, trigger: Option<Trigger>) -> Result<Option<PayloadOptions>> {
        let of_libraries = self.trace.iter().filter_map(|family| family.hook_pattern()).map(str::to_owned);
        let patterns = checked_patterns("--hook", &Vec::from_iter(self.hook.iter().cloned().chain(of_libraries)))?;
        let cuda_memory = self.cuda_memory_usage == Some(true);
        let python_patterns = checked_patterns("--python-functions", &self.python_functions)?;
        let needed =
            trigger.as_ref().map(|it| if matches!(it, Trigger::CudaProfiler) { Family::Cuda } else { Family::Nvtx });
        let wants =
            |family| self.trace.is_empty() || self.trace.iter().any(|it| it.includes(family)) || needed == Some(family);
        let variables: &[_] = match (wants(Family::Nvtx), wants(Family::Cuda) || cuda_memory) {
            (true, true) => &INJECTION_VARIABLES,
            (true, false) => &[NVTX_VARIABLE],
            (false, true) => &[CUDA_VARIABLE],
            (false, false) => &[],
        };
        let osrt_threshold_ns = wants(Family::Osrt).then_some(self.osrt_threshold);
        let opengl = wants(Family::Opengl);
        let has_patterns = !patterns.is_empty() || !python_patterns.is_empty();
        let wants_any = !variables.is_empty() || osrt_threshold_ns.is_some() || opengl || has_patterns;
        let options = PayloadOptions {
            variables,
            cupti: self.cupti.clone(),
            cuda_memory,
            osrt_threshold_ns,
            opengl,
            patterns,
            python_patterns,
            trigger,
            trigger_never_ends: false,
            domains: self.domains()?,
        };
        Ok(wants_any.then_some(options))
    }

    fn domains(&self) -> Result<Domains> {
        let lists = self.nvtx_domain_include.iter().chain(&self.nvtx_domain_exclude);
        let names: Vec<_> = lists.flat_map(|list| list.0.clone()).collect();
        ensure!(
            names.join(",").len() < NVTX_NAMES_BYTES,
            "the NVTX domains must be under {NVTX_NAMES_BYTES} bytes in all"
        );
        Ok(if self.nvtx_domain_include.is_empty() { Domains::AllBut(names) } else { Domains::Only(names) })
    }

    /// `-t none` turns off what was not asked for by name.
    fn stacks(&self) -> Option<StackOptions> {
        let by_default = self.trace.is_empty() || self.trace.iter().any(|&family| family != Family::None);
        let python = self.python_sampling.unwrap_or(by_default);
        let sample = self.sample.unwrap_or(if by_default { Sample::Auto } else { Sample::None });
        if !python && self.python_sampling_frequency.is_some() {
            say("--python-sampling-frequency has no effect without --python-sampling");
        }
        if sample == Sample::None && self.sampling_frequency.is_some() {
            say("--sampling-frequency has no effect without --sample=auto or --sample=process-tree");
        }
        if sample == Sample::SystemWide {
            say("--sample=system-wide samples only this process tree");
        }
        let native = (sample != Sample::None).then(|| CpuOptions {
            frequency: self.sampling_frequency.unwrap_or(DEFAULT_CPU_FREQUENCY),
            may_interrupt: sample != Sample::Auto,
        });
        let frequency = self.python_sampling_frequency.filter(|_| python).unwrap_or(DEFAULT_PYTHON_FREQUENCY);
        (python || native.is_some()).then_some(StackOptions { frequency, python, native })
    }

    fn gpu_metrics(&self) -> Option<GpuMetricOptions> {
        let devices = match self.gpu_metrics_devices.clone()? {
            Gpus::None => return None,
            Gpus::All => None,
            Gpus::Named(names) => Some(names),
        };
        let frequency = self.gpu_metrics_frequency.unwrap_or(DEFAULT_GPU_FREQUENCY);
        if frequency > MAX_GPU_FREQUENCY {
            say(format_args!("GPUs are read {MAX_GPU_FREQUENCY} times a second, since NVML has nothing newer"));
        }
        Some(GpuMetricOptions { devices, frequency: frequency.min(MAX_GPU_FREQUENCY) })
    }

    fn warn_of_ignored_options(&self, others: &[String]) {
        let families = self.trace.iter().filter_map(|family| family.name_if_ignored()).map(|name| format!("-t {name}"));
        let has_no_gpus = matches!(self.gpu_metrics_devices, None | Some(Gpus::None));
        let frequency =
            self.gpu_metrics_frequency.filter(|_| has_no_gpus).map(|it| format!("--gpu-metrics-frequency={it}"));
        say_ignored(&Vec::from_iter(families.chain(frequency).chain(others.iter().cloned())));
    }
}
