//! Recordings made the way the supervisor makes them, and read back through the public API.

mod assembler;
mod bounds;
#[path = "../../../tests/support/browser.rs"]
mod browser;
mod captured;
mod cuda_assembler;
mod cuda_sample;
mod cuda_sqlite;
mod cuda_stats;
mod cuda_traces;
mod cupti;
mod damage;
mod diff;
mod folded;
mod gpu_jobs;
mod hostile;
mod html;
mod html_cuda;
mod html_samples;
mod labels;
mod leaves;
mod memory;
mod merge;
mod old_python_frames;
mod opengl;
mod parallelism;
mod perfetto;
mod sample;
mod sample_exports;
mod sample_file;
mod sample_reports;
mod sampler;
mod secrets;
#[path = "../../../tests/support/skip.rs"]
mod skip;
mod sqlite;
mod stats;
mod support;
mod tree;
mod why;
