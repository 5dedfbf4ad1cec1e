//! What the payload is to record, and how it is told.

use std::mem::offset_of;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use forkline_payload::abi::{CUDA_VARIABLE, Config, NVTX_VARIABLE, TriggerKind};

/// What the payload is to record.
#[derive(Clone)]
pub struct PayloadOptions {
    /// The injection variables that are to name the payload.
    pub variables: &'static [&'static str],
    /// The CUPTI library to load. The path is shorter than [`crate::CUPTI_PATH_BYTES`].
    pub cupti: Option<PathBuf>,
    /// Whether to record CUDA's allocations.
    pub cuda_memory: bool,
    /// The shortest blocking call that is recorded, or `None` to leave blocking calls alone.
    pub osrt_threshold_ns: Option<u64>,
    /// Whether to hook OpenGL.
    pub opengl: bool,
    /// The functions to hook: at most [`crate::MAX_PATTERNS`], and when joined, shorter than [`crate::PATTERN_BYTES`].
    pub patterns: Vec<String>,
    /// The Python functions to time, within the same limits.
    pub python_patterns: Vec<String>,
    /// What opens a capture window, if anything in the target does.
    pub trigger: Option<Trigger>,
    /// Whether the trigger's window stays open after its end.
    pub trigger_never_ends: bool,
    /// The NVTX domains to record.
    pub domains: Domains,
}

/// What opens a window. Each name is shorter than [`crate::NVTX_NAMES_BYTES`].
#[derive(Clone)]
pub enum Trigger {
    /// An NVTX range.
    NvtxRange {
        /// The range's name.
        name: String,
        /// The range's domain, or `None` for any.
        domain: Option<String>,
    },
    /// A call of `cudaProfilerStart`.
    CudaProfiler,
}

/// A choice of NVTX domains. When joined with newlines, the names are shorter than [`crate::NVTX_NAMES_BYTES`].
#[derive(Clone)]
pub enum Domains {
    /// Only these domains.
    Only(Vec<String>),
    /// Every domain except these.
    AllBut(Vec<String>),
}

impl PayloadOptions {
    /// Whether an NVTX hook must test an event before recording it.
    pub fn is_selective(&self) -> bool {
        let takes_all = matches!(&self.domains, Domains::AllBut(none) if none.is_empty());
        !takes_all
            || !self.variables.contains(&NVTX_VARIABLE)
            || matches!(self.trigger, Some(Trigger::NvtxRange { .. }))
    }

    /// Fills in `config`, which has the bytes of a blank [`Config`].
    pub(crate) fn write_to(&self, config: &mut [u8], arena_path: &str, arena_identity: [u64; 3]) {
        let (trigger, name, domain) = match &self.trigger {
            None => (TriggerKind::None, "", None),
            Some(Trigger::NvtxRange { name, domain }) => (TriggerKind::NvtxRange, name.as_str(), domain.as_deref()),
            Some(Trigger::CudaProfiler) => (TriggerKind::CudaProfiler, "", None),
        };
        let (Domains::Only(domains) | Domains::AllBut(domains)) = &self.domains;
        for (offset, value) in [
            (offset_of!(Config, osrt), &[self.osrt_threshold_ns.is_some().into()][..]),
            (offset_of!(Config, opengl), &[self.opengl.into()]),
            (offset_of!(Config, nvtx), &[self.variables.contains(&NVTX_VARIABLE).into()]),
            (offset_of!(Config, cuda), &[self.variables.contains(&CUDA_VARIABLE).into()]),
            (offset_of!(Config, cuda_memory), &[self.cuda_memory.into()]),
            (offset_of!(Config, trigger), &[trigger as u8]),
            (offset_of!(Config, trigger_never_ends), &[self.trigger_never_ends.into()]),
            (offset_of!(Config, includes_domains), &[matches!(self.domains, Domains::Only(_)).into()]),
            (offset_of!(Config, osrt_threshold_ns), &self.osrt_threshold_ns.unwrap_or(0).to_ne_bytes()),
            (offset_of!(Config, arena_path), arena_path.as_bytes()),
            (offset_of!(Config, arena_identity), forkline_wire::bytes_of(&arena_identity)),
            (offset_of!(Config, patterns), self.patterns.join("\n").as_bytes()),
            (offset_of!(Config, python_patterns), self.python_patterns.join("\n").as_bytes()),
            (offset_of!(Config, cupti_path), self.cupti.as_ref().map_or(&[], |path| path.as_os_str().as_bytes())),
            (offset_of!(Config, trigger_name), name.as_bytes()),
            (offset_of!(Config, trigger_domain), domain.unwrap_or_default().as_bytes()),
            (offset_of!(Config, domains), domains.join("\n").as_bytes()),
        ] {
            config[offset..][..value.len()].copy_from_slice(value);
        }
    }
}
