//! Why Python samples or calls are missing.

use super::calls::nearest;
use super::code::Code;
use super::finding::Findings;
use crate::model::{Image, Process, PythonArming, PythonGap, Session, UnmatchedHook};

pub(super) fn check_python_calls(found: &mut Findings, session: &Session, process: &Process) {
    for UnmatchedHook { pattern, near_misses } in &process.unmatched_python_functions {
        let message = format!(
            "--python-functions '{pattern}' matched no function that ran{}. A pattern covers the whole of \
             module.qualname, as 'mypkg.*' and '*.Dataset.load' do. Functions that are written in C need --hook.",
            nearest(near_misses)
        );
        found.add(Code::PythonFunctionUnmatched, true, message);
    }
    if let Some(why) = why_unarmed(session, process) {
        found.add(Code::PythonUnarmed, true, format!("its Python calls were not timed, because {why}"));
    }
}

fn why_unarmed(session: &Session, process: &Process) -> Option<String> {
    const SUPPORTED: &str = "--python-functions needs CPython 3.10 to 3.15.";
    const START_IT: &str = "Start it under forkline instead.";
    let Some(arming) = &process.python_arming else {
        // An interpreter that the hooks never found says nothing, but neither does one that came with a fork.
        let has_python = process.has_python_samples || matches!(process.python_gap, Some(PythonGap::Unsupported(_)));
        let is_own = |image: &Image| !image.inherited && image.program.invoked_name().starts_with("py");
        let has_own = has_python && process.images.iter().any(is_own);
        let why = "the hooks found no interpreter that exports CPython's C API";
        return (has_own && !session.python_functions.is_empty()).then(|| format!("{why}. {SUPPORTED}"));
    };
    Some(match arming {
        PythonArming::Armed => return None,
        PythonArming::Pending => format!("its main thread ran no Python code after the attach. {START_IT}"),
        PythonArming::UnsupportedVersion(version) => format!("it has Python {version}. {SUPPORTED}"),
        PythonArming::StartedEarlier => format!("it is a Python 3.10 that was running already. {START_IT}"),
        PythonArming::NoToolId => format!("other tools have sys.monitoring's ids 3, 4 and 5. {START_IT}"),
        PythonArming::Failed => format!("its interpreter lacks a part of CPython's C API. {SUPPORTED}"),
    })
}

pub(super) fn check_python(found: &mut Findings, gap: &PythonGap) {
    const SUPPORTED: &str = "Sampling needs 64-bit CPython 2.7 or 3.3 to 3.15.";
    let message = match gap {
        PythonGap::Unsupported(what) => {
            let message = format!("it ran {what}, whose stacks cannot be sampled. {SUPPORTED}");
            return found.add(Code::PythonUnsupported, true, message);
        }
        PythonGap::Denied => "the kernel refused to let forkline read its memory, so Python samples are missing. \
                              It changed its user, is not dumpable, or Yama forbids it. Run forkline as root."
            .to_owned(),
        PythonGap::NoInterpreter(why) => format!(
            "it has Python's code but no interpreter was found, so it has no Python samples: {why}. {SUPPORTED}"
        ),
        PythonGap::Unreadable(why) => {
            format!("its Python stacks could not be read for a time, so samples are missing: {why}.")
        }
        PythonGap::ReaderFailed(how) => format!(
            "the reader of Python stacks {how}, so this program was not sampled again. \
             Its other events are unaffected."
        ),
    };
    found.add(Code::PythonUnreadable, true, message);
}
