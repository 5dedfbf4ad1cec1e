//! Chooses the lines of the tree: the longest entries that fit, each with what is left out under it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashSet;

use super::filter::Kept;
use super::fold::{self, Entry};
use crate::model::{Process, ProcessId};

/// What is left out beside other entries gets a line if it took one part in this many of the recording's time.
const REST_SHARE: u64 = 20;
/// In a tree that is too large to show, an entry below the command's own steps needs one part in this many.
const DETAIL_SHARE: u64 = 50;
/// The time by which a pinned entry is ranked, so that it comes before all others.
const PINNED_NS: u64 = u64::MAX;

pub(super) struct Line<'a> {
    /// 0 for a root.
    pub depth: usize,
    /// Whether a sibling follows it.
    pub is_followed: bool,
    /// Empty if the line is only for `left_out`.
    pub entry: Entry<'a>,
    /// The entry's children that have no line, or with no entry its siblings. What they started is left out too.
    pub left_out: Vec<&'a Process>,
}

#[derive(Default)]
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
        lines.push(Line { depth: levels.len() - 1, is_followed, entry: vec![process], left_out: Vec::new() });
        levels.push(kept.children(Some(process)).iter());
    }
    lines
}

/// Folded lines, depth first. Only `pinned` processes take it past `max_entries`.
pub(super) fn folded<'a>(kept: &Kept<'a>, pinned: &FxHashSet<ProcessId>, max_entries: usize) -> Vec<Line<'a>> {
    // The first node stands above the roots.
    let (mut nodes, mut shown) = (vec![Node::default()], 0);
    let least_ns = if kept.len() > max_entries { kept.recording.end() / DETAIL_SHARE } else { 0 };
    let mut candidates = BinaryHeap::from([(PINNED_NS, Reverse(0))]);
    while let Some((ns, Reverse(index))) = candidates.pop() {
        if shown > max_entries && ns != PINNED_NS {
            break;
        }
        nodes[index].is_shown = true;
        shown += 1;
        let is_near_top = nodes[index].entry.first().is_none_or(|it| kept.recording.tree().parent(it).is_none());
        for entry in fold::children(kept, (index > 0).then(|| &nodes[index].entry), pinned) {
            let ns = if pinned.contains(&entry[0].id) { PINNED_NS } else { total_ns(kept, &entry) };
            let child = nodes.len();
            if ns >= least_ns || is_near_top {
                candidates.push((ns, Reverse(child)));
            }
            nodes[index].children.push(child);
            nodes.push(Node { entry, ..Node::default() });
        }
    }
    depth_first(kept, nodes)
}

fn total_ns(kept: &Kept, processes: &[&Process]) -> u64 {
    processes.iter().map(|process| kept.subtree(process).longest_ns).fold(0, u64::saturating_add)
}

fn depth_first<'a>(kept: &Kept, mut nodes: Vec<Node<'a>>) -> Vec<Line<'a>> {
    let (mut lines, mut unwritten) = (Vec::<Line>::new(), Vec::new());
    let mut parent = Some((0, 0));
    loop {
        if let Some((index, depth)) = parent {
            let (mut below, mut left_out) = (Vec::new(), Vec::new());
            for child in std::mem::take(&mut nodes[index].children) {
                let entry = std::mem::take(&mut nodes[child].entry);
                match nodes[child].is_shown {
                    true => below.push((Some(child), Line { depth, is_followed: true, entry, left_out: Vec::new() })),
                    false => left_out.extend(entry),
                }
            }
            let is_large = !below.is_empty() && total_ns(kept, &left_out) > kept.recording.end() / REST_SHARE;
            match lines.last_mut() {
                Some(line) if !is_large => line.left_out = left_out,
                _ if left_out.is_empty() => {}
                _ => below.push((None, Line { depth, is_followed: true, entry: Vec::new(), left_out })),
            }
            if let Some((_, last)) = below.last_mut() {
                last.is_followed = false;
            }
            unwritten.extend(below.into_iter().rev());
        }
        let Some((node, line)) = unwritten.pop() else { return lines };
        parent = node.map(|node| (node, line.depth + 1));
        lines.push(line);
    }
}
