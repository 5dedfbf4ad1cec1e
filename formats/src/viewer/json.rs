//! JSON that is safe inside a `<script>` element, in lists of bounded size.

use serde::Serialize;

use crate::model::text;

/// The page cuts any text from the target to this length, except for commands.
const MAX_CHARS: usize = 400;

/// Text from the target, shortened and with its control characters escaped.
pub(super) fn display_text(words: &str) -> String {
    text::printable(&text::shorten(words, MAX_CHARS)).into_owned()
}

/// JSON with every `<` escaped, so that nothing in it can end the script element or open a comment.
pub(super) fn to_script_json(value: &impl Serialize) -> String {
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
        let (comma, element) = (if self.len == 0 { "" } else { "," }, to_script_json(element));
        if self.json.len() + comma.len() + element.len() >= self.max_bytes {
            return None;
        }
        self.json.extend([comma, &element]);
        self.len += 1;
        Some(self.len - 1)
    }

    pub fn bytes(&self) -> usize {
        self.json.len()
    }

    pub fn finish(self) -> String {
        self.json + "]"
    }
}

/// A [`List`] of records that have the same fields. Those are named once, and each record is an array of their values,
/// which may stop short.
pub(super) struct Records {
    fields: &'static [&'static str],
    rows: List,
}

impl Records {
    pub fn new(fields: &'static [&'static str], max_bytes: usize) -> Self {
        let header_bytes = Self { fields, rows: List::new(0) }.finish().len();
        Self { fields, rows: List::new(max_bytes.saturating_sub(header_bytes)) }
    }

    /// Returns the record's index, if there was room.
    pub fn push(&mut self, values: &impl Serialize) -> Option<u32> {
        self.rows.push(values)
    }

    pub fn bytes(&self) -> usize {
        self.rows.bytes()
    }

    pub fn finish(self) -> String {
        format!(r#"{{"fields":{},"rows":{}}}"#, to_script_json(&self.fields), self.rows.finish())
    }
}
