//! What a process says about itself, rather than puts on its timeline.

use forkline_wire::{self as wire, Decoded, Text};

use crate::process::{Category, Program};
use crate::{privacy, text};

const SHORT_NAME_CHARS: usize = 256;

#[derive(Debug, PartialEq)]
pub enum Statement {
    /// The thread's id is that of the process's own PID namespace.
    ThreadName {
        tid: u32,
        name: String,
    },
    Category(Category),
    Introduction {
        program: Program,
        cwd: String,
    },
    /// A bit for each `--hook` pattern that has matched.
    HookMatched(u64),
    /// The path of a library in which they were tried.
    Library(Vec<u8>),
    /// A range that is not the trigger. The default domain has no name.
    NameSeen {
        name: String,
        domain: String,
    },
    /// The path of a library whose NVTX was given the hooks late.
    Rearmed(String),
}

impl Statement {
    /// Returns `None` if the record is no statement, or lacks a part.
    pub(super) fn of(record: &Decoded) -> Option<Self> {
        let (name, domain) = (record.label.text(), record.label.domain());
        Some(match record.kind {
            wire::Kind::ThreadName => Self::ThreadName { tid: record.arg, name: short(name) },
            wire::Kind::CategoryName => {
                Self::Category(Category { domain: text::from_wire(domain), id: record.arg, name: short(name) })
            }
            wire::Kind::Introduction => introduction(record.fields),
            wire::Kind::HookMatched => Self::HookMatched(record.id?),
            wire::Kind::Library => Self::Library(name.bytes.iter().copied().take_while(|&byte| byte != 0).collect()),
            wire::Kind::NameSeen => Self::NameSeen { name: short(name), domain: short(domain) },
            wire::Kind::Rearmed => Self::Rearmed(short(name)),
            _ => return None,
        })
    }
}

/// For the names that every segment restates.
fn short(name: Text) -> String {
    text::shorten(&text::from_wire(name), SHORT_NAME_CHARS).into_owned()
}

fn introduction(fields: &[u8]) -> Statement {
    let field = |wanted: &[u8]| {
        let found = wire::fields::tokens(fields).find(|(name, _)| *name == wanted);
        if let Some((_, wire::fields::Token::Text(value))) = found { value.bytes } else { &[] }
    };
    // A long command line is cut, and part of a secret may lack the shape that gives it away.
    let cmdline = field(b"cmdline");
    let whole_words = cmdline.iter().rposition(|&byte| byte == 0 || byte == b' ').map_or(0, |gap| gap + 1);
    let argv = privacy::mask_arguments(&cmdline[..whole_words]);
    let program = Program { argv, executable: text::from_bytes(field(b"exe")), ..Program::default() };
    Statement::Introduction { program, cwd: text::from_bytes(field(b"cwd")) }
}
