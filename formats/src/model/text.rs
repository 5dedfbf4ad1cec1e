//! Bytes from a target as text, and text and numbers as people read them.

use std::borrow::Cow;
use std::fmt::Write;

/// Bytes that are not UTF-8 become `\xNN`, so that different names stay different.
pub fn from_bytes(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

/// A name from a record, up to its first NUL.
pub(crate) fn from_wire(text: forkline_wire::Text) -> String {
    if !text.wide {
        return from_bytes(text.bytes.split(|&byte| byte == 0).next().unwrap_or_default());
    }
    let units = text.bytes.as_chunks().0.iter().map(|unit| u32::from_le_bytes(*unit)).take_while(|&unit| unit != 0);
    units.map(|unit| char::from_u32(unit).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
}

/// Whether a terminal would act on `c` rather than show it.
fn is_terminal_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes the characters in compact JSON that a terminal would act on. The JSON's value stays the same.
pub fn printable_json(json: &str) -> Cow<'_, str> {
    let escape = |c: char| if is_terminal_control(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    if json.contains(is_terminal_control) { json.chars().map(escape).collect::<String>().into() } else { json.into() }
}

/// Escapes whatever a terminal would act on rather than show: controls, line breaks and changes of direction.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_terminal_control) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        let _ = match c {
            '\n' | '\r' | '\t' => write!(shown, "{}", c.escape_default()),
            _ if !is_terminal_control(c) => shown.write_char(c),
            _ if c.is_ascii() => write!(shown, "\\x{:02x}", u32::from(c)),
            _ => write!(shown, "{}", c.escape_unicode()),
        };
    }
    shown.into()
}

/// At most `max_bytes` bytes, cut between characters and with no ellipsis.
pub fn truncate(text: &str, max_bytes: usize) -> &str {
    let mut len = text.len().min(max_bytes);
    while !text.is_char_boundary(len) {
        len -= 1;
    }
    &text[..len]
}

/// At most `max_chars` characters, the last an ellipsis if any are left out.
pub fn shorten(text: &str, max_chars: usize) -> Cow<'_, str> {
    match text.char_indices().nth(max_chars.saturating_sub(1)) {
        Some((at, last)) if at + last.len_utf8() < text.len() => format!("{}…", &text[..at]).into(),
        _ => text.into(),
    }
}

/// [`shorten`] for a label. One that has left out some arguments ends with what tells it apart, so that end stays.
pub(crate) fn shorten_label(label: &str, max_chars: usize) -> Cow<'_, str> {
    let (start, end) = match label.rfind(" … ").or(label.rfind(" (in ")).or(label.rfind(" → ")) {
        Some(at) if label.chars().count() > max_chars => label.split_at(at),
        _ => return shorten(label, max_chars),
    };
    let name_chars = start.chars().take_while(|&c| c != ' ').count() + 1;
    let end = end.trim_start_matches(" …");
    let room = max_chars.saturating_sub(end.chars().count()).max(name_chars.min(max_chars / 2));
    let start = String::from_iter(start.chars().take(room.saturating_sub(1)));
    shorten(&format!("{}…{end}", start.trim_end_matches('…')), max_chars).into_owned().into()
}

/// Joins words as one would type them in a shell.
pub fn command_line<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./=:,+@%".contains(c);
    let quote = |word: &'a str| -> Cow<'a, str> {
        if !word.is_empty() && word.chars().all(is_plain) {
            word.into()
        } else {
            format!("'{}'", word.replace('\'', r"'\''")).into()
        }
    };
    words.into_iter().map(quote).collect::<Vec<_>>().join(" ")
}

/// What labels have in common: all of it, or the first words or a worker's name without its number, and an ellipsis.
pub(crate) fn common_start(mut labels: impl Iterator<Item = String>) -> Option<String> {
    let first = labels.next()?;
    let (mut shared, mut are_equal) = (first.len(), true);
    for label in labels.filter(|label| *label != first) {
        let mismatch = first.char_indices().zip(label.chars()).find(|((_, a), b)| a != b);
        shared = shared.min(mismatch.map_or(first.len().min(label.len()), |((at, _), _)| at));
        are_equal = false;
    }
    if are_equal {
        return Some(first);
    }
    let (start, rest) = first.split_at(shared);
    if !first.contains(' ') && rest.bytes().all(|c| c.is_ascii_digit()) && first.ends_with(|c: char| c.is_ascii_digit())
    {
        return Some(format!("{}…", start.trim_end_matches(|c: char| c.is_ascii_digit()))).filter(|it| it != "…");
    }
    let words = if rest.is_empty() || rest.starts_with(' ') { start } else { start.rsplit_once(' ')?.0 };
    // A flag says nothing without its value, nor a rank's bracket without its number.
    let mut words = Vec::from_iter(words.split(' '));
    while words.pop_if(|word| word.starts_with(['-', '…', '[', '(', '→'])).is_some() {}
    (!words.is_empty()).then(|| words.join(" ") + " …")
}

