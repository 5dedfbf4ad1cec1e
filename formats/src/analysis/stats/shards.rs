//! Divides names among several passes over the file, when there are too many for the memory of one.

use std::hash::{DefaultHasher, Hasher};
use std::io;
use std::ops::Range;

use crate::model::{Kind, Label};

/// What the groups of one shard may take.
const MAX_BYTES: u64 = 96 << 20;
/// What a group takes, apart from the text of its key.
const GROUP_BYTES: u64 = 320;
const HASHES: u64 = 1 << 32;

/// The names whose hashes are in a range.
pub(crate) struct Shard {
    hashes: Range<u64>,
    bytes: u64,
}

#[derive(Debug, thiserror::Error)]
#[error("the shard has too many names")]
struct Full;

impl Shard {
    /// Labels that share a row in any report are in the same shard.
    #[inline(always)]
    pub fn has(&self, label: &Label) -> bool {
        self.hashes == (0..HASHES) || self.hashes.contains(&hash(label))
    }

    /// Counts a new group. The error is for [`for_each`], which then tries fewer names.
    pub fn add_group(&mut self, names: &[String]) -> io::Result<()> {
        self.bytes += GROUP_BYTES + names.iter().map(|name| name.len() as u64).sum::<u64>();
        let can_split = self.hashes.end - self.hashes.start > 1;
        if self.bytes > MAX_BYTES && can_split { Err(io::Error::other(Full)) } else { Ok(()) }
    }
}

fn hash(label: &Label) -> u64 {
    let mut hasher = DefaultHasher::new();
    if matches!(label.kind, Kind::PushPop | Kind::StartEnd) {
        hasher.write(label.domain.as_bytes());
        hasher.write(b":");
    }
    hasher.write(label.name.as_bytes());
    hasher.finish() % HASHES
}

/// Calls `work` with shards that have each name once. Most recordings need one. `work` must have no effect until it has
/// added all of its groups.
pub(crate) fn for_each(mut work: impl FnMut(&mut Shard) -> io::Result<()>) -> io::Result<()> {
    let (mut start, mut width) = (0, HASHES);
    while start < HASHES {
        let mut shard = Shard { hashes: start..HASHES.min(start + width), bytes: 0 };
        match work(&mut shard) {
            Err(error) if error.get_ref().is_some_and(|cause| cause.is::<Full>()) => width = width.div_ceil(4),
            Err(error) => return Err(error),
            Ok(()) => {
                start = shard.hashes.end;
                // The next one is to be nine tenths full.
                let growth = 0.9 * MAX_BYTES as f64 / shard.bytes.max(1) as f64;
                width = ((width as f64 * growth.min(4.0)) as u64).clamp(1, HASHES);
            }
        }
    }
    Ok(())
}
