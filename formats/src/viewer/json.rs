//! JSON that is safe inside a `<script>` element, in lists of bounded size.

use serde::Serialize;

use crate::text;

/// The page cuts any text from the target to this length.
const MAX_CHARS: usize = 400;

pub(super) fn shown(words: &str) -> String {
    text::printable(&text::shorten(words, MAX_CHARS)).into_owned()
}

/// Without a `<`, nothing can end the element or open a comment in it.
pub(super) fn inert(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("the page's values have string keys").replace('<', r"\u003c")
}

/// A JSON array that refuses to outgrow its share of the page.
pub(super) struct List {
    json: String,
    len: u32,
    max_bytes: usize,
}

impl List {
    pub fn new(max_bytes: usize) -> Self {
        Self { json: "[".to_owned(), len: 0, max_bytes }
    }

    /// Returns the element's index, if there was room.
    pub fn push(&mut self, element: &impl Serialize) -> Option<u32> {
        let (comma, element) = (if self.len == 0 { "" } else { "," }, inert(element));
        (self.json.len() + comma.len() + element.len() < self.max_bytes).then(|| {
            self.json.extend([comma, &element]);
            self.len += 1;
            self.len - 1
        })
    }

    pub fn bytes(&self) -> usize {
        self.json.len()
    }

    pub fn finish(self) -> String {
        self.json + "]"
    }
}
