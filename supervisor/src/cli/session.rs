//! The options of `launch`, `start`, `stop`, `shutdown` and `sessions`.

use clap::Args;

use super::ignored::{IgnoredOptions, OfStart};
use super::{Job, Kill, Output, RecordArgs, Summary};
use crate::session::DEFAULT_NAME;

const MAX_NAME_BYTES: usize = 200;

#[derive(Args)]
pub struct SessionName {
    /// The session; several launches may share one
    #[arg(id = "session", long, alias = "session-new", value_name = "NAME", default_value = DEFAULT_NAME)]
    #[arg(value_parser = name)]
    pub name: String,
}

/// A session's name is also the name of a folder.
fn name(text: &str) -> Result<String, String> {
    let is_valid = (1..=MAX_NAME_BYTES).contains(&text.len()) && !text.contains('/') && ![".", ".."].contains(&text);
    is_valid
        .then(|| text.to_owned())
        .ok_or_else(|| format!("give a name of up to {MAX_NAME_BYTES} bytes, with no slash, other than . and .."))
}

#[derive(Args)]
pub struct Launch {
    #[command(flatten)]
    pub session: SessionName,
    #[command(flatten)]
    pub job: Job,
    #[command(flatten)]
    pub record: RecordArgs,
}

#[derive(Args)]
pub struct Start {
    #[command(flatten)]
    pub session: SessionName,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub ignored: IgnoredOptions<OfStart>,
}

#[derive(Args)]
pub struct Stop {
    #[command(flatten)]
    pub session: SessionName,
    #[command(flatten)]
    pub summary: Summary,
}

#[derive(Args)]
pub struct Shutdown {
    #[command(flatten)]
    pub session: SessionName,
    /// What to send each launched tree
    #[arg(long, value_name = "SIGNAL", default_value = "none", ignore_case = true)]
    pub kill: Kill,
}

#[derive(Args)]
pub struct Sessions {
    /// What to do
    #[arg(value_name = "ACTION", value_parser = ["list"], default_value = "list")]
    action: String,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}
