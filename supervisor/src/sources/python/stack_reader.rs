//! Reads one thread state's stack while the thread runs.
//!
//! A copy can be torn: its outer frames from before a return, and its inner ones from after the next call. A chain is
//! trusted if a second copy has the same calls, or if the calls that differ have been seen that way before.
//!
//! Trying again until some chain is trusted would move time from short calls to long ones. So the first attempt decides
//! which function the sample is of, and later ones look for that function's callers.

use std::collections::VecDeque;

use super::chain::{Chain, KnownCalls, Link, Root};
use super::code_cache::CodeCache;
use super::memory::{Memory, ReadError, Result, if_valid};
use super::runtime::Runtime;
use super::snapshot::{Pass, Plan, Position, Snapshot};
use super::threads::ThreadState;
use super::walk::Walker;

/// Attempts that look for the first one's function, and attempts in all.
const SEARCH_ATTEMPTS: usize = 4;
const MAX_ATTEMPTS: usize = 12;
const MAX_RECENT_CHAINS: usize = 32;
const MAX_RECENT_DEPTH: usize = 256;

/// What the threads of a process share.
pub struct Shared<'a> {
    pub memory: &'a dyn Memory,
    pub runtime: &'a Runtime,
    pub codes: &'a mut CodeCache,
    pub calls: &'a mut KnownCalls,
}

pub enum Outcome {
    Stack(Chain, Option<Position>),
    NoFrames,
    /// Another thread state, or none, is at the address now.
    Replaced,
}

#[derive(Default)]
pub struct StackReader {
    plan: Plan,
    /// Trusted chains that a search came across, newest first, with different innermost frames.
    recent: VecDeque<Chain>,
}

/// What the attempts at one sample have found so far.
#[derive(Default)]
struct Search {
    /// The first chain that had a function. It was not trusted, or not all of it.
    first: Option<Chain>,
    /// How much of `first` is trusted.
    trusted_len: usize,
    /// The first trusted chain of another function.
    other: Option<Chain>,
    /// The outer links that every trusted chain has had.
    constant: Option<Vec<Link>>,
    last_position: Option<Position>,
}

impl StackReader {
    pub fn read(&mut self, shared: &mut Shared, state: &ThreadState) -> Result<Outcome> {
        shared.codes.begin_stack();
        let mut search = Search::default();
        for attempt in 1..=MAX_ATTEMPTS {
            let snapshot = Snapshot::take(shared.memory, &shared.runtime.layout, state.address, &self.plan)?;
            if snapshot.identity() != state.identity {
                return Ok(Outcome::Replaced);
            }
            let mut walker = Walker { memory: shared.memory, runtime: shared.runtime, codes: shared.codes, snapshot };
            let outcome = self.attempt(&mut walker, shared.calls, &mut search, attempt == MAX_ATTEMPTS);
            self.plan.update(&walker.snapshot);
            if let Some(outcome) = if_valid(outcome)?.flatten() {
                return Ok(outcome);
            }
            if attempt >= SEARCH_ATTEMPTS
                && let Some(chain) = self.settle(&mut search)
            {
                return Ok(Outcome::Stack(chain, None));
            }
        }
        Err(ReadError::Unstable)
    }

    fn attempt(
        &mut self,
        walker: &mut Walker,
        calls: &mut KnownCalls,
        search: &mut Search,
        is_last: bool,
    ) -> Result<Option<Outcome>> {
        let current = walker.snapshot.current_frame()?;
        let position = walker.snapshot.position(current);
        let has_stayed = position.is_some() && std::mem::replace(&mut search.last_position, position) == position;
        let mut chain = walker.current_chain(current)?;
        if chain.root == Root::Reached && chain.links.iter().all(|link| link.frame.is_none()) {
            // A stale `cframe` can look like that of a thread with no frames.
            return Ok(walker.snapshot.is_still(current).then_some(Outcome::NoFrames));
        }
        walker.add_cframes(&mut chain, position.is_some())?;
        if is_last && chain.root == Root::Generator {
            chain.root = Root::Reached;
        }
        let trusted_len = trusted_len(walker, calls, &chain, Pass::Second)?;
        let is_trusted = trusted_len > 0 && trusted_len == chain.links.len();
        // A thread that has not moved in two snapshots is where it seems to be, however odd that is.
        let is_at_rest = has_stayed && chain.root != Root::Broken;
        let Some(first) = &search.first else {
            if is_trusted || is_at_rest {
                return Ok(Some(Outcome::Stack(chain, position)));
            }
            if chain.innermost().is_some_and(|link| link.code_id != 0) {
                (search.first, search.trusted_len) = (Some(chain), trusted_len);
            }
            return Ok(None);
        };
        if (is_trusted || is_at_rest) && has_same_innermost(first, &chain) {
            self.remember(&chain);
            return Ok(Some(Outcome::Stack(chain, position)));
        }
        if let Some(found) = self.find_first(walker, calls, search, current)? {
            return Ok(Some(Outcome::Stack(found, None)));
        }
        if is_trusted || is_at_rest {
            self.remember(&chain);
            search.add_other(chain);
        }
        Ok(None)
    }

