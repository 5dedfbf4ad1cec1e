//! What programs and processes are called. Every view takes its labels from [`Labels::of`].

mod abbreviate;
mod command;
mod options;
mod suffixes;

use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashMap;

pub(crate) use self::command::RESOURCE_TRACKER;
use self::command::{Command, FORK_SERVER, Form, Interpreter, POOL_WORKER, file_name};
use self::options::Argument;
use super::process::Process;
use super::program::{Image, Program};
use super::text;
use super::time::Time;
use super::tree::Tree;

/// A title can be as long as the command line that it replaced.
const TITLE_CHARS: usize = 120;
const NAME_CHARS: usize = 48;
/// A label names an earlier program if that took this much wall time or CPU time, and one part in this many of it.
const NOTABLE_WALL_NS: u64 = 100_000_000;
const NOTABLE_CPU_NS: u64 = 20_000_000;
const NOTABLE_SHARE: u64 = 10;
const MAX_EARLIER_PROGRAMS: usize = 4;

impl Program {
    /// What its user calls it: a script goes by its file and a Python module by its name, not by the interpreter.
    pub fn name(&self) -> &str {
        Command::of(self).name
    }

    /// The index of the first argument that is for the script or the program, and not for an interpreter.
    pub(crate) fn first_argument(&self) -> usize {
        Command::of(self).first_argument
    }

    /// Whether a library has started it for its own ends, with code that the user never sees.
    pub(crate) fn is_helper(&self) -> bool {
        Command::of(self).form == Form::Helper
    }

    /// The name of the first file that its arguments give it to work on, or else of the one that it is to write.
    pub(crate) fn input(&self) -> Option<&str> {
        let command = Some(Command::of(self)).filter(|command| !matches!(command.form, Form::Inline(..)))?;
        file_name(options::of(self, &command).filter(Argument::is_subject).min_by_key(Argument::role)?.value)
    }

    /// Whether it is a shell, whatever script that runs.
    pub(crate) fn is_shell(&self) -> bool {
        Interpreter::named(self.invoked_name()) == Some(Interpreter::Shell)
    }

    /// The whole command, as one would type it.
    pub fn command_line(&self) -> String {
        text::command_line([self.invoked_name()].into_iter().chain(self.argv.iter().skip(1)))
    }
}

impl Image {
    /// The name of its program. What a fork server forks is a worker.
    pub fn name(&self) -> &str {
        let name = self.program.name();
        if self.inherited && name == FORK_SERVER { POOL_WORKER } else { name }
    }
}

impl Process {
    /// The name of its last program, or of the one that it was forked to run and could not.
    pub fn name(&self) -> &str {
        match self.failed_start() {
            Some(failure) => file_name(&failure.path).unwrap_or("?"),
            None => self.images.last().map_or("?", Image::name),
        }
    }

    /// Its label where no other process is known. [`crate::Recording::label_of`] has those of a recording.
    pub fn label(&self) -> String {
        Labels::default().of(self, None, self.rank(), &[])
    }

    /// The programs before its last that took a good part of its life, which ended at `end`. With `wants_all`, also
    /// every other one that it loaded itself.
    pub(crate) fn earlier_programs(&self, end: Time, wants_all: bool) -> Vec<&str> {
        let least_ns = NOTABLE_WALL_NS.max(end.saturating_sub(self.birth.time) / NOTABLE_SHARE);
        let least_cpu_ns = NOTABLE_CPU_NS.max(self.snapshot.cpu_ns.unwrap_or(0) / NOTABLE_SHARE);
        let is_named = |pair: &&[Image]| {
            let [before, after] = [0, 1].map(|index| pair[index].used_before.map_or(0, |used| used.cpu_ns));
            pair[1].time.saturating_sub(pair[0].time) >= least_ns
                || after.saturating_sub(before) >= least_cpu_ns
                || (wants_all && !pair[0].inherited)
        };
        let names = self.images.windows(2).filter(is_named).map(|pair| pair[0].name());
        let mut names = Vec::from_iter(names.chain([self.name()]));
        names.dedup();
        names.pop();
        names
    }
}

/// The labels of a tree's commands, by the address of each [`Program`]. It leaves out those that are whole commands.
#[derive(Default)]
pub(crate) struct Labels(FxHashMap<usize, Arc<str>>);

fn address(image: &Image) -> usize {
    Arc::as_ptr(&image.program) as usize
}

