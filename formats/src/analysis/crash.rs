//! The stack of a process that a signal has killed, as people read it.

use super::code::describe;
use crate::model::{CrashStack, Frame, Language, text};

const BRIEF_FRAMES: [(&str, Language, usize); 2] = [("Python", Language::Python, 3), ("native", Language::Native, 4)];
const BRIEF_FRAME_CHARS: usize = 80;
const FRAME_CHARS: usize = 240;
/// A longer stack loses its middle.
const INNERMOST_LINES: usize = 48;
const OUTERMOST_LINES: usize = 16;

/// At most two lines: the innermost few frames of each language.
pub fn brief(stack: &CrashStack) -> Vec<String> {
    let line = |(heading, language, count): (&str, Language, usize)| {
        let mut frames = stack.frames.iter().rev().filter(|frame| frame.language == language);
        let name = |(index, frame): (usize, &Frame)| match language {
            Language::Native if index > 0 => text::shorten(&frame.function, BRIEF_FRAME_CHARS).into_owned(),
            _ => describe(frame, BRIEF_FRAME_CHARS),
        };
        let mut names = Vec::from_iter(frames.by_ref().take(count).enumerate().map(name));
        names.extend(frames.next().map(|_| "…".to_owned()));
        (!names.is_empty()).then(|| format!("{heading}: {}", names.join(" ← ")))
    };
    BRIEF_FRAMES.into_iter().filter_map(line).collect()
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
        assert_eq!(brief(&stack), ["Python: load (app.py:9) ← run (app.py:3)", "native: d (lib.so) ← c ← b ← a ← …"]);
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
