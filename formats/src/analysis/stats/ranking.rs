//! Sorts a report's groups, in temporary files if they are too many for memory.

use std::cmp::Reverse;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::query::Owner;

/// Groups go to a file once they take this much.
const MAX_BYTES: usize = 24 << 20;
/// What the allocations of a key take, apart from its text.
const KEY_BYTES: usize = 128;

/// What a group is known by: the cells that name it, and whose it is.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Key {
    pub names: Vec<String>,
    pub owner: Owner,
}

/// A group, with the figures that its row needs.
#[derive(Serialize, Deserialize)]
pub(crate) struct Ranked<T> {
    /// The highest comes first.
    pub weight: u64,
    pub key: Key,
    pub figures: T,
}

impl<T> Ranked<T> {
    fn order(&self) -> (Reverse<u64>, &Key) {
        (Reverse(self.weight), &self.key)
    }
}

pub(crate) struct Ranking<T> {
    in_memory: Vec<Ranked<T>>,
    bytes: usize,
    /// Each has sorted groups, and this many.
    files: Vec<(File, usize)>,
}

impl<T> Default for Ranking<T> {
    fn default() -> Self {
        Self { in_memory: Vec::new(), bytes: 0, files: Vec::new() }
    }
}

impl<T: Serialize + DeserializeOwned + 'static> Ranking<T> {
    pub fn add(&mut self, group: Ranked<T>) -> io::Result<()> {
        self.bytes += size_of::<Ranked<T>>() + KEY_BYTES + group.key.names.iter().map(String::len).sum::<usize>();
        self.in_memory.push(group);
        if self.bytes > MAX_BYTES {
            self.move_to_file().map_err(|error| {
                let folder = std::env::temp_dir();
                let advice = "make room there, or set TMPDIR to another folder";
                io::Error::other(format!("cannot sort the rows in {}: {error}; {advice}", folder.display()))
            })?;
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.in_memory.len() + self.files.iter().map(|(_, count)| count).sum::<usize>()
    }

    fn sort(&mut self) {
        self.in_memory.sort_unstable_by(|a, b| a.order().cmp(&b.order()));
    }

    fn move_to_file(&mut self) -> io::Result<()> {
        self.sort();
        let (mut out, count) = (BufWriter::new(tempfile::tempfile()?), self.in_memory.len());
        for group in self.in_memory.drain(..) {
            let bytes = postcard::to_stdvec(&group).map_err(io::Error::other)?;
            out.write_all(&bytes.len().to_ne_bytes())?;
            out.write_all(&bytes)?;
        }
        let mut file = out.into_inner()?;
        file.rewind()?;
        self.files.push((file, count));
        self.bytes = 0;
        Ok(())
    }

    /// The groups, the heaviest first.
    pub fn into_sorted(mut self) -> impl Iterator<Item = io::Result<Ranked<T>>> {
        self.sort();
        let mut runs: Vec<Box<dyn Iterator<Item = _>>> = vec![Box::new(self.in_memory.into_iter().map(Ok))];
        for (file, count) in self.files {
            let mut file = BufReader::new(file);
            runs.push(Box::new((0..count).map(move |_| read(&mut file))));
        }
        runs.into_iter().kmerge_by(|a: &io::Result<Ranked<T>>, b| match (a, b) {
            (Ok(a), Ok(b)) => a.order() < b.order(),
            (a, _) => a.is_err(),
        })
    }
}

fn read<T: DeserializeOwned>(file: &mut impl Read) -> io::Result<T> {
    let mut len = [0; size_of::<usize>()];
    file.read_exact(&mut len)?;
    let mut bytes = vec![0; usize::from_ne_bytes(len)];
    file.read_exact(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}
