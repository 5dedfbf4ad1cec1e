//! Pairs the items of two recordings: by their keys, and then what is left by looser and looser ones.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::change::{CPU_TIME, Change, GPU_TIME, WALL_TIME};
use super::item::{Item, Key, Kind};
use super::names;
use super::read::Run;
use super::table::{self, Table};
use crate::model::text;

/// More ranges than this whose names differ only in their numbers are instances of one.
const MAX_NUMBERED_RANGES: usize = 64;

/// An item's key and figures before and after.
type Pair = [Option<(Key, Item)>; 2];

pub(super) fn totals(before: &Run, after: &Run) -> Vec<Change> {
    let all = [
        (WALL_TIME, Some(before.wall), Some(after.wall)),
        (CPU_TIME, before.cpu, after.cpu),
        (GPU_TIME, before.gpu, after.gpu),
    ];
    let known = all.into_iter().filter(|(_, before, after)| before.is_some() && after.is_some());
    known.map(|(name, before, after)| Change::new(Kind::Job, name.to_owned(), before, after)).collect()
}

/// Takes the items out of the runs.
pub(super) fn items(before: &mut Run, after: &mut Run, notes: &mut Vec<String>) -> Vec<Change> {
    let mut changes = Vec::new();
    let roots = [before.root.as_str(), after.root.as_str()];
    for kind in [Kind::Kernel, Kind::Call, Kind::Function, Kind::Wait, Kind::Range, Kind::Command, Kind::Program] {
        let mut tables = [&mut before.tables, &mut after.tables].map(|tables| tables.remove(&kind).unwrap_or_default());
        notes.extend(mask_alike(kind, &mut tables));
        let max_error_ns = tables[0].max_error_ns.max(tables[1].max_error_ns);
        let mut pairs = by_key(tables);
        if kind == Kind::Range {
            let is_instance = |group: &[Pair]| group.len() > MAX_NUMBERED_RANGES;
            pairs = regroup(pairs, |pair| Some(table::masked(key_of(pair))), is_instance);
        }
        pairs = regroup(pairs, |pair| unmatched(pair).map(loose_key), is_on_both_sides);
        if matches!(kind, Kind::Program | Kind::Command) {
            pairs = regroup(pairs, |pair| unmatched(pair).and_then(shape_of_name), is_on_both_sides);
        }
        if kind == Kind::Program || kind == Kind::Wait {
            let root = |key: &Key| roots.contains(&key.name.as_str()).then(|| Key::new(kind, "", ""));
            pairs = regroup(pairs, |pair| unmatched(pair).and_then(root), is_on_both_sides);
        }
        changes.extend(pairs.into_iter().map(|pair| change(kind, pair, max_error_ns)));
    }
    changes
}

/// Has both tables mask their names if either had to, and says so.
fn mask_alike(kind: Kind, tables: &mut [Table; 2]) -> Option<String> {
    if !tables.iter().any(|table| table.is_masked) {
        return None;
    }
    tables.iter_mut().for_each(Table::mask);
    let mut note =
        format!("There are too many {} names to keep: those that differ only in a number share a row.", kind.name());
    if tables.iter().any(|table| table.dropped_ns > 0.0) {
        let [before, after] = [0, 1].map(|side| text::duration(tables[side].dropped_ns as u64));
        note += &format!(" The briefest are left out, with {before} in BEFORE and {after} in AFTER.");
    }
    Some(note)
}

fn by_key([before, mut after]: [Table; 2]) -> Vec<Pair> {
    let mut pairs = Vec::new();
    for (key, item) in before.items {
        let later = after.items.remove_entry(&key);
        pairs.push([Some((key, item)), later]);
    }
    pairs.extend(after.items.into_iter().map(|later| [None, Some(later)]));
    pairs
}

fn key_of(pair: &Pair) -> &Key {
    &pair.iter().flatten().next_back().expect("a pair has a side").0
}

fn unmatched(pair: &Pair) -> Option<&Key> {
    pair.iter().any(Option::is_none).then(|| key_of(pair))
}

fn is_on_both_sides(group: &[Pair]) -> bool {
    [0, 1].into_iter().all(|side| group.iter().any(|pair| pair[side].is_some()))
}

