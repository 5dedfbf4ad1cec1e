//! Decides how much of a chain can be trusted.
//!
//! A copy can be torn: its outer frames from before a return, and its inner ones from after the next call. A call is
//! trusted if it has lasted through several snapshots. A briefer one is trusted if its frame had not returned, and if
//! it is consistent with what is known of its callers.

use super::chain::Chain;
use super::code_cache::CodeCache;
use super::known_calls::{KnownCalls, LastingCalls};
use super::memory::Result;
use super::name_check::NameCheck;
use super::snapshot::{Pass, Snapshot};
use super::walk::Walker;

/// Counts of a chain's links, from the outermost.
#[derive(Clone, Copy, Default)]
pub struct Validity {
    pub trusted: usize,
    /// Only by lasting can the links beyond these come to be trusted.
    pub consistent: usize,
}

/// One thread's.
#[derive(Default)]
pub struct Validator {
    lasting: LastingCalls,
    names: NameCheck,
}

impl Validator {
    /// Validates a chain of the walker's snapshot, and learns from it. Only one that `is_current` counts as lasting.
    pub fn validate(
        &mut self,
        walker: &mut Walker,
        calls: &mut KnownCalls,
        chain: &Chain,
        is_current: bool,
    ) -> Result<Validity> {
        if !chain.has_live_root() {
            return Ok(Validity::default());
        }
        let stable = walker.stable_len(chain, Pass::Second)?;
        if is_current {
            self.lasting.add(chain, stable);
        }
        let proven = self.lasting.proven_len(chain);
        let mut consistent = self.names.consistent_len(chain, proven, walker.codes);
        if is_current {
            consistent = consistent.min(len_within_top(&walker.snapshot, chain).max(proven));
        }
        calls.learn(chain, stable.min(consistent));
        Ok(Validity { trusted: calls.trusted_len(chain, stable, proven).min(consistent), consistent })
    }

    /// Whether a chain that was trusted before could be the thread's now: the thread has been within its outer calls
    /// through the last snapshots, and its inner ones are still consistent.
    pub fn still_fits(&self, chain: &Chain, codes: &CodeCache) -> bool {
        self.lasting.is_within(chain) && !self.names.is_inconsistent(chain, self.lasting.proven_len(chain), codes)
    }

    /// How many of the chain's links have lasted through the last snapshots.
    pub fn proven_len(&self, chain: &Chain) -> usize {
        self.lasting.proven_len(chain)
    }

    /// Validates an earlier snapshot's chain again. The walker's has the places that the earlier one read late.
    pub fn revalidate(
        &self,
        walker: &mut Walker,
        calls: &KnownCalls,
        chain: &Chain,
        validity: &mut Validity,
    ) -> Result<()> {
        if chain.has_live_root() {
            let (stable, proven) = (walker.stable_len(chain, Pass::First)?, self.lasting.proven_len(chain));
            let trusted = calls.trusted_len(chain, stable, proven).min(validity.consistent.max(proven));
            validity.trusted = validity.trusted.max(trusted);
        }
        Ok(())
    }
}

/// The thread state has both a running generator and the top of the data stack at that instant. A frame that ends
/// elsewhere is not the one that ran the generator. Returns the count of links before such a frame.
fn len_within_top(snapshot: &Snapshot, chain: &Chain) -> usize {
    let is_in_generator = chain.innermost().is_some_and(|link| link.raw.is_in_generator());
    let top = snapshot.data_stack().filter(|_| is_in_generator).map(|stack| stack.top);
    let last = chain.links.iter().rposition(|link| link.raw.is_on_data_stack());
    last.filter(|&last| top.is_some_and(|top| chain.links[last].end != top)).unwrap_or(chain.links.len())
}
