use std::path::PathBuf;

use clap::Args;

use super::stats::TableFormat;
use super::values;

#[derive(Args)]
pub struct Diff {
    /// The format
    #[arg(short, long, value_name = "FORMAT", default_value = "column", ignore_case = true)]
    pub format: TableFormat,
    /// Exit with 1 if the job's wall, CPU or GPU time grew by more than this, and beyond noise; such as 10%
    #[arg(long, value_name = "PERCENT", value_parser = values::percent, allow_hyphen_values = true)]
    pub fail_above: Option<f64>,
    /// The earlier recording; .forkline may be left off
    pub before: PathBuf,
    /// The later one
    pub after: PathBuf,
}
