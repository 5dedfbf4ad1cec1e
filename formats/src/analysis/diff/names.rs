//! Takes out of names the parts that differ from one run or build to the next.

use std::sync::LazyLock;

use regex::Regex;

/// The names that `mktemp`, Python's `tempfile` and GCC make up.
static TEMPORARY: LazyLock<Regex> = LazyLock::new(|| regex(r"(?-u)(tmp|temp)[._-]?\w{6,}|^(cc)[[:alnum:]]{6}\b"));
/// The copies of a function that GCC and LLVM make.
static CLONE: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?-u)(\.(constprop|isra|part|lto_priv|llvm|__uniq|localalias)(\.\d+)?)+$"));

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// `step #` for `step 17`, and `request #` for `request 3fa9c2`.
pub(super) fn mask_numbers(name: &str) -> String {
    let is_hash =
        |word: &str| word.len() >= 4 && word.trim_start_matches("0x").bytes().all(|it| it.is_ascii_hexdigit());
    mask_words(name, is_hash)
}

/// The same for a file's name, of which any long word with a digit or an inner capital may have been made up.
pub(super) fn mask_file(name: &str) -> String {
    let is_random = |word: &str| word.len() >= 6 && !word.starts_with("python");
    let name = TEMPORARY.replace_all(name, "$1$2#");
    let has_capital = |word: &str| word.len() >= 6 && word.bytes().skip(1).any(|it| it.is_ascii_uppercase());
    let words = name.split_inclusive(|c: char| !c.is_ascii_alphanumeric()).map(|part| {
        let word = part.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
        if has_capital(word) { format!("#{}", &part[word.len()..]) } else { mask_words(part, is_random) }
    });
    words.collect()
}

/// Replaces each run of digits, or the whole of a word that has any and `is_random`.
fn mask_words(name: &str, is_random: impl Fn(&str) -> bool) -> String {
    let mut masked = String::with_capacity(name.len());
    for part in name.split_inclusive(|c: char| !c.is_ascii_alphanumeric()) {
        let word = part.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
        if word.bytes().any(|byte| byte.is_ascii_digit()) && is_random(word) {
            masked.push('#');
            masked.push_str(&part[word.len()..]);
            continue;
        }
        for c in part.chars() {
            match c.is_ascii_digit() {
                true if masked.ends_with('#') => {}
                true => masked.push('#'),
                false => masked.push(c),
            }
        }
    }
    masked
}

pub(super) fn is_temporary(file: &str) -> bool {
    TEMPORARY.is_match(file)
}

/// `parse` for `parse.constprop.0`.
pub(super) fn without_clone_suffix(function: &str) -> &str {
    CLONE.find(function).map_or(function, |suffix| &function[..suffix.start()])
}
