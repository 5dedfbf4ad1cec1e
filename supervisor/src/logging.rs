//! The log that `FORKLINE_LOG` turns on. It tells of failures that forkline survives.

use std::fmt::Display;
use std::io::Write;

use forkline_formats::model::text;
use log::LevelFilter;

use crate::failure::say;

const VARIABLE: &str = "FORKLINE_LOG";

pub fn init() {
    let Some(value) = std::env::var_os(VARIABLE).filter(|value| !value.is_empty()) else { return };
    let Ok(level) = value.to_string_lossy().parse::<LevelFilter>() else {
        say(format_args!("{VARIABLE} is {value:?}, which is no log level; set it to debug, or unset it"));
        return;
    };
    env_logger::Builder::new()
        // The prefix covers all of our crates, and leaves out the chatter of the ELF parser.
        .filter_module("forkline", level)
        .format(|out, record| {
            let (level, message) = (record.level().as_str().to_lowercase(), record.args().to_string());
            writeln!(out, "forkline: {level}: {}", text::printable(&message))
        })
        .init();
}

/// For a failure that forkline can go on from.
pub trait OrLog<T> {
    /// `attempt` completes the sentence "cannot ...".
    fn or_log(self, attempt: impl Display) -> Option<T>;
}

impl<T, E: Display> OrLog<T> for Result<T, E> {
    fn or_log(self, attempt: impl Display) -> Option<T> {
        self.inspect_err(|error| log::debug!("cannot {attempt}: {error:#}")).ok()
    }
}