    /// A trusted chain of the first attempt's function, from a snapshot that began in another.
    fn find_first(
        &mut self,
        walker: &mut Walker,
        calls: &mut KnownCalls,
        search: &mut Search,
        current: u64,
    ) -> Result<Option<Chain>> {
        let Some(first) = &search.first else { return Ok(None) };
        search.trusted_len = search.trusted_len.max(trusted_len(walker, calls, first, Pass::First)?);
        if search.trusted_len == first.links.len() {
            return Ok(search.first.take());
        }
        let Some(wanted) = first.innermost().filter(|link| link.address != current) else { return Ok(None) };
        // Frames above the top of the data stack are not to be believed, whatever they hold.
        if wanted.raw.is_on_data_stack() {
            return Ok(None);
        }
        let mut chain = walker.chain_from(wanted.address)?;
        if !has_same_innermost(first, &chain) || trusted_len(walker, calls, &chain, Pass::Second)? < chain.links.len() {
            return Ok(None);
        }
        walker.add_cframes(&mut chain, false)?;
        self.remember(&chain);
        Ok(Some(chain))
    }

    /// The next best, when the first attempt's function has not been seen again.
    fn settle(&self, search: &mut Search) -> Option<Chain> {
        let first = search.first.as_mut()?;
        // An earlier chain of it will do, if the thread has been within that chain's outer calls all the while.
        if let Some(constant) = &search.constant {
            let code_of = |chain: &Chain| chain.innermost().map(|link| link.code_id);
            let fits = |chain: &&Chain| {
                code_of(chain) == code_of(first) && common_len(&chain.links, constant) == constant.len()
            };
            let exact = self.recent.iter().filter(fits).find(|chain| has_same_innermost(chain, first));
            if let Some(chain) = exact.or_else(|| self.recent.iter().find(fits)) {
                return Some(chain.clone());
            }
        }
        if first.links[..search.trusted_len].iter().any(|link| link.frame.is_some()) {
            first.links.truncate(search.trusted_len);
            return search.first.take();
        }
        search.other.take()
    }

    fn remember(&mut self, chain: &Chain) {
        if chain.links.len() <= MAX_RECENT_DEPTH {
            self.recent.retain(|other| !has_same_innermost(other, chain));
            self.recent.truncate(MAX_RECENT_CHAINS - 1);
            self.recent.push_front(chain.clone());
        }
    }
}

impl Search {
    fn add_other(&mut self, chain: Chain) {
        let callers = &chain.links[..chain.links.len().saturating_sub(1)];
        match &mut self.constant {
            Some(constant) => constant.truncate(common_len(constant, callers)),
            None => self.constant = Some(callers.to_vec()),
        }
        self.other.get_or_insert(chain);
    }
}

fn trusted_len(walker: &mut Walker, calls: &mut KnownCalls, chain: &Chain, later: Pass) -> Result<usize> {
    Ok(if chain.is_rooted() { calls.trusted_len(chain, walker.stable_len(chain, later)?) } else { 0 })
}

fn has_same_innermost(a: &Chain, b: &Chain) -> bool {
    a.innermost().zip(b.innermost()).is_some_and(|(a, b)| (a.address, a.code_id) == (b.address, b.code_id))
}

fn common_len(a: &[Link], b: &[Link]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a.is_same_site(b)).count()
}
