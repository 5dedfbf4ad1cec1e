//! Recordings get shared, and environments and command lines hold secrets. docs/secrets.md says what is masked.
//!
//! A command line is searched as one string, with a NUL between arguments. Three tables each find ranges in it:
//! `names`, `signatures` and `tools`. None parses the line: each looks only around what it has matched, so it works at
//! any depth of `sh -c`, `ssh` and JSON, and a stray quote elsewhere does not mislead it.

mod lazy;
mod names;
mod quoting;
mod signatures;
mod tools;
mod values;

use std::ops::Range;
use std::sync::Arc;

use memchr::memmem;

use super::text;

/// The only variables whose values are stored.
pub const KEPT_VARIABLES: [&str; 7] = [
    "RANK",
    "LOCAL_RANK",
    "WORLD_SIZE",
    "SLURM_PROCID",
    "SLURM_JOB_ID",
    "OMPI_COMM_WORLD_RANK",
    "CUDA_VISIBLE_DEVICES",
];

/// Where a rank may be found, the innermost launcher's first.
pub const RANK_VARIABLES: [&str; 4] = ["RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID", "LOCAL_RANK"];

const MASK: &[u8] = b"***";
/// Completes a token or a URL's password that was cut, so that it has its shape again.
const CONTINUATION: &[u8] = b"A0A0A0A0A0A0A0A0A0A0A0A0A0A0A0A0A0A0A0A0@";
/// How many of a program's secrets are remembered. Each is searched for in every title, so this bounds the cost.
const MAX_KNOWN_SECRETS: usize = 32;
/// A shorter secret would turn up in a title by chance.
const MIN_KNOWN_SECRET_BYTES: usize = 4;

/// The arguments in `cmdline`, where each ends with a NUL, with their secrets masked.
pub fn mask_arguments(cmdline: &[u8]) -> Vec<String> {
    Secrets::take_from(cmdline).1
}

/// A path as text. A program may pass a URL, password and all, where a path belongs. One that ends in `...` was cut.
pub fn mask_path(path: &[u8]) -> String {
    let Some(colon) = memmem::find(path, b":/") else { return text::from_bytes(path) };
    // Path libraries make one slash of two.
    let (scheme, rest) = path.split_at(colon + 1);
    let url = [scheme, if rest.starts_with(b"//") { b"" } else { b"/" }, rest].concat();
    let masked = match url.strip_suffix(b"...") {
        Some(start) => Secrets::default().mask_cut_title(start) + "...",
        None => Secrets::default().mask_title(&url),
    };
    if masked.as_bytes() == url { text::from_bytes(path) } else { masked }
}

/// The secrets in a program's arguments. Its title may repeat one without the option that showed what it was.
#[derive(Clone, Default)]
pub struct Secrets(Arc<[Vec<u8>]>);

impl Secrets {
    /// Finds the secrets in `cmdline`. Also returns the masked arguments, as [`mask_arguments`] does.
    pub fn take_from(cmdline: &[u8]) -> (Self, Vec<String>) {
        let ranges = find_secrets(cmdline);
        let values = ranges.iter().map(|range| &cmdline[range.clone()]);
        let known = values.filter(|value| value.len() >= MIN_KNOWN_SECRET_BYTES).take(MAX_KNOWN_SECRETS);
        (Self(known.map(<[u8]>::to_vec).collect()), split(&mask(cmdline, ranges)))
    }

    /// Masks the `cmdline` of a process that has written over its arguments.
    pub fn mask_title(&self, cmdline: &[u8]) -> String {
        let mut ranges = find_secrets(cmdline);
        ranges.extend(self.occurrences(cmdline));
        split(&mask(cmdline, ranges)).join(" ")
    }

    /// Masks the start of a title, which may end in the middle of a secret.
    pub fn mask_cut_title(&self, start: &[u8]) -> String {
        let mut ranges = find_secrets(&[start, CONTINUATION].concat());
        ranges.extend(self.occurrences(start));
        let begins_secret = |at: &usize| self.0.iter().any(|secret| secret.starts_with(&start[*at..]));
        ranges.extend((0..start.len().saturating_sub(1)).find(begins_secret).map(|at| at..start.len()));
        text::from_bytes(&mask(start, ranges))
    }

    fn occurrences(&self, line: &[u8]) -> impl Iterator<Item = Range<usize>> {
        self.0.iter().flat_map(move |secret| memmem::find_iter(line, secret).map(|at| at..at + secret.len()))
    }
}

/// The ranges of the secrets in `line`, in no order. Some may overlap.
fn find_secrets(line: &[u8]) -> Vec<Range<usize>> {
    let by_tool = tools::find(line);
    let mut secrets = values::find(line, &by_tool.harmless_options);
    secrets.extend(by_tool.secrets);
    secrets.extend(signatures::find(line));
    secrets
}

fn mask(line: &[u8], mut ranges: Vec<Range<usize>>) -> Vec<u8> {
    ranges.retain(|range| !range.is_empty() && range.start < line.len());
    ranges.sort_unstable_by_key(|range| range.start);
    let (mut masked, mut copied) = (Vec::with_capacity(line.len()), 0);
    for range in ranges {
        if range.start > copied || masked.is_empty() {
            masked.extend(&line[copied..range.start]);
            masked.extend(MASK);
        }
        copied = copied.max(range.end.min(line.len()));
    }
    masked.extend(&line[copied..]);
    masked
}

fn split(cmdline: &[u8]) -> Vec<String> {
    let arguments = cmdline.split_inclusive(|&byte| byte == 0);
    arguments.map(|argument| text::from_bytes(argument.strip_suffix(&[0]).unwrap_or(argument))).collect()
}
