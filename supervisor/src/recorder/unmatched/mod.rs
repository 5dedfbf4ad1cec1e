//! What the user asked for by name and the tree never had, with the nearest names that it did have.

mod hooks;
mod patterns;
mod python;
mod ranges;

pub use self::hooks::HookSearch;
pub use self::python::PythonSearch;
pub use self::ranges::RangeNames;

pub struct Unmatched {
    pub hooks: HookSearch,
    pub python: PythonSearch,
    pub ranges: RangeNames,
}

impl Unmatched {
    pub fn new(hook_patterns: Vec<String>, python_patterns: Vec<String>) -> Self {
        Self {
            hooks: HookSearch::new(hook_patterns),
            python: PythonSearch::new(python_patterns),
            ranges: RangeNames::default(),
        }
    }
}
