//! Applies the rules for a program wherever its name stands, so they hold after `sudo`, `python -m` or `&&` too.

mod table;

use std::ops::Range;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use self::table::{Place, RULES, Rule};
use crate::model::privacy::lazy::{Pattern, WordSet};
use crate::model::privacy::quoting::{self, byte_before, quote_at};

/// How many commands with one rule may enclose each other. It keeps the search linear where a name is repeated.
const MAX_NESTING: usize = 4;

/// The indexes of each program's rules.
static RULES_OF: LazyLock<FxHashMap<&[u8], Vec<usize>>> = LazyLock::new(|| {
    let mut rules_of = FxHashMap::<_, Vec<_>>::default();
    for (index, rule) in RULES.iter().enumerate() {
        for program in rule.programs.words() {
            rules_of.entry(program).or_default().push(index);
        }
    }
    rules_of
});

/// After one of these words, a program's name is that of a container, a file or a package.
static NOT_RUNNERS: WordSet = WordSet::new("--name --network --link -name find install grep pgrep which");
/// Options of the programs in the table whose value is no operand.
static VALUED_OPTIONS: WordSet = WordSet::new("--host --registry --api -address -salt -C -P -f -d");

#[derive(Default)]
pub struct Found {
    pub secrets: Vec<Range<usize>>,
    /// Where the options start that look like secrets and are none, in order.
    pub harmless_options: Vec<usize>,
}

pub fn find(line: &[u8]) -> Found {
    let mut found = Found::default();
    // For each rule, the ends of the commands that it has been applied to and that are still open.
    let mut enclosing = FxHashMap::<usize, Vec<usize>>::default();
    for name in quoting::names(line) {
        let Some(indexes) = RULES_OF.get(program(&line[name.clone()])) else { continue };
        if !may_be_run(line, name.start) {
            continue;
        }
        let after = name.end + quote_at(line, name.end).map_or(0, <[u8]>::len);
        for &index in indexes {
            let ends = enclosing.entry(index).or_default();
            ends.retain(|&end| end > name.start);
            if ends.len() < MAX_NESTING {
                let mut words = Words { line, at: after };
                found.apply(&RULES[index], &mut words);
                ends.push(words.at);
            }
        }
    }
    found.harmless_options.sort_unstable();
    found
}

fn program(name: &[u8]) -> &[u8] {
    let name = name.strip_prefix(b"-m").unwrap_or(name);
    [".py", ".sh", ".exe", ".__main__"].iter().find_map(|ending| name.strip_suffix(ending.as_bytes())).unwrap_or(name)
}

fn may_be_run(line: &[u8], name_start: usize) -> bool {
    const LOOK_BEHIND: usize = 128;
    let nearby = &line[name_start.saturating_sub(LOOK_BEHIND)..name_start];
    // The first piece is the folder in the program's path, and is empty if it has none.
    let mut pieces = nearby.rsplit(|&byte| byte == 0 || b" =".contains(&byte));
    let is_new_command = pieces.next().is_some_and(|folder| folder.iter().any(|byte| b";&|(\n".contains(byte)));
    let previous = pieces.next().and_then(|word| word.rsplit(|byte| b"/;&|(\n\"'".contains(byte)).next());
    is_new_command || !previous.is_some_and(|previous| NOT_RUNNERS.contains(previous))
}

/// The rest of a command.
struct Words<'a> {
    line: &'a [u8],
    at: usize,
}

impl Iterator for Words<'_> {
    /// A word's range in the line, without its quotes.
    type Item = Range<usize>;

    fn next(&mut self) -> Option<Range<usize>> {
        let word = quoting::next_word(self.line, self.at)?;
        self.at = word.end;
        let is_argument = byte_before(self.line, word.start) == 0;
        Some(if is_argument { word } else { quoting::unquoted(self.line, word) })
    }
}