/// `1,234,567`
pub fn grouped(number: u64) -> String {
    let digits = number.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// `1 process`, `1,200 processes`
pub fn counted(number: u64, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", grouped(number))
}

/// `a, b and 3 more`
pub fn listed(items: &[impl AsRef<str>], max: usize) -> String {
    let first = Vec::from_iter(items.iter().take(max).map(AsRef::as_ref)).join(", ");
    if items.len() > max { format!("{first} and {} more", grouped((items.len() - max) as u64)) } else { first }
}

/// A time, with enough digits to place something that lasts for `length`.
pub(crate) fn instant(ns: u64, length: u64) -> String {
    let decimals = 9_u32.saturating_sub(length.max(1).ilog10()).clamp(2, 6) as usize;
    if ns < 1_000_000_000 { duration(ns) } else { format!("{:.decimals$} s", ns as f64 / 1e9) }
}

/// A duration to three significant digits, in the unit that suits.
pub fn duration(ns: u64) -> String {
    scaled(ns, &["ns", "µs", "ms", "s"])
}

/// A size to three significant digits, in the decimal unit that suits.
pub fn bytes(count: u64) -> String {
    scaled(count, &["B", "kB", "MB", "GB", "TB"])
}

/// Each of `units` is 1,000 times the one before. The thresholds are where rounding would add a digit.
fn scaled(number: u64, units: &[&str]) -> String {
    let (mut value, mut unit) = (number as f64, 0);
    while value >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / 1000.0, unit + 1);
    }
    let decimals = if unit == 0 { 0 } else { usize::from(value < 99.95) + usize::from(value < 9.995) };
    format!("{value:.decimals$} {}", units[unit])
}

/// `SIGKILL` for 9, by Linux's numbering whatever machine reads the recording.
pub fn signal_name(signal: i32) -> String {
    const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP \
                         TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
    let name = usize::try_from(signal).ok().and_then(|number| NAMES.split(' ').nth(number.checked_sub(1)?));
    name.map_or_else(|| format!("signal {signal}"), |name| format!("SIG{name}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hostile_bytes_stay_visible_text() {
        assert_eq!(from_bytes(b"caf\xc3\xa9 \xff\xc3"), r"café \xff\xc3");
        assert_eq!(printable("a\x1b[2J\n\u{9b}\u{202e}é"), r"a\x1b[2J\n\u{9b}\u{202e}é");
    }

    #[test]
    fn numbers_round_into_the_next_unit() {
        let shown = [0, 999, 1000, 9_996, 999_600, 12_340_000, 4_000_000_000_000].map(duration);
        assert_eq!(shown, ["0 ns", "999 ns", "1.00 µs", "10.0 µs", "1.00 ms", "12.3 ms", "4000 s"]);
        assert_eq!([counted(1, "process"), counted(1200, "process")], ["1 process", "1,200 processes"]);
    }

    #[test]
    fn shortening_counts_characters() {
        assert_eq!([shorten("ééé", 3), shorten("éééé", 3)], ["ééé", "éé…"]);
    }

    #[test]
    fn a_label_keeps_the_end_that_tells_it_apart() {
        let cut =
            ["cc -O2 … -c parser.c", "make all-am (in src)", "app.py --first --second"].map(|it| shorten_label(it, 17));
        assert_eq!(cut, ["cc -… -c parser.c", "make al… (in src)", "app.py --first -…"]);
    }

    #[test]
    fn labels_have_whole_words_in_common() {
        let common = |labels: [&str; 2]| common_start(labels.into_iter().map(str::to_owned));
        assert_eq!(common(["gcc … -c a.c", "gcc … -c ab.c"]).unwrap(), "gcc …");
        assert_eq!(common(["git add é", "git add è"]).unwrap(), "git add …");
        assert_eq!(common(["Worker-1", "Worker-12"]).unwrap(), "Worker-…");
        assert_eq!([common(["[rank 1] a", "[rank 2] a"]), common(["sed", "sort"])], [None, None]);
    }

    #[test]
    fn commands_can_be_pasted() {
        assert_eq!(command_line(["sh", "-c", "echo 'a b'", ""]), r"sh -c 'echo '\''a b'\''' ''");
        assert_eq!([signal_name(9), signal_name(31), signal_name(34)], ["SIGKILL", "SIGSYS", "signal 34"]);
    }
}