impl Labels {
    pub fn new(tree: &Tree) -> Self {
        // Forks share their parent's `Program`, which needs only one label.
        let images = tree.iter().flat_map(|process| &process.images);
        let images = Vec::from_iter(images.unique_by(|image| address(image)));
        let mut labels = Self::default();
        labels.abbreviate(&images);
        labels.amend_alike(&images, script_path, |label, image, path| {
            format!("{path}{}", label.strip_prefix(image.program.name()).unwrap_or_default())
        });
        labels.amend_alike(
            &images,
            |image| Some(&*image.cwd).filter(|cwd| !cwd.is_empty()),
            |label, _, folder| format!("{label} (in {folder})"),
        );
        labels
    }

    fn abbreviate(&mut self, images: &[&Image]) {
        let mut by_command = FxHashMap::<_, Vec<&Image>>::default();
        for &image in images {
            by_command.entry((&image.program.argv, image.program.script_index)).or_default().push(image);
        }
        let mut families = FxHashMap::<_, Vec<_>>::default();
        for equal in by_command.into_values() {
            families.entry(abbreviate::family(&equal[0].program)).or_default().push(equal);
        }
        let is_long = |equal: &Vec<&Image>| abbreviate::whole(&equal[0].program).is_none();
        for family in families.values().filter(|family| family.iter().any(is_long)) {
            let programs = Vec::from_iter(family.iter().map(|equal| &*equal[0].program));
            for (equal, label) in family.iter().zip(abbreviate::abbreviate(&programs)).filter(|(it, _)| is_long(it)) {
                let label = Arc::<str>::from(label);
                self.0.extend(equal.iter().map(|image| (address(image), label.clone())));
            }
        }
    }

    /// Where equal labels have different paths, `amend` gets as much of each path as tells it apart.
    fn amend_alike(
        &mut self,
        images: &[&Image],
        path_of: impl Fn(&Image) -> Option<&str>,
        amend: impl Fn(&str, &Image, &str) -> String,
    ) {
        let mut by_label = FxHashMap::<_, Vec<_>>::default();
        for (image, path) in images.iter().filter_map(|&image| Some((image, path_of(image)?))) {
            by_label.entry(self.of_command(image)).or_default().push((image, path));
        }
        for (label, alike) in by_label.into_iter().filter(|(_, alike)| alike.iter().any(|it| it.1 != alike[0].1)) {
            let suffixes = suffixes::shortest(alike.iter().map(|&(_, path)| path));
            for (image, path) in alike {
                self.0.insert(address(image), amend(&label, image, &text::shorten(suffixes[path], NAME_CHARS)).into());
            }
        }
    }

    /// The label of one program's command.
    pub fn of_command(&self, image: &Image) -> String {
        match self.0.get(&address(image)) {
            _ if image.name() != image.program.name() => image.name().to_owned(),
            Some(label) => (**label).to_owned(),
            None => {
                abbreviate::whole(&image.program).unwrap_or_else(|| abbreviate::abbreviate(&[&image.program]).concat())
            }
        }
    }

    /// A process's rank, the `earlier` programs, and then the name that it has given itself or else its command.
    pub fn of(&self, process: &Process, parent: Option<&Process>, rank: Option<&str>, earlier: &[&str]) -> String {
        let mut label = rank.map(|rank| format!("[rank {}] ", text::shorten(rank, NAME_CHARS))).unwrap_or_default();
        for (count, name) in earlier.iter().enumerate().take(MAX_EARLIER_PROGRAMS + 1) {
            label += &text::shorten(if count < MAX_EARLIER_PROGRAMS { name } else { "…" }, NAME_CHARS);
            label += " → ";
        }
        // A fork has its parent's title and name until it takes its own.
        let forked_from = parent.filter(|_| process.execs().next().is_none());
        let own_title = process.title.as_deref().filter(|_| forked_from.is_none_or(|it| it.title != process.title));
        let own_name = process
            .worker_name
            .as_deref()
            .filter(|_| forked_from.is_none_or(|it| it.worker_name != process.worker_name));
        let given = own_title.or(own_name).or(process.title.as_deref());
        let name = match (given, process.images.last()) {
            (_, Some(_)) if process.failed_start().is_some() => text::shorten(process.name(), NAME_CHARS).into_owned(),
            (Some(given), _) => text::shorten(given, TITLE_CHARS).into_owned(),
            (None, Some(image)) => self.of_command(image),
            (None, None) => "?".to_owned(),
        };
        label + &name
    }
}

/// The path of a script or a program, unless it is an installed one, which has several.
fn script_path(image: &Image) -> Option<&str> {
    let Command { path, form, .. } = Command::of(&image.program);
    let (folder, _) = path.rsplit_once('/')?;
    (matches!(form, Form::Program | Form::Script) && !folder.ends_with("bin")).then(|| path.trim_start_matches("./"))
}