impl Words<'_> {
    /// If `word` is the option, returns its value, which is the rest of the word or else the next one.
    fn value(&mut self, word: &Range<usize>, option: &Pattern) -> Option<Range<usize>> {
        let text = &self.line[word.clone()];
        let len = option.end_from(text, 0)?;
        match &text[len..] {
            [] if !self.opens_string(word, word.end) => self.next(),
            [b'=', ..] if text.starts_with(b"--") => Some(self.rest_of(word, len + 1)),
            _ if text.starts_with(b"--") => None,
            _ => Some(self.rest_of(word, len)),
        }
    }

    fn rest_of(&mut self, word: &Range<usize>, skipped: usize) -> Range<usize> {
        let start = word.start + skipped;
        if !self.opens_string(word, start) {
            return start..word.end;
        }
        self.at = self.at.max(quoting::word_end(self.line, start, quoting::is_shell_operator));
        quoting::unquoted(self.line, start..self.at)
    }

    /// Whether the latest word is one of a script, and has a quoted part at `at`. In `-p';x'` the word seemed to end
    /// there.
    fn opens_string(&self, word: &Range<usize>, at: usize) -> bool {
        byte_before(self.line, word.start) != 0 && self.at == word.end && quote_at(self.line, at).is_some()
    }
}

impl Found {
    fn apply(&mut self, rule: &Rule, words: &mut Words) {
        let line = words.line;
        let is_subcommand = |word: &[u8]| {
            let before_dot = &word[..memchr::memchr(b'.', word).unwrap_or(word.len())];
            rule.subcommands.contains(word) || rule.subcommands.contains(before_dot)
        };
        if !rule.subcommands.is_empty() && !words.any(|word| is_subcommand(&line[word])) {
            return;
        }
        let (mut operands, mut previous) = (0, &line[..0]);
        while let Some(word) = words.next() {
            let is_option = line[word.clone()].starts_with(b"-");
            let is_operand = !is_option && !VALUED_OPTIONS.contains(previous);
            previous = &line[word.clone()];
            operands += usize::from(is_operand);
            match &rule.place {
                Place::Value(option) if is_option => self.secrets.extend(words.value(&word, option)),
                Place::Value(_) => {}
                Place::Glued(option) => {
                    self.secrets.extend(option.end_from(previous, 0).map(|len| words.rest_of(&word, len)));
                }
                Place::Leading(option) => {
                    let value = words.value(&word, option);
                    let is_done = is_operand || value.is_some();
                    self.secrets.extend(value);
                    if is_done {
                        return;
                    }
                }
                Place::After(separator, option) => {
                    self.secrets
                        .extend(words.value(&word, option).and_then(|value| password_in(line, value, *separator)));
                }
                Place::Operands(skipped) if is_operand && operands > *skipped && !is_setting(previous) => {
                    self.secrets.push(word);
                }
                Place::Operands(_) => {}
                Place::Harmless(option) => {
                    self.harmless_options.extend(option.end_from(previous, 0).map(|_| word.start));
                }
            }
        }
    }
}

/// With no password after the separator, the user's name is an API key: `curl -u KEY:`.
fn password_in(line: &[u8], value: Range<usize>, separator: u8) -> Option<Range<usize>> {
    let at = value.start + memchr::memchr(separator, &line[value.clone()])?;
    // Oracle's `user/password@database`.
    let database = memchr::memrchr(b'@', &line[at..value.end]).filter(|_| separator == b'/');
    let password = at + 1..database.map_or(value.end, |len| at + len);
    Some(if password.is_empty() { value.start..at } else { password })
}

/// A URL or a `name=value`, which the other tables look into.
fn is_setting(operand: &[u8]) -> bool {
    static SETTING: Pattern = Pattern::new(r"^(?:https?://|(?:username|password|token|role|path|method)=)");
    SETTING.end_from(operand, 0).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_option_compiles_and_is_anchored() {
        for rule in &RULES {
            let (Place::Value(option)
            | Place::Glued(option)
            | Place::Leading(option)
            | Place::After(_, option)
            | Place::Harmless(option)) = &rule.place
            else {
                continue;
            };
            assert!(option.regex().as_str().starts_with('^'));
        }
    }
}
