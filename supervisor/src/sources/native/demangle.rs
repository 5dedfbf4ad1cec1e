//! Turns a symbol into a function's name.

use std::fmt::{self, Write};

use cpp_demangle::DemangleOptions;

/// A short symbol can stand for an enormous name.
const MAX_NAME_BYTES: usize = 1024;

/// Leaves out versions, parameters, return types and hashes. A function's cold part gets the function's name.
pub fn function_name(symbol: &str) -> String {
    if let Some(target) = symbol.strip_suffix("@plt") {
        return plain_name(target) + "@plt";
    }
    plain_name(symbol)
}

/// Cuts a long name short.
pub fn bounded(text: &str) -> String {
    let mut name = Bounded::default();
    // An error only means that the name was cut.
    let _ = name.write_str(text);
    name.text
}

fn plain_name(symbol: &str) -> String {
    // Go's symbols have `@` in them too, but no version of a library has a slash.
    let versioned = symbol
        .split_once('@')
        .filter(|(name, version)| !name.is_empty() && !name.contains('/') && !version.contains('/'));
    let symbol = without_cold_suffix(versioned.map_or(symbol, |(name, _)| name));
    rust_name(symbol).or_else(|| cpp_name(symbol)).unwrap_or_else(|| bounded(symbol))
}

fn without_cold_suffix(symbol: &str) -> &str {
    let is_number = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    match symbol.rsplit_once(".cold") {
        Some((name, rest))
            if !name.is_empty() && (rest.is_empty() || rest.strip_prefix('.').is_some_and(is_number)) =>
        {
            name
        }
        _ => symbol,
    }
}

/// A C++ name may parse as Rust's older mangling too, and then reads the same.
fn rust_name(symbol: &str) -> Option<String> {
    let demangled = rustc_demangle::try_demangle(symbol).ok().filter(|_| symbol.starts_with('_'))?;
    Bounded::collect(|name| write!(name, "{demangled:#}"))
}

fn cpp_name(symbol: &str) -> Option<String> {
    // What follows a dot marks a compiler's copy of the function. Without the prefix, C's `f` would be `float`.
    let mangled = symbol.split('.').next().filter(|mangled| mangled.starts_with("_Z"))?;
    let parsed = cpp_demangle::Symbol::new(mangled).ok()?;
    Bounded::collect(|name| parsed.structured_demangle(name, &DemangleOptions::new().no_params().no_return_type()))
}

#[derive(Default)]
struct Bounded {
    text: String,
    is_cut: bool,
}

impl Bounded {
    fn collect(write: impl FnOnce(&mut Self) -> fmt::Result) -> Option<String> {
        let mut name = Self::default();
        (write(&mut name).is_ok() || name.is_cut).then_some(name.text)
    }
}

impl Write for Bounded {
    fn write_str(&mut self, part: &str) -> fmt::Result {
        if self.is_cut {
            return Err(fmt::Error);
        }
        let room = MAX_NAME_BYTES - self.text.len();
        if part.len() <= room {
            return self.text.write_str(part);
        }
        self.text.extend(part.char_indices().take_while(|&(at, _)| at < room).map(|(_, character)| character));
        self.text.push('…');
        self.is_cut = true;
        Err(fmt::Error)
    }
}
