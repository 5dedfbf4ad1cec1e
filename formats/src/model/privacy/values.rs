//! Finds the value that goes with a secret's name, and how far it reaches.

use std::ops::Range;

use super::lazy::{Pattern, WordSet};
use super::names::{self, Kind};
use super::quoting::{self, byte_at, byte_before, is_gap, quote_at};

/// How far back a name's surroundings are looked at. It keeps the search linear.
const LOOK_BEHIND: usize = 256;
/// A value longer than this is never taken for a path or a mode, so it is not read twice.
const MAX_HARMLESS_BYTES: usize = 512;

/// What joins a name to its value, after the name's own closing quote.
static ASSIGNMENT: Pattern = Pattern::new(r"^\]?(?:[ \t]*(?:=>|[:?]=|==?|:)[ \t]*|%3[Dd])");
/// What joins a name to its value in `name=DB_PASSWORD,value=X`, `{"name": "TOKEN", "value": "X"}` and `--name TOKEN
/// --value X`.
static VALUE_FIELD: Pattern =
    Pattern::new(r#"^(?:[ \x00]+--value[= \x00]|,\s*[\\"']*(?:Parameter)?[Vv]alue[\\"']*[=:] *)"#);
/// The start of the next field in a query, a connection string or a list of settings.
static NEXT_FIELD: Pattern = Pattern::new(r"^(?:; ?[A-Za-z]+ |[&;,] ?| )[A-Za-z_][\w.-]*(?:\[\w*\])?(?:=[^=]|: )");

/// After one of these words, a bare name is followed by its value: `aws configure set NAME X`.
static SETTERS: WordSet = WordSet::new("set SET setenv --global --local --system --add -x -gx -Ux ENV");
/// Options whose argument is a script.
static SCRIPT_OPTIONS: WordSet = WordSet::new(
    "-c -lc -ic -ec -xc -uc -euc -exc -xec -euxc -lic -ilc -cl -ce -cx -S --command --cmd --wrap --run --exec",
);
/// Programs whose arguments are scripts, except those that follow one of [`VARIABLE_OPTIONS`].
static SCRIPT_RUNNERS: WordSet = WordSet::new("ssh pdsh clush watch tmux screen parallel eval hyperfine su");
static VARIABLE_OPTIONS: WordSet = WordSet::new("-e --env env export");

/// `harmless_options` are the starts of names to pass over, in order.
pub fn find(line: &[u8], harmless_options: &[usize]) -> Vec<Range<usize>> {
    let mut secrets: Vec<Range<usize>> = Vec::new();
    for name in quoting::names(line) {
        let is_inside_secret = secrets.last().is_some_and(|last| name.start < last.end);
        if is_inside_secret || byte_at(line, name.end) == b'/' {
            continue;
        }
        let Some(kind) = names::kind(&line[name.clone()]) else { continue };
        let is_out_of_place = kind == Kind::QueryParameter && !b"?&".contains(&byte_before(line, name.start));
        if is_out_of_place || harmless_options.binary_search(&name.start).is_ok() {
            continue;
        }
        let Some(value) = value_of(line, name.clone(), kind) else { continue };
        // In `{"key": "TOKEN", "value": "X"}` the key is itself a name.
        let is_short = value.len() <= MAX_HARMLESS_BYTES;
        if is_short
            && line[name.clone()].eq_ignore_ascii_case(b"key")
            && VALUE_FIELD.end_from(line, value.end).is_some()
        {
            continue;
        }
        let value = quoting::unquoted(line, value);
        if !is_short || !names::is_harmless(&line[name], kind, &line[value.clone()]) {
            secrets.push(value);
        }
    }
    secrets
}

fn value_of(line: &[u8], name: Range<usize>, kind: Kind) -> Option<Range<usize>> {
    let (before, is_option) = (byte_before(line, name.start), line[name.start] == b'-');
    let after = name.end + quote_at(line, name.end).map_or(0, <[u8]>::len);
    if before == b'<' && byte_at(line, after) == b'>' {
        let len = line[after..].iter().take_while(|byte| !b"<\0".contains(byte)).count();
        return Some(after + 1..after + len);
    }
    if let Some(start) = VALUE_FIELD.end_from(line, after) {
        let is_argument = byte_before(line, start) == 0;
        return Some(start..if is_argument { quoting::argument_end(line, start) } else { word_end(line, start) });
    }
    if let Some(start) = ASSIGNMENT.end_from(line, after) {
        return assigned_value(line, name, kind, start);
    }
    let word = match is_option {
        true if names::is_switch(&line[name.clone()]) => return None,
        true => quoting::next_word(line, after)?,
        // As in `putenv("TOKEN", "X")`.
        false if byte_at(line, after) == b',' && after > name.end => {
            let opening = name.start.checked_sub(after - name.end)?;
            quoting::next_word(line, after).filter(|_| byte_before(line, opening) == b'(')?
        }
        false => {
            let previous = words_before(line, name.start).find(|word| !word.ends_with(b":"))?;
            let is_dotted_setting = previous == b"config" && line[name].contains(&b'.');
            let is_set = is_dotted_setting || SETTERS.contains(previous) || previous.ends_with(b":set");
            quoting::next_word(line, after).filter(|_| is_set)?
        }
    };
    let is_next_option = matches!(&line[quoting::unquoted(line, word.clone())], [b'-', b'-', ..] | [b'-', _] | [b'-']);
    (!is_next_option).then_some(word)
}

/// For `NAME=`, `NAME:` and their like, which end at `start`.
fn assigned_value(line: &[u8], name: Range<usize>, kind: Kind, mut start: usize) -> Option<Range<usize>> {
    let separator = &line[name.end..start];
    // A volume, a host and port, a URL's user or a C++ scope, but not an option such as `/password:X`.
    let is_in_path = byte_before(line, name.start) == b'/' && !is_gap(byte_before(line, name.start - 1));
    let is_address = is_in_path || b"/:".contains(&byte_at(line, start));
    if (separator == b":" && is_address) || separator.starts_with(b"= ") && is_variable(&line[name.clone()]) {
        return None;
    }
    // Base64 and passwords may begin with what looks like more of the separator.
    if matches!(separator, b"==" | b"=>") && quote_at(line, start).is_none() {
        start -= 1;
    }
    let is_header = kind == Kind::Header && separator.starts_with(b":");
    if quote_at(line, start).is_some() {
        return Some(start..word_end(line, start));
    }
    if byte_at(line, start) == b'{' && kind == Kind::Ambiguous && quote_at(line, start + 1).is_some() {
        // The object's own fields say which of them are secret.
        return None;
    }
    let enclosure = Enclosure::of(line, name.start).filter(|_| quote_at(line, name.end).is_none());
    let end = match enclosure {
        _ if is_header => enclosure.unwrap_or(Enclosure::Unknown).value_end(line, start, false),
        Some(enclosure) => {
            let is_alone = !b"?&;,".contains(&byte_before(line, name.start));
            let has_no_siblings = kind == Kind::Header || (is_alone && is_variable(&line[name]));
            enclosure.value_end(line, start, !has_no_siblings)
        }
        None if b"([{".contains(&byte_at(line, start)) => word_end(line, quoting::bracket_end(line, start)),
        None => word_end(line, start),
    };
    Some(start..end)
}

/// `--password` and `DB_PASSWORD`, as against a field such as `password`.
fn is_variable(name: &[u8]) -> bool {
    name.starts_with(b"-") || !name.iter().any(u8::is_ascii_lowercase)
}

/// The text may be a script or a string of settings, so punctuation ends a value only where it looks like syntax.
fn word_end(line: &[u8], start: usize) -> usize {
    quoting::word_end(line, start, |line, at| {
        let next = byte_at(line, at + 1);
        let is_syntax = || is_gap(next) || b";&|>),]}/\\\"'".contains(&next) || NEXT_FIELD.end_from(line, at).is_some();
        line[at] == b';' || (b"&|<>),]}".contains(&line[at]) && is_syntax())
    })
}

/// The words before position `at`, the nearest first, without quotes.
fn words_before(line: &[u8], at: usize) -> impl Iterator<Item = &[u8]> {
    let nearby = &line[at.saturating_sub(LOOK_BEHIND)..at];
    nearby.rsplit(|&byte| is_gap(byte) || b"\"'\\=".contains(&byte)).filter(|word| !word.is_empty())
}

/// What holds a `NAME=VALUE` as data, so that a space or a `;` may be part of the value.
#[derive(Clone, Copy)]
enum Enclosure<'a> {
    Argument,
    Quote(&'a [u8]),
    Unknown,
}

impl<'a> Enclosure<'a> {
    /// Returns `None` if the name is a word of a script or a title.
    fn of(line: &'a [u8], name_start: usize) -> Option<Self> {
        // The names in a connection string have spaces: `User Id=sa;Password=X`.
        let allows_spaces = byte_before(line, name_start) == b';';
        let is_boundary = |byte: u8| b"\0\"'".contains(&byte) || (is_gap(byte) && !allows_spaces);
        let boundary = (name_start.saturating_sub(LOOK_BEHIND)..name_start).rfind(|&at| is_boundary(line[at]))?;
        let enclosure = match line[boundary] {
            0 => Self::Argument,
            b'"' | b'\'' => {
                let quote = quoting::quote_before(line, boundary + 1);
                let before = byte_before(line, boundary + 1 - quote.len());
                (is_gap(before) || b"=([,:".contains(&before)).then_some(Self::Quote(quote))?
            }
            _ => return None,
        };
        let is_remote_command =
            boundary + 1 == name_start && line[name_start] != b'-' && follows_runner(line, boundary);
        let is_script = is_remote_command || [boundary, name_start].iter().any(|&at| follows_script_option(line, at));
        (!is_script).then_some(enclosure)
    }

    fn value_end(self, line: &[u8], start: usize, stops_at_fields: bool) -> usize {
        // ODBC puts a value in braces if it has a `;`.
        let (mut at, mut is_in_braces) = (start, byte_at(line, start) == b'{');
        loop {
            let quote = quote_at(line, at);
            is_in_braces &= byte_at(line, at) != b'}';
            let is_end = match (self, &line[at..]) {
                (_, [] | [0, ..] | [b' ', b'-', b'-' | b'A'..=b'Z' | b'a'..=b'z', ..]) => true,
                (Self::Unknown, [b'\n', ..] | [b' ', b'h', b't', b't', b'p', ..] | [b' ', b'&' | b'|', ..]) => true,
                (Self::Unknown, _) => quote.is_some_and(|quote| quoting::is_closing_quote(line, at + quote.len())),
                (Self::Quote(opening), _) if quote == Some(opening) => true,
                _ if is_in_braces => false,
                (_, [b'\n', ..]) => stops_at_fields,
                (_, [b'&' | b';' | b',' | b' ', ..]) => stops_at_fields && NEXT_FIELD.end_from(line, at).is_some(),
                _ => false,
            };
            if is_end {
                return at;
            }
            at += quote.map_or(1, <[u8]>::len);
        }
    }
}

fn follows_script_option(line: &[u8], at: usize) -> bool {
    words_before(line, at).find(|word| *word != b"--").is_some_and(|previous| SCRIPT_OPTIONS.contains(previous))
}

/// Whether the string after `boundary`, a NUL or a quote, is an operand of one of the [`SCRIPT_RUNNERS`].
fn follows_runner(line: &[u8], boundary: usize) -> bool {
    let nearby = &line[boundary.saturating_sub(LOOK_BEHIND)..boundary];
    let starts_command = |byte: &u8| b"\"';&|\n".contains(byte) || (*byte == 0 && line[boundary] != 0);
    let command = nearby.rsplit(starts_command).next().unwrap_or_default();
    let mut words = command.rsplit(|&byte| is_gap(byte) || b"/\\".contains(&byte)).filter(|word| !word.is_empty());
    words.clone().next().is_some_and(|previous| !VARIABLE_OPTIONS.contains(previous))
        && words.any(|word| SCRIPT_RUNNERS.contains(word))
}
