//! One finding, and the list that the checks add to.

use serde::Serialize;

use super::code::Code;

/// One reason why something is missing from a process's timeline.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// The kind of finding.
    pub code: Code,
    /// What is missing, the evidence, and what to do.
    pub message: String,
    /// Whether to tell the user unasked. A shell with no annotations is not worth that.
    #[serde(skip)]
    pub needs_attention: bool,
}

impl Finding {
    /// The first sentence, without its full stop.
    pub fn headline(&self) -> &str {
        self.message.split(". ").next().unwrap_or_default().trim_end_matches('.')
    }

    /// The sentences after the first, which many processes have in common.
    pub fn advice(&self) -> &str {
        self.message.split_once(". ").map_or("", |(_, rest)| rest)
    }
}

/// Makes the space after each full stop a no-break one, so that a name from the target cannot end a headline early.
pub(super) fn as_one_sentence(words: &str) -> String {
    words.replace(". ", ".\u{a0}")
}

#[derive(Default)]
pub(super) struct Findings(pub Vec<Finding>);

impl Findings {
    pub fn add(&mut self, code: Code, needs_attention: bool, message: impl Into<String>) {
        self.0.push(Finding { code, message: message.into(), needs_attention });
    }

    pub fn has(&self, code: Code) -> bool {
        self.0.iter().any(|finding| finding.code == code)
    }
}
