//! Splits a command's arguments into options, each with its value, and says what each is for.

use super::command::{Command, Form, file_name};
use crate::model::program::Program;

/// The options by which compilers and their like are told where to write.
const OUTPUT_FLAGS: [&str; 3] = ["-o", "--output", "--out"];
/// Their values repeat the input's or the output's name.
const BY_PRODUCT_FLAGS: [&str; 9] =
    ["-MF", "-MT", "-MQ", "-MD", "-MMD", "-dumpbase", "-dumpbase-ext", "-dumpdir", "--out-dir"];
/// These name a file that many commands share.
const SHARED_FILE_FLAGS: [&str; 4] = ["-include", "-plugin", "-dynamic-linker", "-f"];
const OBJECT_EXTENSIONS: [&str; 7] = ["o", "obj", "lo", "a", "so", "rlib", "rmeta"];
/// This many hexadecimal digits in a row are a hash.
const HASH_DIGITS: usize = 16;

/// A word, or a flag and the word after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Argument<'a> {
    /// Empty if the word stands alone.
    pub flag: &'a str,
    pub value: &'a str,
}

/// In order of how well an argument names its command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    Input,
    Output,
    Other,
    ByProduct,
    /// It is different in every run, as a temporary file's name is.
    Random,
}

/// The arguments of a command. The words of inline code take the place of all others.
pub(super) fn of<'a>(program: &'a Program, command: &Command) -> impl Iterator<Item = Argument<'a>> + use<'a> {
    let (code, first) = match command.form {
        Form::Inline(_, index) => (program.argv.get(index).unwrap_or_default(), index + 1),
        _ => ("", command.first_argument),
    };
    // CMake writes these before a step's command.
    let skipped = match Vec::from_iter(code.split_whitespace().take(3))[..] {
        ["cd", _, "&&"] => 3,
        [":", "&&", ..] => 2,
        _ => 0,
    };
    let mut words = code.split_whitespace().skip(skipped).chain(program.argv.iter().skip(first)).peekable();
    let is_flag =
        |word: &str| word.starts_with('-') && word.bytes().all(|c| c.is_ascii_alphabetic() || b"-_".contains(&c));
    std::iter::from_fn(move || {
        let word = words.next()?;
        Some(match words.next_if(|next| !next.starts_with('-') && is_flag(word)) {
            Some(value) => Argument { flag: word, value },
            None => Argument { flag: "", value: word },
        })
    })
}

impl Argument<'_> {
    /// Whether it is an input or an output. Most words of a long command are flags, which this rules out at once.
    pub fn is_subject(&self) -> bool {
        !self.value.starts_with('-') && self.role() <= Role::Output
    }

    pub fn role(&self) -> Role {
        let Self { flag, value } = *self;
        let name = file_name(value).unwrap_or_default();
        let extension = name.rsplit_once('.').map(|(_, it)| it).filter(|it| {
            (1..=7).contains(&it.len()) && it.starts_with(char::is_alphabetic) && it.chars().all(char::is_alphanumeric)
        });
        let is_source = extension.is_some_and(|extension| !OBJECT_EXTENSIONS.contains(&extension));
        match flag {
            _ if is_temporary(value) => Role::Random,
            _ if OUTPUT_FLAGS.contains(&flag) => Role::Output,
            _ if name.split(|c: char| !c.is_ascii_hexdigit()).any(|run| run.len() >= HASH_DIGITS) => Role::Random,
            _ if BY_PRODUCT_FLAGS.contains(&flag) => Role::ByProduct,
            _ if SHARED_FILE_FLAGS.contains(&flag) || value.starts_with('-') || value.contains('=') => Role::Other,
            _ if is_source || flag.ends_with("-name") => Role::Input,
            _ => Role::Other,
        }
    }

    /// A program in inline code, or a subcommand such as `git`'s `commit`.
    pub fn is_verb(&self, command: &Command) -> bool {
        let is_word = self.value.starts_with(char::is_alphabetic)
            && self.value.chars().all(|c| c.is_alphabetic() || "-_".contains(c));
        self.flag.is_empty() && (is_word || matches!(command.form, Form::Inline(..)))
    }
}

/// As GCC, Python's `tempfile`, `mktemp` and `rustc` name their files.
fn is_temporary(path: &str) -> bool {
    let mut components = path.rsplit('/');
    let (name, folder) = (components.next().unwrap_or_default(), components.next().unwrap_or_default());
    let stem = name.split('.').next().unwrap_or_default();
    let is_gcc = stem.starts_with("cc") && stem.len() == "ccXXXXXX".len();
    let is_mktemp = name.starts_with("tmp") && name.len() >= "tmpXXXXXX".len();
    let is_rustc = folder.starts_with("rustc") && folder.len() == "rustcXXXXXX".len();
    ((is_gcc || is_mktemp) && folder.to_lowercase().contains("tmp")) || is_rustc
}
