//! Where each part goes on the common time axis.
//!
//! A monotonic clock is tied to the wall clock once, by the first part that it timed. Its other parts are placed from
//! that one by the monotonic clock alone, so they are exact to the nanosecond among themselves.

use rustc_hash::FxHashMap;

use super::error::Error;
use super::input::InputPart;
use crate::model::{MAX_TIME, Part, Time, text};

/// The kernel slews the wall clock and the monotonic clock alike. If their difference changes by more than this under
/// one boot id, the monotonic clock is taken to be another: that of a time namespace, or one that stood still in a
/// suspend.
const SAME_CLOCK_NS: i128 = 500_000_000;
/// The ranks of one job overlap, so a longer gap hints at a wrong clock or at a file from another run.
const NOTABLE_GAP_NS: Time = 1_000_000_000;

/// A part has no start time on the wall clock if the note on its session was lost.
pub(super) fn has_start_time(part: &Part) -> bool {
    part.session.start_realtime_ns != 0
}

/// Moves each part to its place, and returns time 0 on the wall clock.
pub(super) fn place(parts: &mut [InputPart], warnings: &mut Vec<String>) -> Result<u64, Error> {
    let on_wall = wall_starts(parts, warnings);
    let correction = |part: &Part| i128::from(part.host_offset_ns) + i128::from(part.own_offset_ns);
    let corrected = parts.iter().zip(&on_wall).filter_map(|(input, start)| Some((*start)? + correction(&input.part)));
    let earliest_known = corrected.min().unwrap_or(0);
    let starts: Vec<_> = parts
        .iter()
        .zip(&on_wall)
        .map(|(input, start)| start.unwrap_or(earliest_known) + correction(&input.part))
        .collect();
    let origin = starts.iter().copied().min().unwrap_or(0);
    for (InputPart { part, shift, .. }, start) in parts.iter_mut().zip(starts) {
        let by = start - origin - i128::from(part.start);
        if i128::from(part.end) + by > i128::from(MAX_TIME) {
            return Err(Error::TooFarApart);
        }
        *shift = by as i64;
        part.retime(&|time| shifted(time, *shift));
    }
    warnings.extend(widest_gap(parts));
    Ok(origin.try_into().unwrap_or(0))
}

pub(super) fn shifted(time: Time, by: i64) -> Time {
    time.saturating_add_signed(by).min(MAX_TIME)
}

/// Each part's start on the wall clock, before any offset.
fn wall_starts(parts: &[InputPart], warnings: &mut Vec<String>) -> Vec<Option<i128>> {
    let mut in_order: Vec<_> = parts.iter().map(|input| &input.part).enumerate().collect();
    in_order.sort_by_key(|(_, part)| part.session.start_monotonic_ns);
    // For each boot id, its monotonic clocks: when each read 0 on the wall clock, and the first part that it timed.
    let mut clocks: FxHashMap<&str, Vec<(i128, &Part)>> = FxHashMap::default();
    let mut starts = vec![None; parts.len()];
    for (index, part @ Part { session, file, .. }) in in_order {
        if !has_start_time(part) {
            warnings.push(format!("{file} has lost its start time, so it starts with the first; --offset moves it"));
            continue;
        }
        let (wall, monotonic) = (i128::from(session.start_realtime_ns), i128::from(session.start_monotonic_ns));
        let known = clocks.entry(&session.boot_id).or_default();
        let same = known.iter().find(|(zero, _)| (wall - monotonic - zero).abs() <= SAME_CLOCK_NS);
        starts[index] = Some(same.map_or(wall, |(zero, _)| zero + monotonic));
        if same.is_none() && !session.boot_id.is_empty() {
            if let Some((zero, other)) = known.first() {
                let apart = text::duration((wall - monotonic - zero).unsigned_abs().try_into().unwrap_or(u64::MAX));
                warnings.push(format!(
                    "{file} and {} are from one host, but their clocks differ by {apart}, as with a time namespace; \
                     they are aligned by the wall clock. If that was set between their starts, use --offset",
                    other.file
                ));
            }
            known.push((wall - monotonic, part));
        }
    }
    starts
}

/// A warning about the longest time in which no part was recording, if that is notable.
fn widest_gap(parts: &[InputPart]) -> Option<String> {
    let mut parts: Vec<_> = parts.iter().map(|input| &input.part).collect();
    parts.sort_by_key(|part| part.start);
    let mut last = *parts.first()?;
    let mut gaps = Vec::new();
    for part in parts {
        gaps.push((part.start.saturating_sub(last.end), last, part));
        if part.end > last.end {
            last = part;
        }
    }
    let (gap, before, after) =
        gaps.into_iter().max_by_key(|(gap, ..)| *gap).filter(|(gap, ..)| *gap >= NOTABLE_GAP_NS)?;
    let has_one_clock = !before.session.boot_id.is_empty() && before.session.boot_id == after.session.boot_id;
    let advice = if has_one_clock {
        "is one from another run?"
    } else {
        "if they ran together, correct a host's clock with --offset"
    };
    Some(format!("{} starts {} after {} ends; {advice}", after.file, text::duration(gap), before.file))
}
