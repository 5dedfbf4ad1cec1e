//! Programs that could not be started: why, and what to do.

use super::code::Code;
use super::finding::{Findings, as_one_sentence};
use crate::model::{ExecCause, FailedExec, Process, text};

const PATH_CHARS: usize = 200;

pub(super) fn check_failed_execs(found: &mut Findings, process: &Process) {
    for failure in &process.failed_execs {
        let headline = as_one_sentence(&describe_with_count(failure));
        found.add(Code::ExecFailed, !failure.may_be_probe(), format!("{headline}. {}.", fix(failure)));
        if failure.omitted > 0 {
            let others = text::counted(failure.omitted, "other exec");
            found.add(Code::ExecFailed, false, format!("{others} failed, of which only the number was kept."));
        }
    }
}

/// `./gen.sh could not be started: its #! line ends in CRLF`
pub(crate) fn describe(failure: &FailedExec) -> String {
    let path = if failure.path.is_empty() { "a program".into() } else { text::shorten(&failure.path, PATH_CHARS) };
    let file = failure.file.as_deref().map(|file| format!(" ({})", text::shorten(file, PATH_CHARS)));
    format!("{path}{} could not be started: {}", file.unwrap_or_default(), failure.reason())
}

/// The same, with how often if that was more than once.
pub(crate) fn describe_with_count(failure: &FailedExec) -> String {
    match failure.count() {
        1 => describe(failure),
        count => format!("{} ({})", describe(failure), text::counted(count, "time")),
    }
}

/// One sentence, without its full stop.
pub(crate) fn fix(failure: &FailedExec) -> &'static str {
    let has_space = |name: &str| name.contains([' ', '\t']);
    match failure.cause {
        ExecCause::NotFound | ExecCause::NotOnPath if has_space(&failure.path) => {
            "If that is a whole command line, pass its words apart or run it through a shell"
        }
        ExecCause::NotFound => "If it is needed, correct the path or the working directory, or install it",
        ExecCause::NotOnPath => "If it is needed, install it or add its directory to PATH",
        ExecCause::BrokenLink => "Restore the link's target, or make the link again",
        ExecCause::CarriageReturn => "Convert the script or the list that names it to LF line endings, with `dos2unix`",
        ExecCause::Crlf => "Convert it to LF line endings, with `dos2unix`, and check git's core.autocrlf",
        ExecCause::MissingInterpreter if failure.detail.as_deref().is_some_and(has_space) => {
            "Write `#!/usr/bin/env -S`, or env takes the rest of the #! line for one name"
        }
        ExecCause::MissingInterpreter => "Install the interpreter, or correct the #! line",
        ExecCause::BadInterpreter => "Run the interpreter by itself to see why, or correct the #! line",
        ExecCause::MissingLoader => "Install the C library that it was built for, or build it for this system",
        ExecCause::NotExecutable => "Run `chmod +x` on it",
        ExecCause::Directory | ExecCause::NotAFile => "Name the program's own file",
        ExecCause::NoexecMount => "Move it to another file system, or mount that one with exec",
        ExecCause::WrongArchitecture | ExecCause::BadFormat => "Build or download it for this machine",
        ExecCause::NoShebang => "Make its first bytes a line such as `#!/bin/sh`",
        ExecCause::Busy => "Close it before running it, also in any child that was forked while it was open",
        ExecCause::ArgumentsTooLong => "Pass the arguments in a file or through `xargs`, or shrink the environment",
        ExecCause::Unknown => {
            "The file does not show why, so check its directories' permissions and any redirection or working \
             directory that the call asked for"
        }
    }
}
