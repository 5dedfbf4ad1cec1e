//! forkline's own words and exit codes.

use std::io::{self, Write};
use std::process::ExitCode;

use forkline_formats::model::{privacy, text};

/// As `env` does.
pub const OWN_FAILURE: u8 = 125;
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Writes one line to stderr, in one piece and safe for a terminal. A closed stderr is no reason to stop.
pub fn say(message: impl std::fmt::Display) {
    let _ = io::stderr().write_all(format!("forkline: {}\n", text::printable(&message.to_string())).as_bytes());
}

/// The command could not be started.
#[derive(Debug)]
pub struct CannotRun {
    pub program: std::path::PathBuf,
    pub error: io::Error,
}

impl std::fmt::Display for CannotRun {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let path = &self.program;
        // A whole command may have been given as one word, and stderr ends up in logs.
        let name = privacy::mask_arguments(path.as_os_str().as_encoded_bytes()).concat();
        let is_path = path.as_os_str().as_encoded_bytes().contains(&b'/');
        write!(f, "cannot run {name}: ")?;
        match self.error.kind() {
            io::ErrorKind::NotFound if is_path && path.exists() => {
                write!(f, "its interpreter is missing; check its #! line")
            }
            io::ErrorKind::NotFound if path.is_file() => {
                write!(f, "command not found; for the file here, write ./{name}")
            }
            io::ErrorKind::NotFound if name.contains(' ') => {
                write!(f, "command not found; leave out the quotes around it, or run it with `sh -c`")
            }
            io::ErrorKind::NotFound if is_path => write!(f, "no such file"),
            io::ErrorKind::NotFound => write!(f, "command not found; check its spelling and PATH"),
            io::ErrorKind::PermissionDenied if path.is_dir() => write!(f, "it is a directory"),
            io::ErrorKind::PermissionDenied => {
                write!(f, "permission denied; `chmod +x` it, or put its interpreter first")
            }
            _ => write!(f, "{}", self.error),
        }
    }
}

impl std::error::Error for CannotRun {}

pub fn report(error: &anyhow::Error) -> ExitCode {
    let kind = |cause: &(dyn std::error::Error + 'static)| cause.downcast_ref::<io::Error>().map(io::Error::kind);
    // The reader of our output has had enough, as `head` does.
    if error.chain().any(|cause| kind(cause) == Some(io::ErrorKind::BrokenPipe)) {
        return ExitCode::SUCCESS;
    }
    say(format_args!("{error:#}"));
    ExitCode::from(match error.downcast_ref::<CannotRun>() {
        Some(CannotRun { error, .. }) if error.kind() == io::ErrorKind::NotFound => NOT_FOUND,
        Some(_) => NOT_EXECUTABLE,
        None => OWN_FAILURE,
    })
}
