//! Reads a stack as its user would: what its frames are called, which are their own, and which [`Topic`] it is about.

use crate::model::{CodeOrigin, Frame, Language, StackId, StackTable, text};

/// The native libraries that nobody who reads a profile has written.
const RUNTIME_MODULES: [&str; 9] =
    ["libc.", "libc-", "libm.", "libpthread", "libstdc++", "libgcc", "ld-", "libpython", "["];
/// The same for the runtimes that are linked into a program.
const RUNTIME_PREFIXES: [&str; 8] = ["_", "[", "std::", "core::", "alloc::", "<std::", "<core::", "runtime."];

/// Work that is spread over many functions, none of them the user's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Topic {
    Imports,
    Pickling,
    GarbageCollection,
    /// The interpreter's own start and exit.
    Interpreter,
}

/// The frames of a stack, outermost first.
pub(crate) fn frames(stacks: &StackTable, stack: StackId) -> Vec<&Frame> {
    let mut frames = Vec::from_iter(stacks.walk(stack).map(|frame| &**stacks.frame(frame)));
    frames.reverse();
    frames
}

/// `parse (app.py:3)` or `memcpy (libc.so.6)`, with each part shortened to `max_chars`.
pub(super) fn describe(frame: &Frame, max_chars: usize) -> String {
    let [function, file, module] = [&frame.function, &frame.file, &frame.module].map(|it| text::shorten(it, max_chars));
    match (frame.line, &*file, &*module) {
        (_, "", _) if frame.is_unnamed() || module.is_empty() => function.into_owned(),
        (_, "", _) => format!("{function} ({module})"),
        (0, ..) => format!("{function} ({file})"),
        (line, ..) => format!("{function} ({file}:{line})"),
    }
}

/// Without the frames that started a `multiprocessing` worker, which are its parent's.
pub(crate) fn since_fork<'a, 'b>(frames: &'b [&'a Frame]) -> &'b [&'a Frame] {
    let is_worker =
        |frame: &&Frame| frame.file == "multiprocessing/process.py" && frame.function.ends_with("_bootstrap");
    &frames[frames.iter().rposition(is_worker).unwrap_or(0)..]
}

/// The user's frames, outermost first. Where Python has none, as in an installed program, a package's stand for them,
/// and then the standard library's.
pub(crate) fn own_frames<'a>(frames: &[&'a Frame]) -> Vec<&'a Frame> {
    let frames = since_fork(frames);
    // Code from a string is the user's `-c`, or else only starts a library's worker.
    let rank = |frame: &Frame| if frame.file == "<string>" { (CodeOrigin::Package, 1) } else { (frame.origin, 0) };
    let best = frames.iter().filter(|frame| frame.language == Language::Python).map(|frame| rank(frame)).min();
    let is_own = |frame: &&Frame| match best {
        Some(best) => frame.language == Language::Python && rank(frame) == best,
        None => is_own_native(frame),
    };
    let mut own = Vec::from_iter(frames.iter().copied().filter(is_own));
    own.dedup_by(|frame, caller| is_comprehension(frame) && frame.file == caller.file);
    own
}

/// Python runs one as a function of its own, but its author thinks of it as a line of its caller.
pub(super) fn is_comprehension(frame: &Frame) -> bool {
    ["<genexpr>", "<listcomp>", "<setcomp>", "<dictcomp>"].iter().any(|name| frame.function.ends_with(name))
}

/// Whether a native frame is of the program itself, and not of a library, a runtime or Python.
pub(crate) fn is_programs_own(frame: &Frame) -> bool {
    is_own_native(frame) && !frame.module.contains(".so") && !frame.module.starts_with("python")
}

pub(crate) fn is_own_native(frame: &Frame) -> bool {
    is_named(frame)
        && !RUNTIME_MODULES.iter().any(|prefix| frame.module.starts_with(prefix))
        && !RUNTIME_PREFIXES.iter().any(|prefix| frame.function.starts_with(prefix))
}

/// Frames that stand for no function have brackets.
pub(crate) fn is_named(frame: &Frame) -> bool {
    !frame.is_unnamed() && !frame.function.starts_with('[')
}

/// Whether the user wrote it. [`own_frames`] may also return a library's frames, where the user has none.
pub(crate) fn is_users(frame: &Frame) -> bool {
    frame.origin == CodeOrigin::Own
}

/// `frames` are outermost first, and `is_python` says whether their thread is the first of a Python process.
pub(super) fn topic(frames: &[&Frame], is_python: bool) -> Option<Topic> {
    let is_users_python = |frame: &&&Frame| frame.language == Language::Python && is_users(frame);
    let innermost_python = frames.iter().rfind(|frame| frame.language == Language::Python);
    // What the user's code does while it is being imported or pickled is theirs.
    let mut callees = frames.iter().rev().take_while(|frame| !is_users_python(frame));
    let found = callees.find_map(|frame| match frame {
        _ if frame.function == Frame::GARBAGE_COLLECTION => Some(Topic::GarbageCollection),
        _ if is_import_machinery(frame) => Some(Topic::Imports),
        _ => is_pickling(frame).then_some(Topic::Pickling),
    });
    let is_unpickling = innermost_python.is_some_and(|frame| is_unpickling_caller(frame));
    found
        .or(is_unpickling.then_some(Topic::Pickling))
        .or((is_python && innermost_python.is_none()).then_some(Topic::Interpreter))
}

/// CUPTI says nothing of a synchronisation that never returns, so only the stack shows that its thread spins.
pub(super) fn is_in_gpu_wait(stacks: &StackTable, stack: StackId) -> bool {
    let is_sync = |frame: &Frame| frame.function.starts_with("cu") && frame.function.contains("Synchronize");
    stacks
        .walk(stack)
        .map(|frame| stacks.frame(frame))
        .any(|frame| frame.language == Language::Native && is_sync(frame))
}

pub(crate) fn is_import_machinery(frame: &Frame) -> bool {
    frame.file.contains("importlib._bootstrap") || frame.file.contains("importlib/_bootstrap")
}

fn is_pickling(frame: &Frame) -> bool {
    match frame.language {
        Language::Python => {
            let in_library = |name: &str| name == "pickle.py" || name == "reduction.py" || name.contains("cloudpickle");
            !is_users(frame) && frame.file.split('/').any(|name| in_library(name) || name == "dill")
        }
        Language::Native => frame.module.starts_with("_pickle") || frame.function.starts_with("_pickle_"),
    }
}

/// These call the unpickler, which is native code, and do nothing else that takes time.
fn is_unpickling_caller(frame: &Frame) -> bool {
    let function = frame.function.rsplit('.').next();
    matches!(
        (frame.file.as_str(), function),
        ("multiprocessing/connection.py", Some("recv")) | ("multiprocessing/queues.py", Some("get"))
    )
}
