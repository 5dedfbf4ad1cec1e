//! A program's arguments, stored so that long command lines can share what they have in common.

use std::fmt::{self, Debug, Formatter};
use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashSet};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A block may end once it has this many bytes. A smaller one is not worth sharing.
const MIN_BLOCK_BYTES: usize = 256;
/// A block ends before the word that would take it past this size.
const MAX_BLOCK_BYTES: usize = 8192;
/// One word in this many ends a block. The word decides, and not its position, so two commands that differ in one place
/// have equal blocks before and after it.
const WORDS_PER_CUT: u64 = 32;

/// A list of words, in blocks of words that each end in a NUL.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Arguments(Box<[Arc<str>]>);

impl Arguments {
    /// The words, the program's name first.
    pub fn iter(&self) -> impl Iterator<Item = &str> + Clone {
        self.blocks().flat_map(Self::words_of)
    }

    /// The word at `index`.
    pub fn get(&self, index: usize) -> Option<&str> {
        self.iter().nth(index)
    }

    /// Whether there are no words.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn blocks(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.iter().map(|block| &**block)
    }

    pub(crate) fn words_of(block: &str) -> impl Iterator<Item = &str> + Clone {
        block.split_terminator('\0')
    }

    /// Replaces each block with an equal one from `known`, or adds it there.
    pub(crate) fn share_blocks(&mut self, known: &mut FxHashSet<Arc<str>>) {
        for block in self.0.iter_mut().filter(|block| block.len() >= MIN_BLOCK_BYTES) {
            match known.get(block) {
                Some(equal) => *block = equal.clone(),
                None => {
                    known.insert(block.clone());
                }
            }
        }
    }
}

impl<S: AsRef<str>> FromIterator<S> for Arguments {
    fn from_iter<I: IntoIterator<Item = S>>(words: I) -> Self {
        let (mut blocks, mut block) = (Vec::new(), String::new());
        for word in words {
            let word = word.as_ref();
            if !block.is_empty() && block.len() + word.len() >= MAX_BLOCK_BYTES {
                blocks.push(std::mem::take(&mut block).into());
            }
            block.extend([word, "\0"]);
            if block.len() >= MIN_BLOCK_BYTES && FxBuildHasher.hash_one(word).is_multiple_of(WORDS_PER_CUT) {
                blocks.push(std::mem::take(&mut block).into());
            }
        }
        blocks.extend((!block.is_empty()).then(|| block.into()));
        Self(blocks.into())
    }
}

impl Debug for Arguments {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

impl Serialize for Arguments {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl<'de> Deserialize<'de> for Arguments {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::<String>::deserialize(deserializer).map(Self::from_iter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_that_differ_in_one_word_share_the_rest() {
        let flags = Vec::from_iter((0..10_000).map(|number| format!("-Dflag{number}")));
        let (mut known, mut words) = (FxHashSet::default(), Vec::new());
        for run in 0..100 {
            words = [&["cc".into(), String::new(), "x".repeat(run)], &flags[..], &["y".repeat(20_000)]].concat();
            Arguments::from_iter(&words).share_blocks(&mut known);
        }
        assert_eq!(Vec::from_iter(Arguments::from_iter(&words).iter()), words);
        let bytes: usize = known.iter().map(|block| block.len()).sum();
        assert!(bytes < 3 * words.concat().len(), "{bytes}");
    }
}
