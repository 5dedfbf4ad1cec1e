//! The native side of one program: its address space, and the frames that stand for what cannot be unwound.

use std::sync::{Arc, LazyLock};

use forkline_formats::model::{Frame, NativeGap};
use forkline_tracer::{Pid, UnwindRegisters};
use rustc_hash::FxHashMap;

use super::messages::{Part, UnnamedStack};
use crate::logging::OrLog;
use crate::sources::cpu::{CpuSampler, Refusal, ThreadSampler};
use crate::sources::native::{AddressSpace, Modules, NativeStack};

pub static KERNEL: LazyLock<Arc<Frame>> = LazyLock::new(|| Frame::native(Frame::KERNEL, Frame::KERNEL).into());
pub static NOT_SAMPLED: LazyLock<Arc<Frame>> = LazyLock::new(|| Frame::native(Frame::NOT_SAMPLED, "").into());
static TRUNCATED: LazyLock<Arc<Frame>> = LazyLock::new(|| Frame::native(Frame::TRUNCATED, "").into());

/// What the native sampling of all processes shares.
pub struct NativeTools {
    pub modules: Modules,
    pub cpu: CpuSampler,
    syscall_frames: FxHashMap<syscalls::Sysno, Arc<Frame>>,
}

impl NativeTools {
    pub fn new(cpu: CpuSampler) -> Self {
        Self { modules: Modules::default(), cpu, syscall_frames: FxHashMap::default() }
    }

    pub fn syscall_frame(&mut self, number: u32) -> Option<Arc<Frame>> {
        let call = syscalls::Sysno::new(number as usize)?;
        Some(self.syscall_frames.entry(call).or_insert_with(|| syscall_frame(call)).clone())
    }
}

pub struct NativeProgram {
    pub space: AddressSpace,
    has_read_maps: bool,
    /// Why the last thread that was worth sampling could not be.
    pub gap: Option<NativeGap>,
}

impl NativeProgram {
    pub fn new(pid: Pid) -> Self {
        Self { space: AddressSpace::new(pid), has_read_maps: false, gap: None }
    }

    pub fn in_fork(&self, pid: Pid) -> Self {
        Self { space: self.space.in_fork(pid), has_read_maps: self.has_read_maps, gap: None }
    }

    pub fn start_sampling(&mut self, tid: Pid, has_deep_stack: bool, tools: &mut NativeTools) -> Option<ThreadSampler> {
        let gap = match tools.cpu.start(tid, has_deep_stack) {
            Ok(sampler) => {
                // By the time that its samples are read, a short program has gone.
                if !std::mem::replace(&mut self.has_read_maps, true) {
                    self.space.refresh(&mut tools.modules).or_log(format_args!("read the maps of thread {tid}"));
                }
                return Some(sampler);
            }
            Err(Refusal::PerfDenied(why)) => NativeGap::PerfDenied(why),
            Err(Refusal::Failed(error)) if error.raw_os_error() == Some(libc::ESRCH) => return None,
            Err(Refusal::Failed(error)) => NativeGap::Unreadable(error.to_string()),
        };
        self.gap = Some(gap);
        None
    }

    /// For a thread that is blocked or stopped.
    pub fn unwind_in_place(&mut self, registers: UnwindRegisters, tools: &mut NativeTools) -> NativeStack {
        self.space.unwind(&mut tools.modules, registers, &[])
    }
}

pub fn syscall_frame(call: syscalls::Sysno) -> Arc<Frame> {
    Frame::native(format!("sys_{}", call.name()), Frame::KERNEL).into()
}

pub fn native_only(stack: &NativeStack) -> UnnamedStack {
    let root = (!stack.is_whole).then(|| Part::Named(TRUNCATED.clone()));
    root.into_iter().chain([Part::Native(stack.frames.clone())]).collect()
}
