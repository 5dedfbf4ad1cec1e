//! Demangles C++ symbols.

use std::fmt::{self, Write};

use forkline_wire::MAX_TEXT_BYTES;

pub(super) fn demangle(symbol: &str) -> Option<String> {
    /// A string of limited length, because a short symbol can stand for an enormous name.
    struct Bounded(String);

    impl Write for Bounded {
        fn write_str(&mut self, part: &str) -> fmt::Result {
            if self.0.len() + part.len() > MAX_TEXT_BYTES { Err(fmt::Error) } else { self.0.write_str(part) }
        }
    }

    // The prefix is required because a plain C name may also parse as a mangled type: `f` is `float`.
    let parsed = cpp_demangle::Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"))?;
    let mut name = Bounded(String::new());
    parsed.structured_demangle(&mut name, &Default::default()).ok()?;
    Some(name.0)
}