fn loose_key(key: &Key) -> Key {
    let Key { kind, name, place } = key;
    match kind {
        // The name of a wait that has no function is its program's.
        Kind::Wait if place.is_empty() => Key::new(*kind, &names::mask_file(name), ""),
        // Its file may have been renamed, and Python before 3.11 does not say its class.
        Kind::Function | Kind::Wait => Key::new(*kind, name.rsplit('.').next().unwrap_or(name), ""),
        Kind::Program | Kind::Command => Key::new(*kind, &names::mask_file(name), &names::mask_file(place)),
        _ => table::masked(key),
    }
}

/// Random letters look like any word, but leave the start of a name, its length and its extension as they were.
fn shape_of_name(key: &Key) -> Option<Key> {
    const PREFIX: usize = 3;
    const MIN_RANDOM: usize = 6;
    let stem = key.name.split('.').next().filter(|stem| stem.len() >= PREFIX + MIN_RANDOM)?;
    let name = format!("{}{}{}", stem.get(..PREFIX)?, "#".repeat(stem.len() - PREFIX), &key.name[stem.len()..]);
    Some(Key { name, ..key.clone() })
}

/// Joins the pairs that have the same `group_key`, in the groups that `should_join`.
fn regroup(
    pairs: Vec<Pair>,
    group_key: impl Fn(&Pair) -> Option<Key>,
    should_join: impl Fn(&[Pair]) -> bool,
) -> Vec<Pair> {
    let (mut result, mut groups) = (Vec::new(), FxHashMap::<Key, Vec<Pair>>::default());
    for pair in pairs {
        match group_key(&pair) {
            Some(key) => groups.entry(key).or_insert_with(|| Vec::with_capacity(1)).push(pair),
            None => result.push(pair),
        }
    }
    for (key, group) in groups {
        if !should_join(&group) {
            result.extend(group);
            continue;
        }
        let mut joined: Pair = [None, None];
        for (side, member) in group.into_iter().flat_map(|pair| pair.into_iter().enumerate()) {
            match (&mut joined[side], member) {
                (Some((known_key, known)), Some((_, item))) => {
                    known_key.clone_from(&key);
                    *known += item;
                }
                (empty @ None, member) => *empty = member,
                (Some(_), None) => {}
            }
        }
        result.push(joined);
    }
    result
}

fn change(kind: Kind, pair: Pair, max_error_ns: f64) -> Change {
    let [before, after] = pair.each_ref().map(|side| side.as_ref().map(|(_, item)| item.amount));
    let [former_name, name] = pair.each_ref().map(|side| side.as_ref().map(|(key, item)| display_name(key, item)));
    let mut change = Change::new(kind, name.or(former_name.clone()).unwrap_or_default(), before, after);
    let key = key_of(&pair);
    change.former_name = former_name.filter(|_| pair[0].as_ref().is_some_and(|(former, _)| former != key));
    change.callee = main_callee(&pair, change.difference());
    change.program = match kind {
        Kind::Command => Some(names::mask_file(&key.place)),
        Kind::Program => Some(names::mask_file(&key.name)),
        _ => pair.iter().flatten().find_map(|(_, item)| Some(names::mask_file(&item.function.as_ref()?.program))),
    };
    change.noise = max_error_ns;
    change
}

fn display_name(Key { kind, name, place }: &Key, item: &Item) -> String {
    match (kind, item.function.as_ref().and_then(|function| function.python_line)) {
        _ if place.is_empty() => name.clone(),
        (Kind::Command, _) => format!("{place} {name}").trim_end().to_owned(),
        (Kind::Range, _) => format!("{place}:{name}"),
        (_, Some(line)) => format!("{name} ({place}:{line})"),
        (_, None) => format!("{name} ({place})"),
    }
}

fn main_callee(pair: &Pair, difference: f64) -> Option<String> {
    let functions = pair.each_ref().map(|side| side.as_ref().and_then(|(_, item)| item.function.as_deref()));
    let mut shares = BTreeMap::new();
    for (name, _) in functions.iter().flatten().flat_map(|function| &function.callees) {
        let [before, after] = functions.map(|function| function.map_or(0.0, |function| function.time_in(name)));
        shares.insert(name, (after - before) / difference);
    }
    let (name, share) = shares.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    (difference != 0.0 && share > 0.5).then(|| name.clone())
}
