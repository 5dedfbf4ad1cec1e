//! Where each part goes on the common time axis.
//!
//! A monotonic clock is tied to the wall clock once, by the first part that it timed. Its other parts are placed from
//! that one by the monotonic clock alone, so they are exact to the nanosecond among themselves.

use rustc_hash::FxHashMap;

use super::{Error, Member};
use crate::{MAX_TIME, Part, Time, text};

/// The kernel slews the wall clock and the monotonic clock alike. If their difference is further out than this under
/// one boot id, the monotonic clock is taken to be another: that of a time namespace, or one that stood still in a suspend.
const SAME_CLOCK_NS: i128 = 500_000_000;
/// The ranks of one job overlap, so a longer gap hints at a wrong clock or at a file from another run.
const NOTABLE_GAP_NS: Time = 1_000_000_000;

/// It has none if the note on its session was lost.
pub(super) fn has_anchors(part: &Part) -> bool {
    part.session.start_realtime_ns != 0
}

/// Moves each member's part to its place, and returns time 0 on the wall clock.
pub(super) fn place(members: &mut [Member], warnings: &mut Vec<String>) -> Result<u64, Error> {
    let on_wall = wall_starts(members, warnings);
    let correction = |part: &Part| i128::from(part.host_offset_ns) + i128::from(part.own_offset_ns);
    let corrected = members.iter().zip(&on_wall).filter_map(|(it, start)| Some((*start)? + correction(&it.part)));
    let earliest_known = corrected.min().unwrap_or(0);
    let starts: Vec<_> = members
        .iter()
        .zip(&on_wall)
        .map(|(it, start)| start.unwrap_or(earliest_known) + correction(&it.part))
        .collect();
    let origin = starts.iter().copied().min().unwrap_or(0);
    for (Member { part, shift, .. }, start) in members.iter_mut().zip(starts) {
        let by = start - origin - i128::from(part.start);
        if i128::from(part.end) + by > i128::from(MAX_TIME) {
            return Err(Error::TooFarApart);
        }
        *shift = by as i64;
        part.retime(&|time| shifted(time, *shift));
    }
    warnings.extend(widest_gap(members));
    Ok(origin.try_into().unwrap_or(0))
}

pub(super) fn shifted(time: Time, by: i64) -> Time {
    time.saturating_add_signed(by).min(MAX_TIME)
}

fn wall_starts(members: &[Member], warnings: &mut Vec<String>) -> Vec<Option<i128>> {
    let mut in_order: Vec<_> = members.iter().map(|member| &member.part).enumerate().collect();
    in_order.sort_by_key(|(_, part)| part.session.start_monotonic_ns);
    // For each boot id, when each of its monotonic clocks read 0, and the part that told.
    let mut clocks: FxHashMap<&str, Vec<(i128, &Part)>> = FxHashMap::default();
    let mut starts = vec![None; members.len()];
    for (index, part @ Part { session, file, .. }) in in_order {
        if !has_anchors(part) {
            warnings.push(format!("{file} has lost its start time, so it starts with the first; --offset moves it"));
            continue;
        }
        let (wall, monotonic) = (i128::from(session.start_realtime_ns), i128::from(session.start_monotonic_ns));
        let known = clocks.entry(&session.boot_id).or_default();
        let same = known.iter().find(|(zero, _)| (wall - monotonic - zero).abs() <= SAME_CLOCK_NS);
        starts[index] = Some(same.map_or(wall, |(zero, _)| zero + monotonic));
        if same.is_none() && !session.boot_id.is_empty() {
            warnings.extend(known.first().map(|(zero, other)| {
                let apart = text::duration((wall - monotonic - zero).unsigned_abs().try_into().unwrap_or(u64::MAX));
                format!(
                    "{file} and {} are from one host, but their clocks differ by {apart}, as with a time namespace; \
                     they are aligned by the wall clock. If that was set between their starts, use --offset",
                    other.file
                )
            }));
            known.push((wall - monotonic, part));
        }
    }
    starts
}

fn widest_gap(members: &[Member]) -> Option<String> {
    let mut parts: Vec<_> = members.iter().map(|member| &member.part).collect();
    parts.sort_by_key(|part| part.start);
    let mut last = *parts.first()?;
    let gaps = parts.into_iter().map(|part| {
        let gap = (part.start.saturating_sub(last.end), last, part);
        last = if part.end > last.end { part } else { last };
        gap
    });
    let (gap, before, after) = gaps.max_by_key(|(gap, ..)| *gap).filter(|(gap, ..)| *gap >= NOTABLE_GAP_NS)?;
    let has_one_clock = !before.session.boot_id.is_empty() && before.session.boot_id == after.session.boot_id;
    let advice = if has_one_clock {
        "is one from another run?"
    } else {
        "if they ran together, correct a host's clock with --offset"
    };
    Some(format!("{} starts {} after {} ends; {advice}", after.file, text::duration(gap), before.file))
}
