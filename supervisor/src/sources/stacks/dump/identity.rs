//! What a live process and its threads are called, with secrets masked.

use forkline_formats::model::privacy::{RANK_VARIABLES, Secrets};
use forkline_formats::model::{Program, text};
use forkline_tracer::Pid;
use forkline_tracer::proc::Dir;

/// The kernel cuts a thread's name at 15 bytes, and a space at its end may have been trimmed since.
const CUT_COMM_BYTES: usize = 14;
const MAX_LABEL_CHARS: usize = 4096;

#[derive(Default)]
pub struct Identity {
    pub label: String,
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
        let mut identity = Self { label: String::new(), comm, secrets };
        while argv.last().is_some_and(String::is_empty) {
            argv.pop();
        }
        let what = if is_title {
            identity.secrets.mask_title(&cmdline).trim_end().to_owned()
        } else if argv.is_empty() {
            identity.program()
        } else {
            let program = Program { argv, ..Program::default() };
            text::command_line([program.name()].into_iter().chain(program.argv[1..].iter().map(String::as_str)))
        };
        let label = rank(dir).map(|rank| format!("[rank {rank}] ")).unwrap_or_default() + &what;
        identity.label = text::shorten(&label, MAX_LABEL_CHARS).into_owned();
        identity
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

fn rank(dir: &Dir) -> Option<String> {
    let environment = dir.read("environ").ok()?;
    let value_of = |name: &&str| {
        environment.split(|&byte| byte == 0).find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))
    };
    RANK_VARIABLES.iter().find_map(value_of).map(text::from_bytes)
}
