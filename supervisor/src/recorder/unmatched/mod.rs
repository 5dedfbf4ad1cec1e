//! What the user asked for by name and the tree never had, with the nearest names that it did have.

mod hooks;
mod ranges;

pub use self::hooks::HookSearch;
pub use self::ranges::RangeNames;

pub struct Unmatched {
    pub hooks: HookSearch,
    pub ranges: RangeNames,
}

impl Unmatched {
    pub fn new(hook_patterns: Vec<String>) -> Self {
        Self { hooks: HookSearch::new(hook_patterns), ranges: RangeNames::default() }
    }
}
