use clap::Args;

use super::Input;

#[derive(Args)]
pub struct Tree {
    #[command(flatten)]
    pub input: Input,
}
