//! The `parallelism` report.
