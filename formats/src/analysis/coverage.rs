//! The head of `explain`: where a recording comes from, and which stretches of time it holds.

use crate::file::Recording;
use crate::model::Part;
use crate::model::text::{counted, duration, instant, listed};

const LISTED: usize = 4;

/// The sentences to print. There are none for a recording of one whole run.
pub(super) fn sentences(recording: &Recording) -> Vec<String> {
    [sources(recording), damaged_sources(recording), windows(recording), kept(recording)]
        .into_iter()
        .flatten()
        .collect()
}

fn sources(recording: &Recording) -> Option<String> {
    let (parts, hosts) = (counted(recording.parts().len() as u64, "recording"), recording.hosts());
    recording.is_merged().then(|| match hosts {
        [host] => format!("Merged from {parts} on {host}."),
        _ => format!("Merged from {parts} on {}: {}.", counted(hosts.len() as u64, "host"), listed(hosts, LISTED)),
    })
}

fn damaged_sources(recording: &Recording) -> Option<String> {
    let damaged = recording.parts().iter().filter(|part| part.unfinished || part.skipped_bytes > 0);
    let files: Vec<_> = damaged.map(|part| &part.file).collect();
    (!files.is_empty()).then(|| format!("Damaged or unfinished when merged: {}.", listed(&files, LISTED)))
}

fn windows(recording: &Recording) -> Option<String> {
    let windows = Vec::from_iter(recording.windows().map(|window| {
        let (start, end) = (window.start, window.end.unwrap_or(recording.end()));
        let length = end.saturating_sub(start);
        format!("{} from {}", duration(length), instant(start, length))
    }));
    let count = counted(windows.len() as u64, "window");
    match windows.len() {
        0 if !recording.captured().is_empty() => None,
        0 if kept(recording).is_some() => Some("No window was open in the part that was kept.".to_owned()),
        0 => Some("Nothing was captured: no window opened.".to_owned()),
        _ => Some(format!("Captured {count}: {}.", listed(&windows, LISTED))),
    }
}

fn kept(recording: &Recording) -> Option<String> {
    let cut = |part: &Part| part.kept_from.filter(|&from| from > part.start).zip(part.session.keep_ns);
    let (from, keep_ns) = recording.parts().iter().filter_map(cut).min()?;
    let files: Vec<_> = recording.parts().iter().filter(|part| cut(part).is_some()).map(|part| &part.file).collect();
    let of =
        if files.len() < recording.parts().len() { format!(" of {}", listed(&files, LISTED)) } else { String::new() };
    Some(format!("Only the last {}{of} were kept, from {}.", duration(keep_ns), instant(from, keep_ns)))
}
