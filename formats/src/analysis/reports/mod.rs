//! The reports of `forkline stats`, each in the file of its name. A new one needs only its entry in [`REPORTS`].

mod await_sum;
mod call_sum;
mod cpu_sum;
pub(super) mod critical_path;
mod cuda_api_sum;
mod cuda_gpu_kern_sum;
mod cuda_gpu_mem_size_sum;
mod cuda_gpu_mem_time_sum;
mod cuda_gpu_trace;
mod event_loop_sum;
mod gpu_idle_sum;
mod gpu_python_sum;
mod gpu_usage_sum;
mod memory_sum;
mod nvtx_gpu_proj_sum;
mod nvtx_stragglers;
mod nvtx_sum;
mod opengl_api_sum;
mod opengl_frame_sum;
mod osrt_sum;
mod parallelism;
mod process_sum;
mod python_call_sum;
mod python_line_sum;
mod python_sum;
mod wait_sum;

use std::io;

use super::stats::{Query, Report, ReportScope, Table, run_all};
use crate::file::Recording;

/// Every report, in the order in which `stats` prints them and the page has their tabs.
pub const REPORTS: &[Report] = &[
    nvtx_sum::REPORT,
    nvtx_stragglers::REPORT,
    cuda_api_sum::REPORT,
    cuda_gpu_kern_sum::REPORT,
    cuda_gpu_mem_time_sum::REPORT,
    cuda_gpu_mem_size_sum::REPORT,
    nvtx_gpu_proj_sum::REPORT,
    gpu_idle_sum::REPORT,
    gpu_python_sum::REPORT,
    gpu_usage_sum::REPORT,
    cuda_gpu_trace::REPORT,
    osrt_sum::REPORT,
    call_sum::REPORT,
    python_call_sum::REPORT,
    opengl_api_sum::REPORT,
    opengl_frame_sum::REPORT,
    python_sum::REPORT,
    python_line_sum::REPORT,
    event_loop_sum::REPORT,
    await_sum::REPORT,
    cpu_sum::REPORT,
    process_sum::REPORT,
    parallelism::REPORT,
    memory_sum::REPORT,
    wait_sum::REPORT,
    critical_path::REPORT,
];

/// The report with this name.
pub fn find(name: &str) -> Option<&'static Report> {
    REPORTS.iter().find(|report| report.name == name)
}

/// Every report but those that list single events.
pub(crate) fn summaries() -> impl Iterator<Item = &'static Report> {
    REPORTS.iter().filter(|report| report.scope != ReportScope::Trace)
}

/// The table of each of those that has anything to show.
pub fn all_with_data<'a>(recording: &'a Recording, query: &Query) -> io::Result<Vec<Table<'a>>> {
    let tables = run_all(&Vec::from_iter(summaries()), recording, query)?;
    Ok(tables.into_iter().filter(Table::has_data).collect())
}
