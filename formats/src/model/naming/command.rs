//! Reads a command line as its user would: what it runs, and with which arguments.

use crate::model::program::Program;

pub(super) const FORK_SERVER: &str = "fork server";
pub(super) const POOL_WORKER: &str = "multiprocessing worker";
pub(crate) const RESOURCE_TRACKER: &str = "resource tracker";

/// The processes that Python's libraries start, by a part of their `-c` code or `-m` module.
const PYTHON_HELPERS: [(&str, &str); 8] = [
    ("resource_tracker import main", RESOURCE_TRACKER),
    ("semaphore_tracker import main", RESOURCE_TRACKER),
    (".forkserver import main", FORK_SERVER),
    (".spawn import spawn_main", POOL_WORKER),
    ("loky.backend.popen_loky_posix", "loky worker"),
    ("loky.backend.fork_exec", "loky worker"),
    ("exec(eval(sys.stdin.readline()))", "execnet worker"),
    ("torch._inductor.compile_worker", "inductor compile worker"),
];
/// A helper's code says what it is within this many bytes.
const HELPER_BYTES: usize = 200;

const SHELLS: [&str; 7] = ["sh", "bash", "dash", "ash", "zsh", "ksh", "mksh"];
const OTHER_INTERPRETERS: [&str; 9] = ["perl", "ruby", "node", "nodejs", "php", "lua", "tclsh", "Rscript", "julia"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Interpreter {
    Python,
    Shell,
    Other,
}

/// What a command line runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Command<'a> {
    /// The file name of the script or the program, a module, or what a helper is for.
    pub name: &'a str,
    /// The script or the program, as it was typed.
    pub path: &'a str,
    pub form: Form,
    /// The index of the first word that a label shows after the name.
    pub first_argument: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Program,
    Script,
    /// The word at this index is code, as after `sh -c`.
    Inline(Interpreter, usize),
    /// A library's process, whose arguments mean nothing to the user.
    Helper,
}

impl<'a> Command<'a> {
    pub fn of(program: &'a Program) -> Self {
        let (name, path) = (program.invoked_name(), program.argv.get(0).unwrap_or_default());
        let plain = Self { name, path, form: Form::Program, first_argument: 1 };
        let script = |index: usize| {
            let path = program.argv.get(index)?;
            // The name of a descriptor, as from `fexecve` or `<(…)`, says less than the interpreter's.
            let name = file_name(path).filter(|_| !path.starts_with("/dev/") && !path.starts_with("/proc/"))?;
            Some(Self { name, path, form: Form::Script, first_argument: index + 1 })
        };
        if let Some(index) = program.script_index {
            return script(index).unwrap_or(plain);
        }
        let Some(interpreter) = Interpreter::named(name) else { return plain };
        let helper = |text: &str| {
            let start = &text.as_bytes()[..text.len().min(HELPER_BYTES)];
            let is_in = |part: &str| memchr::memmem::find(start, part.as_bytes()).is_some();
            let (_, name) =
                PYTHON_HELPERS.iter().find(|(part, _)| interpreter == Interpreter::Python && is_in(part))?;
            Some(Self { name, path: "", form: Form::Helper, first_argument: usize::MAX })
        };
        match interpreter.operand(program.argv.iter().enumerate().skip(1)) {
            Some(Operand::Script(index)) => script(index).unwrap_or(plain),
            Some(Operand::Module(index, name)) => {
                helper(name).unwrap_or(Self { name, path: "", form: Form::Script, first_argument: index + 1 })
            }
            Some(Operand::Code(index, code)) => {
                helper(code).unwrap_or(Self { form: Form::Inline(interpreter, index), ..plain })
            }
            None => plain,
        }
    }
}

pub(super) fn file_name(path: &str) -> Option<&str> {
    std::path::Path::new(path).file_name()?.to_str()
}

/// What an interpreter is told to run, with the index of its word.
enum Operand<'a> {
    Script(usize),
    Module(usize, &'a str),
    Code(usize, &'a str),
}

impl Interpreter {
    pub fn named(name: &str) -> Option<Self> {
        // As in `python3.13t` and `perl5.36`.
        let (base, version) = name.split_at(name.find(|c: char| c.is_ascii_digit()).unwrap_or(name.len()));
        match base {
            _ if version.contains(['-', '_']) => None,
            "python" | "pypy" => Some(Self::Python),
            _ if SHELLS.contains(&name) => Some(Self::Shell),
            _ => OTHER_INTERPRETERS.contains(&base).then_some(Self::Other),
        }
    }

    fn operand<'a>(self, mut words: impl Iterator<Item = (usize, &'a str)>) -> Option<Operand<'a>> {
        let mut is_code = false;
        while let Some((index, word)) = words.next() {
            let Some(letters) = word.strip_prefix(if self == Self::Shell { &['-', '+'][..] } else { &['-'] }) else {
                // The options of other interpreters are not known, so a bare word may be the value of one.
                let is_script = self != Self::Other || word.contains(['.', '/']);
                return if is_code {
                    Some(Operand::Code(index, word))
                } else {
                    is_script.then_some(Operand::Script(index))
                };
            };
            let is_long = letters.starts_with('-');
            let takes_value = match self {
                _ if letters.is_empty() => return None,
                Self::Python if is_long => word == "--check-hash-based-pycs",
                Self::Python => match letters.find(['c', 'm', 'W', 'X']).map(|at| letters[at..].split_at(1)) {
                    Some(("m", "")) => return words.next().map(|(index, name)| Operand::Module(index, name)),
                    Some(("m", name)) => return Some(Operand::Module(index, name)),
                    Some(("c", "")) => return words.next().map(|(index, code)| Operand::Code(index, code)),
                    Some(("c", _)) => return None,
                    found => matches!(found, Some((_, ""))),
                },
                Self::Shell if is_long => matches!(word, "--rcfile" | "--init-file"),
                Self::Shell if letters.contains('s') => return None,
                Self::Shell => {
                    is_code |= letters.contains('c');
                    letters.ends_with(['o', 'O'])
                }
                Self::Other => {
                    let is_cluster = !is_long && letters.len() <= 4 && letters.ends_with(['e', 'E']);
                    is_code |= is_cluster || matches!(word, "-p" | "--eval" | "--print");
                    matches!(word, "-I" | "-r" | "-d" | "--require" | "--import" | "--loader")
                }
            };
            if takes_value {
                words.next();
            }
        }
        None
    }
}
