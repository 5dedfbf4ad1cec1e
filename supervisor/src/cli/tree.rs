use clap::Args;
use forkline_formats::Time;

use super::{Input, values};

#[derive(Args)]
pub struct Tree {
    /// Only the processes that failed, and their ancestors
    #[arg(long)]
    pub failed: bool,
    /// Only the processes that lived this long, and their ancestors: seconds, or with a unit, as in 200ms
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    pub min_duration: Option<Time>,
    /// Only this many levels below the command
    #[arg(long, value_name = "N")]
    pub depth: Option<usize>,
    /// A line for every process, with its whole command
    #[arg(long)]
    pub full: bool,
    /// Print JSON, with nothing folded
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub input: Input,
}
