//! Finds the libraries and the interpreter of each process. A pool's workers have the same, so that is done once.

use std::ops::Range;

use forkline_formats::model::PythonGap;
use forkline_tracer::proc::MapsLine;
use rustc_hash::FxHashMap;

use crate::logging::OrLog;
use crate::sources::native::{AddressSpace, Modules};
use crate::sources::process_memory::Process;
use crate::sources::python::{Finder, Found, Interpreter};

/// A process's memory, as its threads need it.
pub struct Program {
    pub space: AddressSpace,
    pub interpreter: Option<Box<Interpreter>>,
}

/// The addresses, offset, device and inode of each mapping of code.
type CodeLayout = Vec<(Range<u64>, u64, (u64, u64), u64)>;

#[derive(Default)]
pub struct Programs {
    finder: Finder,
    known: FxHashMap<CodeLayout, Program>,
}

impl Programs {
    /// Also says why it has no Python frames, if it should have.
    pub fn open(&mut self, mut process: Process, modules: &mut Modules) -> (Program, Option<String>) {
        let (pid, maps) = (process.pid, process.read_maps().unwrap_or_default());
        let code = MapsLine::parse_all(&maps).filter(|line| line.is_executable);
        let layout = CodeLayout::from_iter(code.map(|line| (line.addresses, line.offset, line.device, line.inode)));
        let twin = |known: &Program| Program {
            space: known.space.for_twin(process, &maps),
            interpreter: known.interpreter.as_ref().map(|interpreter| Box::new(interpreter.in_fork(pid))),
        };
        if let Some(known) = self.known.get(&layout) {
            return (twin(known), None);
        }
        let mut space = AddressSpace::new(pid);
        let interpreter = match self.find_python(process) {
            Ok(interpreter) => interpreter,
            Err(why) => return (Program { space, interpreter: None }, Some(why)),
        };
        if space.refresh(modules).or_log(format_args!("read the maps of {pid}")).is_none() || layout.is_empty() {
            return (Program { space, interpreter }, None);
        }
        (twin(self.known.entry(layout).or_insert(Program { space, interpreter })), None)
    }

    fn find_python(&mut self, process: Process) -> Result<Option<Box<Interpreter>>, String> {
        match self.finder.find(process) {
            Ok(Found::Interpreter(interpreter)) => Ok(Some(interpreter)),
            Ok(Found::Nothing) => Ok(None),
            Ok(Found::TryAgain) => Err("it was loading or unloading code; try again".to_owned()),
            Err(PythonGap::Unsupported(what)) => Err(format!("it runs {what}, which forkline cannot read")),
            Err(PythonGap::Denied) => Err("the kernel refused access to its memory; run this as root".to_owned()),
            Err(PythonGap::NoInterpreter(why) | PythonGap::Unreadable(why) | PythonGap::ReaderFailed(why)) => Err(why),
        }
    }
}
