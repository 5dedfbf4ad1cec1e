//! What a process says about itself, rather than puts on its timeline.

use forkline_wire::python::Status;
use forkline_wire::{self as wire, Decoded, Text};

use crate::model::{Addressee, Category, Program, PythonArming, Time, privacy, text};

const SHORT_NAME_CHARS: usize = 256;

/// A record that describes its process, and is no event.
#[derive(Debug, PartialEq)]
pub enum Metadata {
    /// A thread was named through NVTX.
    ThreadName {
        /// The thread's id in the process's own PID namespace.
        tid: u32,
        /// The name that it was given.
        name: String,
    },
    /// An NVTX category was named.
    Category(Category),
    /// A process that no tracer saw start says what it runs.
    Program {
        /// Its command line and executable.
        program: Program,
        /// Its working directory.
        cwd: String,
    },
    /// A bit for each `--hook` pattern that has matched.
    HookMatched(u64),
    /// The path of a library in which the `--hook` patterns were tried.
    LibrarySearched(Vec<u8>),
    /// A bit for each `--python-functions` pattern that has matched.
    PythonMatched(u64),
    /// The name of a Python function against which those patterns were tried.
    PythonFunctionSeen(String),
    /// How far the hooks got with the process's interpreter.
    PythonArming(PythonArming),
    /// A range began that is not the capture's trigger.
    NameSeen {
        /// The range's name.
        name: String,
        /// Its domain, which is empty for the default one.
        domain: String,
    },
    /// The path of a library whose NVTX was given the hooks late.
    Rearmed(String),
    /// The process was about to send SIGKILL.
    Kill(Kill),
}

/// A call that sends SIGKILL, and may have failed.
#[derive(Debug, PartialEq)]
pub struct Kill {
    /// When it was about to be made.
    pub time: Time,
    /// Whom it was for.
    pub addressee: Addressee,
    /// The id of that process or group, for a sender in forkline's PID namespace.
    pub outer_id: u32,
    /// The same, for a sender in the addressee's own namespace.
    pub inner_id: u32,
}

impl Metadata {
    /// Returns `None` if the record is of another kind, or lacks a part.
    pub(super) fn of(record: &Decoded, time: Time) -> Option<Self> {
        let (name, domain) = (record.label.text(), record.label.domain());
        Some(match record.kind {
            wire::Kind::ThreadName => Self::ThreadName { tid: record.arg, name: short_name(name) },
            wire::Kind::CategoryName => {
                Self::Category(Category { domain: text::from_wire(domain), id: record.arg, name: short_name(name) })
            }
            wire::Kind::ProcessInfo => parse_program(record.fields),
            wire::Kind::HookMatched => Self::HookMatched(record.id?),
            wire::Kind::Library => {
                Self::LibrarySearched(name.bytes.iter().copied().take_while(|&byte| byte != 0).collect())
            }
            wire::Kind::PythonMatched => Self::PythonMatched(record.id?),
            wire::Kind::PythonFunctionSeen => Self::PythonFunctionSeen(short_name(name)),
            wire::Kind::PythonStatus => Self::PythonArming(match Status::from_number(record.arg.into())? {
                Status::Armed => PythonArming::Armed,
                Status::Pending => PythonArming::Pending,
                Status::UnsupportedVersion => PythonArming::UnsupportedVersion(short_name(name)),
                Status::StartedEarlier => PythonArming::StartedEarlier,
                Status::NoToolId => PythonArming::NoToolId,
                Status::Failed => PythonArming::Failed,
            }),
            wire::Kind::NameSeen => Self::NameSeen { name: short_name(name), domain: short_name(domain) },
            wire::Kind::Rearmed => Self::Rearmed(short_name(name)),
            wire::Kind::Kill => {
                let (addressee, ids) = (Addressee::from_number(record.arg.into())?, record.id?);
                Self::Kill(Kill { time, addressee, outer_id: (ids >> 32) as u32, inner_id: ids as u32 })
            }
            _ => return None,
        })
    }
}

/// These names are shortened because every segment restates them.
fn short_name(name: Text) -> String {
    text::shorten(&text::from_wire(name), SHORT_NAME_CHARS).into_owned()
}

fn parse_program(fields: &[u8]) -> Metadata {
    let field = |wanted: &[u8]| {
        let found = wire::fields::tokens(fields).find(|(name, _)| *name == wanted);
        if let Some((_, wire::fields::Token::Text(value))) = found { value.bytes } else { &[] }
    };
    // A long command line is cut, and half a secret may not be recognised. So the last, partial word is dropped.
    let cmdline = field(b"cmdline");
    let whole_words_len = cmdline.iter().rposition(|&byte| byte == 0 || byte == b' ').map_or(0, |gap| gap + 1);
    let argv = privacy::mask_arguments(&cmdline[..whole_words_len]);
    let program =
        Program { argv: argv.into_iter().collect(), executable: text::from_bytes(field(b"exe")), ..Program::default() };
    Metadata::Program { program, cwd: text::from_bytes(field(b"cwd")) }
}
