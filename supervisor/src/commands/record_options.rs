//! Turns the command line's options into the recorder's.

use anyhow::{Result, ensure};
use clap::ValueEnum;
use forkline_shm_ring::arena;
use forkline_tracer::{
    CUDA_VARIABLE, Domains, INJECTION_VARIABLES, MAX_PATTERNS, NVTX_NAMES_BYTES, NVTX_VARIABLE, PATTERN_BYTES,
    PayloadOptions, Trigger,
};

use crate::cli::{Family, OnFull, RecordArgs, Sample};
use crate::failure::say;
use crate::sources::SourceOptions;
use crate::sources::cpu::CpuOptions;
use crate::sources::stacks::StackOptions;
use crate::sources::waits::{WaitOptions, own_channels};
use crate::target::RecordOptions;

const DEFAULT_PYTHON_FREQUENCY: u32 = 100;
const DEFAULT_CPU_FREQUENCY: u32 = 1000;

fn checked_patterns(option: &str, patterns: &[String]) -> Result<Vec<String>> {
    ensure!(
        patterns.len() <= MAX_PATTERNS && patterns.join(",").len() < PATTERN_BYTES,
        "{option} takes at most {MAX_PATTERNS} patterns, of {PATTERN_BYTES} bytes in all; cover more with each, using `*`"
    );
    Ok(patterns.to_vec())
}

impl RecordArgs {
    /// `ignored` are other options that have no effect, to be named along with these.
    pub fn options(&self, trigger: Option<Trigger>, ignored: &[String]) -> Result<RecordOptions> {
        self.warn_of_ignored_options(ignored);
        let (hooks, stacks) = (self.hooks(trigger)?, self.stacks());
        let wants_waits = stacks.is_some() || hooks.as_ref().is_some_and(|hooks| hooks.osrt_threshold_ns.is_some());
        let waits = wants_waits.then(|| WaitOptions { inherited: own_channels() });
        Ok(RecordOptions {
            hooks,
            sources: SourceOptions { stacks, waits },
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
        let patterns = checked_patterns("--hook", &self.hook)?;
        let python_patterns = checked_patterns("--python-functions", &self.python_functions)?;
        let needed =
            trigger.as_ref().map(|it| if matches!(it, Trigger::CudaProfiler) { Family::Cuda } else { Family::Nvtx });
        let wants = |family| self.trace.is_empty() || self.trace.contains(&family) || needed == Some(family);
        let variables: &[_] = match (wants(Family::Nvtx), wants(Family::Cuda)) {
            (true, true) => &INJECTION_VARIABLES,
            (true, false) => &[NVTX_VARIABLE],
            (false, true) => &[CUDA_VARIABLE],
            (false, false) => &[],
        };
        let (osrt_threshold_ns, opengl) = (wants(Family::Osrt).then_some(self.osrt_threshold), wants(Family::Opengl));
        let has_patterns = !patterns.is_empty() || !python_patterns.is_empty();
        let wants_any = !variables.is_empty() || osrt_threshold_ns.is_some() || opengl || has_patterns;
        let (cupti, domains, trigger_never_ends) = (self.cupti.clone(), self.domains()?, false);
        let options = PayloadOptions {
            variables,
            cupti,
            osrt_threshold_ns,
            opengl,
            patterns,
            python_patterns,
            trigger,
            trigger_never_ends,
            domains,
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

    fn warn_of_ignored_options(&self, others: &[String]) {
        let unhooked = self.trace.iter().filter(|family| matches!(family, Family::Cudnn | Family::Cublas));
        let families =
            unhooked.filter_map(ValueEnum::to_possible_value).map(|value| format!("-t {}", value.get_name()));
        let ignored: Vec<_> = families.chain(others.iter().cloned()).collect();
        if !ignored.is_empty() {
            say(format_args!("these have no effect in this version: {}", ignored.join(", ")));
        }
    }
}
