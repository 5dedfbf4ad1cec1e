use std::path::PathBuf;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};
use forkline_formats::analysis::reports::{self, REPORTS};
use forkline_formats::analysis::stats::Report;

use super::ignored::{IgnoredOptions, OfStats};
use super::{Filter, Input};

#[derive(Args)]
pub struct Stats {
    /// The reports, separated by commas [default: the answer and the most telling, or for scripts all that have data]
    #[arg(short, long, alias = "reports", value_name = "REPORT", value_delimiter = ',', value_parser = report_parser())]
    pub report: Vec<&'static Report>,
    /// Print every row, and without --report every report that has data
    #[arg(short, long)]
    pub all: bool,
    /// The format [default: column, or csv with --output]
    #[arg(short, long, value_name = "FORMAT", ignore_case = true)]
    pub format: Option<TableFormat>,
    /// Write each report to NAME_REPORT.csv, .json or .txt; . is the recording's name, and - is stdout
    #[arg(short, long, value_name = "NAME")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub ignored: IgnoredOptions<OfStats>,
    /// Give each process or each thread rows of its own
    #[arg(long, value_name = "WHAT")]
    pub by: Option<By>,
    #[command(flatten)]
    pub filter: Filter,
    #[command(flatten)]
    pub input: Input,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum By {
    Process,
    Thread,
}

fn report_parser() -> impl TypedValueParser<Value = &'static Report> {
    let names = REPORTS.iter().map(|report| PossibleValue::new(report.name).help(report.title));
    PossibleValuesParser::new(names).try_map(|name| reports::find(&name).ok_or("unknown report"))
}

#[derive(Clone, Copy, ValueEnum)]
pub enum TableFormat {
    #[value(alias = "table")]
    Column,
    Csv,
    Json,
}
