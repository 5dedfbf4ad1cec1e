//! The arguments of `dump`.

use clap::Args;

use super::Remote;

#[derive(Args)]
pub struct Dump {
    /// Print JSON, with an entry for every thread
    #[arg(long)]
    pub json: bool,
    /// The processes to show, each with its descendants; a running forkline stands for its job
    #[arg(value_name = "PID", required = true, value_parser = clap::value_parser!(i32).range(1..))]
    pub pids: Vec<i32>,
    #[command(flatten)]
    pub remote: Remote,
}
