//! Shortens long commands to the arguments that tell them apart, as in `gcc … -c parser.c`.
//!
//! Each command first keeps its subject: the rarest of its inputs, or else its output. Those that then look alike keep
//! the rarest argument that they do not all have, and so on for a few rounds.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::command::{Command, Form, Interpreter};
use super::options::{self, Argument, Role};
use super::suffixes;
use crate::model::program::Program;
use crate::model::text;

/// A command of up to this many characters stays whole.
const WHOLE_CHARS: usize = 60;
/// A path of up to this many stays whole.
const PATH_CHARS: usize = 24;
const VALUE_CHARS: usize = 48;
const MAX_ROUNDS: usize = 4;
/// Past this many different arguments, a new one counts as rare.
const MAX_COUNTED: usize = 500_000;

/// The label of a command that is short enough to be one.
pub(super) fn whole(program: &Program) -> Option<String> {
    let command = Command::of(program);
    let (mut label, mut chars) = (quoted(&command), command.name.chars().count());
    for word in program.argv.iter().skip(command.first_argument) {
        chars += 1 + word.chars().take(WHOLE_CHARS).count();
        if chars > WHOLE_CHARS {
            return None;
        }
        label.extend([" ", &text::command_line([word])]);
    }
    Some(label)
}

fn quoted(command: &Command) -> String {
    let name = text::shorten(command.name, WHOLE_CHARS);
    if command.form == Form::Helper { name.into_owned() } else { text::command_line([&*name]) }
}

/// Commands are compared with those that have the same key.
pub(super) fn family(program: &Program) -> (&str, Option<&str>) {
    let command = Command::of(program);
    let verb = options::of(program, &command).next().filter(|first| first.is_verb(&command)).map(|first| first.value);
    (command.name, verb)
}

/// The arguments that a label keeps, by their positions, each with as much of its value as it shows.
type Kept<'a> = BTreeMap<usize, &'a str>;

/// A label for each of a family's different commands.
pub(super) fn abbreviate(programs: &[&Program]) -> Vec<String> {
    let mut kept = vec![Kept::new(); programs.len()];
    let mut alike = vec![Vec::from_iter(0..programs.len())];
    let mut has_subject = vec![false; programs.len()];
    for round in 0..MAX_ROUNDS {
        let mut still_alike = Vec::new();
        for members in alike {
            let choices = choose(programs, &members, round == 0);
            let suffixes = suffixes::shortest(choices.iter().flatten().map(|(_, argument)| argument.value));
            let mut by_choice = FxHashMap::<_, Vec<usize>>::default();
            for (&member, choice) in members.iter().zip(choices) {
                if let Some((position, argument)) = choice {
                    kept[member].insert(position, shown(argument.value, suffixes[argument.value]));
                    has_subject[member] |= round == 0;
                }
                by_choice.entry(choice.map(|(_, argument)| argument)).or_default().push(member);
            }
            let may_differ =
                |(choice, members): &(Option<_>, Vec<_>)| members.len() > 1 && (choice.is_some() || round == 0);
            still_alike.extend(by_choice.into_iter().filter(may_differ).map(|(_, members)| members));
        }
        alike = still_alike;
    }
    let label = |((program, kept), has_subject): ((&&Program, Kept), bool)| {
        let is_told_apart = programs.len() > 1 && (has_subject || !kept.is_empty());
        whole(program).unwrap_or_else(|| render(program, kept, !is_told_apart))
    };
    programs.iter().zip(kept).zip(has_subject).map(label).collect()
}

/// The argument that each member should keep next, with its position.
fn choose<'a>(programs: &[&'a Program], members: &[usize], is_subject: bool) -> Vec<Option<(usize, Argument<'a>)>> {
    let candidates = |member: usize| {
        let command = Command::of(programs[member]);
        // A word of Python such as `os.path` only looks like a file.
        let is_code = matches!(command.form, Form::Inline(it, _) if it != Interpreter::Shell);
        let arguments = options::of(programs[member], &command).enumerate();
        arguments.filter(move |(_, argument)| !is_subject || (!is_code && argument.is_subject()))
    };
    let mut counts = FxHashMap::<Argument, usize>::default();
    for &member in members {
        for argument in FxHashSet::from_iter(candidates(member).map(|(_, argument)| argument)) {
            if counts.len() < MAX_COUNTED || counts.contains_key(&argument) {
                *counts.entry(argument).or_default() += 1;
            }
        }
    }
    let choice = |&member: &usize| {
        let rank = |&(position, argument): &(usize, Argument)| {
            let count = counts.get(&argument).copied().unwrap_or(1);
            if is_subject {
                return Some((argument.role() as usize, count, position));
            }
            let role = (count < members.len()).then(|| argument.role()).filter(|&role| role != Role::Random)?;
            Some((count, role as usize, position))
        };
        let ranked = candidates(member).filter_map(|it| Some((rank(&it)?, it)));
        ranked.min_by_key(|&(rank, _)| rank).map(|(_, it)| it)
    };
    members.iter().map(choice).collect()
}

/// `suffix` is as much of the value as tells it from others, if it is a path.
fn shown<'a>(value: &'a str, suffix: &'a str) -> &'a str {
    let is_path = !value.starts_with('-') && !value.contains(['=', ':', ' ']);
    if is_path && value.len() > PATH_CHARS { suffix } else { value }
}

/// With `fills`, the first arguments take what room is left.
fn render<'a>(program: &'a Program, mut kept: Kept<'a>, fills: bool) -> String {
    let command = Command::of(program);
    let arguments = Vec::from_iter(options::of(program, &command));
    let is_inline = matches!(command.form, Form::Inline(..));
    let words = |position: usize, value: &str| {
        let value = text::shorten(value, VALUE_CHARS);
        let value =
            if is_inline || value.ends_with('…') { value.into_owned() } else { text::command_line([&*value]) };
        format!("{} {value}", text::shorten(arguments[position].flag, VALUE_CHARS)).trim_start().to_owned()
    };
    let mut label = quoted(&command);
    let used: usize = kept.iter().map(|(&position, value)| words(position, value).len() + 3).sum();
    let mut room = WHOLE_CHARS.saturating_sub(label.len() + used);
    for (position, argument) in arguments.iter().enumerate() {
        let value = shown(argument.value, suffixes::suffix(argument.value, 1));
        let chars = if kept.contains_key(&position) { 0 } else { words(position, value).len() + 1 };
        let is_verb = position == 0 && argument.is_verb(&command);
        if !is_verb && (!fills || chars > room) {
            break;
        }
        kept.entry(position).or_insert(value);
        room = room.saturating_sub(chars);
    }
    let (mut parts, mut next) = (Vec::new(), 0);
    for (&position, value) in &kept {
        parts.extend((position > next).then(|| "…".to_owned()));
        parts.push(words(position, value));
        next = position + 1;
    }
    parts.extend((next < arguments.len() && next == kept.len()).then(|| "…".to_owned()));
    match command.form {
        Form::Inline(_, index) => {
            let flag = text::shorten(program.argv.get(index - 1).unwrap_or_default(), VALUE_CHARS);
            label += &format!(" {flag} '{}'", parts.join(" "));
        }
        _ => label.extend(parts.iter().flat_map(|part| [" ", part])),
    }
    label
}
