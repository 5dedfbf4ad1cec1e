//! The reader process, `forkline python-reader`: it answers the supervisor's requests on its standard input.

mod interpreter;
mod memory;
mod recognise;
mod threads;

use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

use anyhow::{Context, Result};
use forkline_tracer::Pid;
use forkline_tracer::proc::Dir;
use nix::sys::prctl;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::Signal;
use rustc_hash::FxHashMap;

use self::interpreter::Interpreter;
use self::recognise::{Recogniser, Verdict};
use super::protocol::{ProgramKey, Reply, Request};
use crate::sys::clock::monotonic_now;

/// An allocation whose size came from the target fails at this, rather than exhaust the machine.
const MAX_HEAP_BYTES: u64 = 1 << 30;
/// After this many failed samples in a row, the interpreter is looked for again.
const MAX_FAILURES: u32 = 3;

pub fn serve() -> Result<ExitCode> {
    // The reader can work without these, and has no stderr on which to say that one failed.
    let _ = prctl::set_pdeathsig(Signal::SIGKILL);
    let _ = prctl::set_name(c"python-reader");
    let _ = setrlimit(Resource::RLIMIT_DATA, MAX_HEAP_BYTES, MAX_HEAP_BYTES);
    let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
    let mut socket = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    let mut reader = Reader::default();
    while let Some((request, file)) =
        Request::receive(socket.as_fd()).context("only `forkline profile --python-sampling` can use this command")?
    {
        let mut line = serde_json::to_vec(&memory::lend(file, || reader.answer(&request)))?;
        line.push(b'\n');
        socket.write_all(&line)?;
    }
    Ok(ExitCode::SUCCESS)
}

#[derive(Default)]
struct Reader {
    recogniser: Recogniser,
    interpreters: FxHashMap<ProgramKey, Interpreter>,
    /// Programs that have no Python, and how much library code they had when that was found.
    others: FxHashMap<ProgramKey, Option<u64>>,
}

impl Reader {
    fn answer(&mut self, request: &Request) -> Reply {
        for program in &request.forgotten {
            self.interpreters.remove(program);
            self.others.remove(program);
        }
        let mut interpreter = match self.interpreters.remove(&request.program).map_or_else(|| self.find(request), Ok) {
            Ok(interpreter) => interpreter,
            Err(reply) => return reply,
        };
        let reply = match interpreter.read(request.wants_names) {
            Ok(stacks) => {
                let now = monotonic_now();
                Reply::Stacks { monotonic_ns: now.as_nanos() as u64, stacks }
            }
            Err(error) => Reply::Unreadable(cause(&error)),
        };
        if interpreter.failures < MAX_FAILURES {
            self.interpreters.insert(request.program, interpreter);
        }
        reply
    }

    fn find(&mut self, request: &Request) -> Result<Interpreter, Reply> {
        let dir = Dir::of(Pid::from_raw(request.pid));
        let parent = request.forked_from.and_then(|parent| self.interpreters.get(&parent));
        if let Some(inherited) = parent.and_then(|parent| parent.in_fork(dir.clone())) {
            return Ok(inherited);
        }
        // A list of mappings can be long, and holds up the process while it is read.
        let library_size = dir.status().ok().and_then(|status| status.number("VmLib"));
        if library_size.is_some() && self.others.get(&request.program) == Some(&library_size) {
            return Err(Reply::NotPython);
        }
        match self.recogniser.judge(&dir) {
            Verdict::Other => {
                self.others.insert(request.program, library_size);
                Err(Reply::NotPython)
            }
            Verdict::Unsupported(what) => Err(Reply::Unsupported(what.to_owned())),
            Verdict::CPython => Interpreter::find(dir).map_err(|error| {
                let why = cause(&error);
                match why.strip_prefix("Unsupported version of Python: ") {
                    Some(version) => Reply::Unsupported(format!("Python {version}")),
                    None => Reply::NoInterpreter(why),
                }
            }),
        }
    }
}

fn cause(error: &anyhow::Error) -> String {
    forkline_formats::model::text::shorten(&error.root_cause().to_string(), 200).into_owned()
}
