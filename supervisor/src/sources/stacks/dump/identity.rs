//! What a live process and its threads are called, with secrets masked.

use std::collections::BTreeMap;

use forkline_formats::model::privacy::{RANK_VARIABLES, Secrets};
use forkline_formats::model::{Image, Process, Program, text};
use forkline_tracer::Pid;
use forkline_tracer::proc::Dir;

/// The kernel cuts a thread's name at 15 bytes, and a space at its end may have been trimmed since.
const CUT_COMM_BYTES: usize = 14;

#[derive(Default)]
pub struct Identity {
    process: Process,
    comm: Vec<u8>,
    secrets: Secrets,
}

impl Identity {
    /// `dir` is that of a live thread, if there is one.
    pub fn read(pid: Pid, dir: &Dir, parent: Option<Pid>) -> Self {
        let (comm, cmdline) = (Dir::of(pid).comm().unwrap_or_default(), dir.read("cmdline").unwrap_or_default());
        let mut words = cmdline.split(|&byte| byte == 0).filter(|word| !word.is_empty());
        let is_title = words.next().is_some_and(|first| first.contains(&b' ')) && words.next().is_none();
        // A title may repeat a secret from the arguments that it replaced. A forked worker's parent still has those.
        let inherited = parent.filter(|_| is_title).and_then(|parent| Dir::of(parent).read("cmdline").ok());
        let (secrets, mut argv) = Secrets::take_from(&[&inherited.unwrap_or_default()[..], &cmdline].concat());
        let mut identity = Self { process: Process::default(), comm, secrets };
        while argv.last().is_some_and(String::is_empty) {
            argv.pop();
        }
        if is_title {
            identity.process.title = Some(identity.secrets.mask_title(&cmdline).trim_end().to_owned());
        } else if argv.is_empty() {
            identity.process.title = Some(identity.program());
        }
        let program = Program { argv: argv.into_iter().collect(), environment: rank(dir), ..Program::default() };
        identity.process.images.push(Image { program: program.into(), ..Image::default() });
        identity
    }

    /// `worker_name` is what its Python program calls it.
    pub fn into_label(self, worker_name: Option<String>) -> String {
        Process { worker_name, ..self.process }.label()
    }

    pub fn program(&self) -> String {
        self.mask(&self.comm)
    }

    /// `None` if the thread has only inherited its process's.
    pub fn kernel_name_of(&self, tid: Pid) -> Option<String> {
        Dir::of(tid).comm().ok().filter(|comm| *comm != self.comm).map(|comm| self.mask(&comm))
    }

    fn mask(&self, comm: &[u8]) -> String {
        if comm.len() < CUT_COMM_BYTES { self.secrets.mask_title(comm) } else { self.secrets.mask_cut_title(comm) }
    }
}

/// The variables that may give its rank.
fn rank(dir: &Dir) -> BTreeMap<String, String> {
    let environment = dir.read("environ").unwrap_or_default();
    let value_of = |name: &str| {
        environment.split(|&byte| byte == 0).find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))
    };
    RANK_VARIABLES.iter().filter_map(|&name| Some((name.to_owned(), text::from_bytes(value_of(name)?)))).collect()
}
