//! Summary tables. A hook family adds its own with one entry in [`REPORTS`].

mod calls;
mod critical_path;
mod cuda;
mod distribution;
mod median;
mod nvtx;
mod opengl;
mod processes;
mod projection;
mod python;
mod render;
mod summary;
mod table;

use std::io;

pub use self::render::{write_columns, write_csv, write_json};
pub use self::table::{Cell, Row, Table};
use crate::{Recording, Selection};

#[derive(Clone, Debug, Default)]
pub struct Query {
    /// An event or a process that overlaps the window counts whole, as it does in an export.
    pub selection: Selection,
    /// Keeps processes apart, in the reports that would add them up.
    pub by_process: bool,
}

#[derive(Debug)]
pub struct Report {
    pub name: &'static str,
    pub title: &'static str,
    source: Source,
}

#[derive(Debug)]
enum Source {
    /// Reports of this kind share their passes over the file.
    Summary(&'static summary::Summary),
    Own(fn(&Recording, &Query) -> io::Result<table::Contents>),
}

pub const REPORTS: &[Report] = &[
    Report { name: "nvtx_sum", title: "Time in each NVTX range", source: Source::Summary(&nvtx::SUMMARY) },
    Report {
        name: "nvtx_stragglers",
        title: "Ranges that take one process much longer than the others",
        source: Source::Own(nvtx::stragglers),
    },
    Report { name: "cuda_api_sum", title: "Time in each CUDA call", source: Source::Summary(&cuda::CALLS) },
    Report { name: "cuda_gpu_kern_sum", title: "GPU time in each kernel", source: Source::Summary(&cuda::KERNELS) },
    Report {
        name: "cuda_gpu_mem_time_sum",
        title: "GPU time in copies and memsets",
        source: Source::Summary(&cuda::MEMORY_TIME),
    },
    Report {
        name: "cuda_gpu_mem_size_sum",
        title: "Sizes of copies and memsets",
        source: Source::Summary(&cuda::MEMORY_SIZE),
    },
    Report {
        name: "nvtx_gpu_proj_sum",
        title: "GPU time of the work that each NVTX range launched",
        source: Source::Own(projection::summary),
    },
    Report { name: "osrt_sum", title: "Time in blocking calls", source: Source::Summary(&calls::BLOCKING) },
    Report { name: "call_sum", title: "Time in each hooked function", source: Source::Summary(&calls::HOOKED) },
    Report { name: "opengl_api_sum", title: "Time in each OpenGL call", source: Source::Summary(&calls::OPENGL) },
    Report {
        name: "opengl_frame_sum",
        title: "CPU and GPU time of OpenGL frames and debug groups",
        source: Source::Summary(&opengl::FRAMES),
    },
    Report { name: "python_sum", title: "Time in each Python function", source: Source::Own(python::summary) },
    Report { name: "process_sum", title: "Time and memory of each program", source: Source::Own(processes::summary) },
    Report {
        name: "critical_path",
        title: "The chain of processes that set the wall time",
        source: Source::Own(critical_path::path),
    },
];

impl Report {
    pub fn find(name: &str) -> Option<&'static Self> {
        REPORTS.iter().find(|report| report.name == name)
    }

    pub fn run(&'static self, recording: &Recording, query: &Query) -> io::Result<Table> {
        Ok(run_all(&[self], recording, query)?.remove(0))
    }
}

/// A table for each report. This reads the file fewer times than running them one by one.
pub fn run_all(reports: &[&'static Report], recording: &Recording, query: &Query) -> io::Result<Vec<Table>> {
    let summaries = reports.iter().filter_map(|report| match report.source {
        Source::Summary(summary) => Some(summary),
        Source::Own(_) => None,
    });
    let mut summarised = summary::contents(recording, query, &Vec::from_iter(summaries))?.into_iter();
    let table = |&report: &&'static Report| {
        let (headings, rows) = match report.source {
            Source::Summary(_) => summarised.next().expect("each summary has its contents"),
            Source::Own(contents) => contents(recording, query)?,
        };
        Ok(Table { report, headings, rows })
    };
    reports.iter().map(table).collect()
}

/// Every report that has any rows.
pub fn all_with_data(recording: &Recording, query: &Query) -> io::Result<Vec<Table>> {
    let tables = run_all(&Vec::from_iter(REPORTS), recording, query)?;
    Ok(tables.into_iter().filter(|table| !table.rows.is_empty()).collect())
}
