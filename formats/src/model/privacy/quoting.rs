//! Where names, quoted strings and words end, judged from the bytes nearby.

use std::ops::Range;

/// How a shell writes a single quote inside single quotes, both bare and within double quotes.
const NESTED_SINGLE_QUOTES: [&[u8]; 4] = [br#"'"'"'"#, br"'\''", br#"'\"'\"'"#, br"'\\''"];
/// A quote has this many backslashes before it at the fourth level of nesting.
const MAX_BACKSLASHES: usize = 7;

/// Returns NUL past the end of the line, which so reads as the end of an argument.
pub fn byte_at(line: &[u8], at: usize) -> u8 {
    line.get(at).copied().unwrap_or(0)
}

/// Returns NUL at the start of the line, which so reads as the start of an argument.
pub fn byte_before(line: &[u8], at: usize) -> u8 {
    at.checked_sub(1).map_or(0, |before| byte_at(line, before))
}

pub fn is_gap(byte: u8) -> bool {
    byte == 0 || byte.is_ascii_whitespace()
}

pub fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.')
}

/// Each run of bytes that could name an option, a variable, a field or a program.
pub fn names(line: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut next = 0;
    line.split(|&byte| !is_name_byte(byte)).filter_map(move |name| {
        let start = next;
        next += name.len() + 1;
        (!name.is_empty()).then_some(start..start + name.len())
    })
}

pub fn argument_end(line: &[u8], from: usize) -> usize {
    memchr::memchr(0, &line[from..]).map_or(line.len(), |len| from + len)
}

/// Skips spaces, tabs and line continuations.
pub fn skip_blanks(line: &[u8], mut at: usize) -> usize {
    loop {
        match &line[at..] {
            [b' ' | b'\t', ..] => at += 1,
            [b'\\', b'\n', ..] => at += 2,
            _ => return at,
        }
    }
}

/// The quote that starts at `at`, with whatever escapes it. A string ends at a quote that is escaped as its first is.
pub fn quote_at(line: &[u8], at: usize) -> Option<&[u8]> {
    let rest = line.get(at..)?;
    let backslashes = rest.iter().take(MAX_BACKSLASHES).take_while(|&&byte| byte == b'\\').count();
    if !matches!(rest.get(backslashes), Some(b'"' | b'\'')) {
        return None;
    }
    NESTED_SINGLE_QUOTES.into_iter().find(|nested| rest.starts_with(nested)).or(Some(&rest[..=backslashes]))
}

/// The quote that ends at `end`, which is just after a quote character.
pub fn quote_before(line: &[u8], end: usize) -> &[u8] {
    let backslashes = line[..end - 1].iter().rev().take(MAX_BACKSLASHES).take_while(|&&byte| byte == b'\\').count();
    let nested = NESTED_SINGLE_QUOTES.into_iter().find(|nested| line[..end].ends_with(nested));
    nested.unwrap_or(&line[end - 1 - backslashes..end])
}

/// Whether a quote in the middle of a word, which ends at `end`, closes a string that began before the word.
pub fn is_closing_quote(line: &[u8], end: usize) -> bool {
    let next = byte_at(line, end);
    is_gap(next) || b";&|<>),]}\"'".contains(&next)
}

/// Just after the string that `quote` opens at `start`, or the end of the argument if it is never closed.
fn string_end(line: &[u8], start: usize, quote: &[u8]) -> usize {
    let mut at = start + quote.len();
    while byte_at(line, at) != 0 {
        match quote_at(line, at) {
            Some(found) if found == quote => return at + found.len(),
            Some(found) => at += found.len(),
            None => at += 1,
        }
    }
    at
}

/// Just after the bracket that matches the one at `start`, or the end of the argument.
pub fn bracket_end(line: &[u8], start: usize) -> usize {
    let (mut at, mut depth) = (start, 0);
    while byte_at(line, at) != 0 {
        if let Some(quote) = quote_at(line, at) {
            at = string_end(line, at, quote);
            continue;
        }
        depth += i32::from(b"([{".contains(&line[at])) - i32::from(b")]}".contains(&line[at]));
        at += 1;
        if depth == 0 {
            break;
        }
    }
    at
}

/// The end of the word at `start`: a gap or a position that `is_delimiter`, outside the word's own quotes.
pub fn word_end(line: &[u8], start: usize, is_delimiter: fn(&[u8], usize) -> bool) -> usize {
    let mut at = start;
    while !is_gap(byte_at(line, at)) && !is_delimiter(line, at) {
        if let Some(quote) = quote_at(line, at) {
            let inside = at + quote.len();
            let is_closing = if at == start { is_gap(byte_at(line, inside)) } else { is_closing_quote(line, inside) };
            if is_closing {
                break;
            }
            at = string_end(line, at, quote);
            if b",)]}".contains(&byte_at(line, at)) {
                break;
            }
            continue;
        }
        at = match &line[at..] {
            [b'$', b'(' | b'{', ..] => bracket_end(line, at + 1),
            // An escaped space, in a script inside double quotes.
            [b'\\', b'\\', b' ', ..] => at + 3,
            [b'\\', 1..=255, ..] => at + 2,
            _ => at + 1,
        };
    }
    at
}

pub fn is_shell_operator(line: &[u8], at: usize) -> bool {
    b";&|<>)".contains(&line[at])
}

/// Leaves out the quotes around a word, so that what is masked still reads as a string.
pub fn unquoted(line: &[u8], word: Range<usize>) -> Range<usize> {
    match quote_at(line, word.start) {
        Some(quote) if word.len() >= 2 * quote.len() && line[word.clone()].ends_with(quote) => {
            word.start + quote.len()..word.end - quote.len()
        }
        _ => word,
    }
}

/// The word of a command that comes after position `at`, with any quotes. It is the next argument, the next word of a
/// script, or the next string of a list such as `["ssh", "host"]`. Returns `None` at the end of the command.
pub fn next_word(line: &[u8], mut at: usize) -> Option<Range<usize>> {
    if *line.get(at)? == 0 {
        let argument = at + 1..argument_end(line, at + 1);
        let is_operator = matches!(&line[argument.clone()], b";" | b"&&" | b"||" | b"|");
        return (!is_operator).then_some(argument);
    }
    if line[at] == b',' {
        at = skip_blanks(line, at + 1);
        quote_at(line, at)?;
    } else if !b" \t\\<>".contains(&line[at]) {
        return None;
    }
    at = skip_redirections(line, at);
    if byte_at(line, at) == 0 {
        return next_word(line, at);
    }
    Some(at..word_end(line, at, is_shell_operator)).filter(|word| !word.is_empty() && line[at] != b'#')
}

/// Skips redirections such as `2>&1`, and the blanks around them.
fn skip_redirections(line: &[u8], mut at: usize) -> usize {
    loop {
        at = skip_blanks(line, at);
        let operator = at + usize::from(byte_at(line, at).is_ascii_digit());
        if !b"<>".contains(&byte_at(line, operator)) {
            return at;
        }
        let len = line[operator..].iter().take_while(|byte| b"<>&".contains(byte)).count();
        at = word_end(line, skip_blanks(line, operator + len), is_shell_operator);
    }
}
