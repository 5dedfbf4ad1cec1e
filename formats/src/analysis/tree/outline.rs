//! Chooses the lines of the tree: the longest entries that fit, and a line for what is left under each.

use std::collections::BinaryHeap;

use rustc_hash::FxHashSet;

use super::filter::Kept;
use super::fold::{self, Entry};
use crate::model::{Process, ProcessId};

pub(super) enum Item<'a> {
    Entry(Entry<'a>),
    /// Siblings that are left out, with all that is under them.
    Rest(Vec<&'a Process>),
}

pub(super) struct Line<'a> {
    /// 0 for a root.
    pub depth: usize,
    /// Whether a sibling follows it.
    pub is_followed: bool,
    pub item: Item<'a>,
}

struct Node<'a> {
    entry: Entry<'a>,
    is_shown: bool,
    /// Indexes of nodes, once it is shown.
    children: Vec<usize>,
}

/// A line for each process, depth first.
pub(super) fn full<'a>(kept: &Kept<'a>) -> Vec<Line<'a>> {
    let (mut lines, mut levels) = (Vec::new(), vec![kept.children(None).iter()]);
    while let Some(siblings) = levels.last_mut() {
        let Some(&process) = siblings.next() else {
            levels.pop();
            continue;
        };
        let is_followed = siblings.len() > 0;
        lines.push(Line { depth: levels.len() - 1, is_followed, item: Item::Entry(vec![process]) });
        levels.push(kept.children(Some(process)).iter());
    }
    lines
}

/// Folded lines, depth first. Only `pinned` processes take it past `max_lines`.
pub(super) fn folded<'a>(kept: &Kept<'a>, pinned: &FxHashSet<ProcessId>, max_lines: usize) -> Vec<Line<'a>> {
    // The first node stands above the roots.
    let mut nodes = vec![Node { entry: Vec::new(), is_shown: false, children: Vec::new() }];
    let mut candidates = BinaryHeap::from([(u64::MAX, std::cmp::Reverse(0), 0)]);
    // For each node, how many of its children are not shown. Any at all take a line.
    let (mut hidden, mut lines) = (vec![0], 0);
    while let Some((weight, std::cmp::Reverse(index), parent)) = candidates.pop() {
        let entries = fold::children(kept, (index > 0).then(|| &nodes[index].entry), pinned);
        let is_last_hidden = index == 0 || hidden[parent] == 1;
        let added = usize::from(!is_last_hidden) + usize::from(!entries.is_empty());
        if lines + added > max_lines && weight < u64::MAX {
            continue;
        }
        lines += added;
        hidden[parent] -= usize::from(index > 0);
        (nodes[index].is_shown, hidden[index]) = (true, entries.len());
        for entry in entries {
            let lives = entry.iter().map(|process| kept.subtree(process).longest_ns);
            let weight = if pinned.contains(&entry[0].id) { u64::MAX } else { lives.fold(0, u64::saturating_add) };
            let child = nodes.len();
            candidates.push((weight, std::cmp::Reverse(child), index));
            nodes[index].children.push(child);
            nodes.push(Node { entry, is_shown: false, children: Vec::new() });
            hidden.push(0);
        }
    }
    depth_first(nodes)
}

fn depth_first(mut nodes: Vec<Node<'_>>) -> Vec<Line<'_>> {
    let (mut lines, mut unwritten) = (Vec::new(), Vec::new());
    let mut parent = Some((0, 0));
    loop {
        if let Some((index, depth)) = parent {
            let (mut items, mut rest) = (Vec::new(), Vec::new());
            for child in std::mem::take(&mut nodes[index].children) {
                let entry = std::mem::take(&mut nodes[child].entry);
                if nodes[child].is_shown { items.push((Some(child), Item::Entry(entry))) } else { rest.extend(entry) }
            }
            items.extend((!rest.is_empty()).then_some((None, Item::Rest(rest))));
            let in_reverse = items.into_iter().rev().enumerate();
            unwritten
                .extend(in_reverse.map(|(later, (node, item))| (node, Line { depth, is_followed: later > 0, item })));
        }
        let Some((node, line)) = unwritten.pop() else { return lines };
        parent = node.map(|node| (node, line.depth + 1));
        lines.push(line);
    }
}
