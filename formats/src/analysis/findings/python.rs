//! Why Python samples are missing.

use super::code::Code;
use super::finding::Findings;
use crate::model::PythonGap;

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
