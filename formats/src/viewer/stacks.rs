//! The frames and stacks of the page's samples, without Python's import machinery.

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::json::{Records, display_text};
use crate::analysis::code;
use crate::model::{Frame, Language, StackId, StackTable};

const FRAME_BYTES: usize = 1_000_000;
const STACK_BYTES: usize = 1_400_000;
pub(super) const BYTES: usize = FRAME_BYTES + STACK_BYTES;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
enum FrameKind {
    Python,
    PythonLibrary,
    /// A library's module, while it is being imported.
    Import,
    Native,
    NativeLibrary,
}

/// A function's name, where it is, its kind, and the line that it was at or 0.
type PageFrame = (String, String, FrameKind, u32);

/// Stack 0 is empty, and each other is a record's position plus one.
pub(super) struct PageStacks {
    frames: Records,
    frame_numbers: FxHashMap<PageFrame, u32>,
    stacks: Records,
    stack_numbers: FxHashMap<(u32, u32), u32>,
    pub is_full: bool,
}

impl PageStacks {
    pub fn new() -> Self {
        let frames = Records::new(&["name", "place", "kind", "line"], FRAME_BYTES);
        let (frame_numbers, stack_numbers) = Default::default();
        Self {
            frames,
            frame_numbers,
            stacks: Records::new(&["caller", "frame"], STACK_BYTES),
            stack_numbers,
            is_full: false,
        }
    }

    /// The stack's number, or that of as many of its outer frames as there is room for.
    pub fn add(&mut self, table: &StackTable, stack: StackId) -> u32 {
        let mut number = 0;
        for frame in page_frames(code::since_fork(&code::frames(table, stack))) {
            match self.callee(number, frame) {
                Some(callee) => number = callee,
                None => {
                    self.is_full = true;
                    break;
                }
            }
        }
        number
    }

    fn callee(&mut self, caller: u32, frame: PageFrame) -> Option<u32> {
        let frame = match self.frame_numbers.get(&frame) {
            Some(&known) => known,
            None => {
                let number = self.frames.push(&frame)?;
                *self.frame_numbers.entry(frame).or_insert(number)
            }
        };
        if let Some(&known) = self.stack_numbers.get(&(caller, frame)) {
            return Some(known);
        }
        let number = self.stacks.push(&(caller, frame))? + 1;
        Some(*self.stack_numbers.entry((caller, frame)).or_insert(number))
    }

    /// The frames and the stacks.
    pub fn finish(self) -> (String, String) {
        (self.frames.finish(), self.stacks.finish())
    }
}

/// Only the innermost Python frame has its line, which keeps the stacks few.
fn page_frames(frames: &[&Frame]) -> Vec<PageFrame> {
    let innermost_python = frames.iter().rposition(|frame| frame.language == Language::Python);
    let (mut kept, mut is_importing) = (Vec::new(), false);
    for (index, frame) in frames.iter().enumerate() {
        let is_python = frame.language == Language::Python;
        if code::is_import_machinery(frame) || (is_importing && !is_python) {
            is_importing = true;
            continue;
        }
        let mut name = display_text(&frame.function);
        let line = if Some(index) == innermost_python { frame.line } else { 0 };
        let kind = match (is_python, code::is_users(frame)) {
            (true, true) => FrameKind::Python,
            (true, false) if is_importing && frame.function == "<module>" => {
                name = format!("import {}", display_text(&module_name(&frame.file)));
                FrameKind::Import
            }
            (true, false) => FrameKind::PythonLibrary,
            (false, _) if code::is_programs_own(frame) => FrameKind::Native,
            (false, _) => FrameKind::NativeLibrary,
        };
        let place = if is_python { format!("{}:{}", frame.file, frame.first_line) } else { frame.module.clone() };
        kept.push((name, display_text(&place), kind, line));
        is_importing = false;
    }
    if is_importing {
        kept.push(("finding and loading a module".to_owned(), String::new(), FrameKind::Import, 0));
    }
    kept
}

fn module_name(file: &str) -> String {
    file.trim_end_matches(".py").trim_end_matches("/__init__").replace('/', ".")
}
