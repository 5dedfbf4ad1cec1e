//! Why Python samples are missing.

use super::code::Code;
use super::finding::Findings;
use crate::model::PythonGap;

pub(super) fn check_python(found: &mut Findings, gap: &PythonGap) {
    const SUPPORTED: &str = "Sampling needs 64-bit CPython 2.7 or 3.3 to 3.15, built with the GIL.";
    let message = match gap {
        PythonGap::Unsupported(what) => {
            let message = format!("it ran {what}, whose stacks cannot be sampled. {SUPPORTED}");
            return found.add(Code::PythonUnsupported, true, message);
        }
        PythonGap::Denied => "the kernel refused to let forkline read its memory, so Python samples are missing. \
                              It changed its user, is not dumpable, or Yama forbids it. Run forkline as root."
            .to_owned(),
        PythonGap::NoInterpreter(why) => format!(
            "it has Python's code but no interpreter was found, so it has no Python samples. py-spy said: {why}. \
             That is as it should be if it never started Python. {SUPPORTED}"
        ),
        PythonGap::Unreadable(why) => format!(
            "its Python stacks could not be read for a time, so samples are missing. py-spy said: {why}. \
             Look for a stack of over 4,096 frames, or for as many threads."
        ),
        PythonGap::ReaderFailed(how) => format!(
            "the reader of Python stacks {how}, so this program was not sampled again. \
             Its other events are unaffected. Try `py-spy dump --nonblocking` on it."
        ),
    };
    found.add(Code::PythonUnreadable, true, message);
}
