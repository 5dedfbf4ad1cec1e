//! The stack of a process that a signal has killed, as people read it.

use crate::model::{CrashStack, Frame, Language, text};

const BRIEF_NATIVE_FRAMES: usize = 4;
const BRIEF_FRAME_CHARS: usize = 80;
const FRAME_CHARS: usize = 240;
/// A longer stack loses its middle.
const INNERMOST_LINES: usize = 48;
const OUTERMOST_LINES: usize = 16;

/// At most two lines: the innermost Python line, and the innermost few native frames.
pub fn brief(stack: &CrashStack) -> Vec<String> {
    let innermost = |language| stack.frames.iter().rev().filter(move |frame| frame.language == language);
    let python = innermost(Language::Python).next().map(|frame| format!("Python: {}", describe(frame, FRAME_CHARS)));
    let mut native: Vec<_> = innermost(Language::Native).take(BRIEF_NATIVE_FRAMES + 1).collect();
    let rest = if native.len() > BRIEF_NATIVE_FRAMES { " ← …" } else { "" };
    native.truncate(BRIEF_NATIVE_FRAMES);
    let names = native.iter().enumerate().map(|(index, frame)| match index {
        0 => describe(frame, BRIEF_FRAME_CHARS),
        _ => text::shorten(&frame.function, BRIEF_FRAME_CHARS).into_owned(),
    });
    let native = (!native.is_empty()).then(|| format!("native: {}{rest}", Vec::from_iter(names).join(" ← ")));
    python.into_iter().chain(native).collect()
}

/// A line for each frame, innermost first. The repeats of a frame share a line.
pub(super) fn lines(stack: &CrashStack) -> Vec<String> {
    let runs: Vec<&[Frame]> = stack.frames.chunk_by(PartialEq::eq).rev().collect();
    let line = |run: &&[Frame]| match run.len() {
        1 => describe(&run[0], FRAME_CHARS),
        count => format!("{} × {}", text::grouped(count as u64), describe(&run[0], FRAME_CHARS)),
    };
    if runs.len() <= INNERMOST_LINES + OUTERMOST_LINES {
        return runs.iter().map(line).collect();
    }
    let (inner, rest) = runs.split_at(INNERMOST_LINES);
    let (middle, outer) = rest.split_at(rest.len() - OUTERMOST_LINES);
    let left_out = text::counted(middle.iter().map(|run| run.len() as u64).sum(), "more frame");
    inner.iter().map(line).chain([format!("… {left_out}")]).chain(outer.iter().map(line)).collect()
}

/// Each part of the frame is shortened to `max_chars`.
fn describe(frame: &Frame, max_chars: usize) -> String {
    let [function, file, module] = [&frame.function, &frame.file, &frame.module].map(|it| text::shorten(it, max_chars));
    match (frame.line, &*file, &*module) {
        (_, "", "") => function.into_owned(),
        (_, "", _) => format!("{function} ({module})"),
        (0, ..) => format!("{function} ({file})"),
        (line, ..) => format!("{function} ({file}:{line})"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn python(function: &str, line: u32) -> Frame {
        Frame { language: Language::Python, function: function.into(), file: "app.py".into(), line, ..Frame::default() }
    }

    fn native(functions: &[&str]) -> Vec<Frame> {
        functions.iter().map(|&function| Frame::native(function, "lib.so")).collect()
    }

    #[test]
    fn the_brief_form_has_the_innermost_frames_of_each_language() {
        let frames = [native(&["main"]), vec![python("run", 3), python("load", 9)], native(&["a", "b", "c", "d"])];
        let stack = CrashStack { tid: 1, frames: frames.concat() };
        assert_eq!(brief(&stack), ["Python: load (app.py:9)", "native: d (lib.so) ← c ← b ← a ← …"]);
        assert_eq!(brief(&CrashStack::default()), [""; 0]);
    }

    #[test]
    fn a_deep_stack_is_bounded_and_keeps_both_ends() {
        let direct = [native(&["main"]), native(&["again"; 5000])].concat();
        assert_eq!(lines(&CrashStack { tid: 1, frames: direct }), ["5,000 × again (lib.so)", "main (lib.so)"]);
        let mutual = [native(&["main"]), native(&["ping", "pong"].repeat(500))].concat();
        let lines = lines(&CrashStack { tid: 1, frames: mutual });
        assert_eq!(lines.len(), INNERMOST_LINES + 1 + OUTERMOST_LINES);
        assert_eq!([&lines[0], &lines[48], &lines[64]], ["pong (lib.so)", "… 937 more frames", "main (lib.so)"]);
    }
}
