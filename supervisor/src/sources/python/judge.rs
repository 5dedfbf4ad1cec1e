//! Decides how much of a chain can be trusted.
//!
//! A copy can be torn: its outer frames from before a return, and its inner ones from after the next call. A call is
//! trusted if it has lasted through several snapshots. A briefer one is trusted if its frame had not returned, and if
//! nothing that is known of its callers speaks against it.

use super::chain::Chain;
use super::code_cache::CodeCache;
use super::known_calls::{KnownCalls, LastingCalls};
use super::memory::Result;
use super::mentions::Mentions;
use super::snapshot::{Pass, Snapshot};
use super::walk::Walker;

/// Counts of a chain's links, from the outermost.
#[derive(Clone, Copy, Default)]
pub struct Verdict {
    pub trusted: usize,
    /// Only by lasting can the links beyond these come to be trusted.
    pub undoubted: usize,
}

/// One thread's.
#[derive(Default)]
pub struct Judge {
    lasting: LastingCalls,
    mentions: Mentions,
}

impl Judge {
    /// Judges a chain of the walker's snapshot, and learns from it. Only the chain that `is_current` counts as lasting.
    pub fn judge(
        &mut self,
        walker: &mut Walker,
        calls: &mut KnownCalls,
        chain: &Chain,
        is_current: bool,
    ) -> Result<Verdict> {
        if !chain.has_live_root() {
            return Ok(Verdict::default());
        }
        let stable = walker.stable_len(chain, Pass::Second)?;
        if is_current {
            self.lasting.add(chain, stable);
        }
        let proven = self.lasting.proven_len(chain);
        let mut undoubted = self.mentions.undoubted_len(chain, proven, walker.codes);
        if is_current {
            undoubted = undoubted.min(len_within_top(&walker.snapshot, chain).max(proven));
        }
        calls.learn(chain, stable.min(undoubted));
        Ok(Verdict { trusted: calls.trusted_len(chain, stable, proven).min(undoubted), undoubted })
    }

    /// Whether a chain that was trusted before could be the thread's now: the thread has been within its outer calls
    /// through the last snapshots, and nothing has come to speak against its inner ones.
    pub fn still_fits(&self, chain: &Chain, codes: &CodeCache) -> bool {
        self.lasting.is_within(chain) && !self.mentions.speak_against(chain, self.lasting.proven_len(chain), codes)
    }

    /// Judges an earlier snapshot's chain again. The walker's has the places that the earlier one read late.
    pub fn review(&self, walker: &mut Walker, calls: &KnownCalls, chain: &Chain, verdict: &mut Verdict) -> Result<()> {
        if chain.has_live_root() {
            let (stable, proven) = (walker.stable_len(chain, Pass::First)?, self.lasting.proven_len(chain));
            let trusted = calls.trusted_len(chain, stable, proven).min(verdict.undoubted.max(proven));
            verdict.trusted = verdict.trusted.max(trusted);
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
