//! Reads one thread state's stack while the thread runs.
//!
//! Trying again until some chain is trusted would move time from short calls to long ones. So the first attempt decides
//! which function the sample is of, and later ones look for that function's callers.

use super::chain::{Chain, Link, Root};
use super::code_cache::CodeCache;
use super::frame::Position;
use super::innermost;
use super::known_calls::{KnownCalls, LastingCalls};
use super::memory::{Memory, ReadError, Result, if_valid};
use super::plan::{First, Plan};
use super::runtime::Runtime;
use super::search::{Recent, Search, Wanted};
use super::snapshot::{Pass, Snapshot};
use super::threads::ThreadState;
use super::validation::{Validator, Validity};
use super::walk::Walker;

/// Attempts that look for the first one's function, and attempts in all.
const SEARCH_ATTEMPTS: usize = 4;
const MAX_ATTEMPTS: usize = 10;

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
    validator: Validator,
    /// It stays empty until the thread first needs a search.
    recent: Recent,
    /// The outermost frame of the last stack.
    root: Option<Link>,
    /// By samples, where the validator's are by snapshots.
    long_calls: LastingCalls,
}

/// What one snapshot shows.
struct Attempt {
    innermost: u64,
    chain: Chain,
    validity: Validity,
    /// It is trusted for more than that the thread seemed to rest there. A fast loop can seem to, by chance.
    is_validated: bool,
    position: Option<Position>,
}

impl Attempt {
    fn is_trusted(&self) -> bool {
        self.validity.trusted == self.chain.links.len() && self.chain.has_frames()
    }
}

/// What the attempts at one sample have found so far.
#[derive(Default)]
struct Progress {
    attempts: usize,
    search: Option<Search>,
    /// Where the thread was throughout the last snapshot, if it did not move.
    rested_at: Option<Position>,
}

impl StackReader {
    /// One wrong sample would cut a long call in two. So a stack that lacks such a call is read again, and is believed
    /// only if it was then seen whole.
    pub fn read(&mut self, shared: &mut Shared, state: &ThreadState) -> Result<Outcome> {
        let mut outcome = self.read_once(shared, state)?;
        if matches!(&outcome, Outcome::Stack(chain, _) if self.long_calls.lacks_any(chain)) {
            outcome = self.read_once(shared, state)?;
        }
        if let Outcome::Stack(chain, position) = &outcome {
            if position.is_none() && self.long_calls.lacks_any(chain) {
                return Err(ReadError::Unstable);
            }
            self.long_calls.add(chain, chain.links.len());
        }
        Ok(outcome)
    }

    fn read_once(&mut self, shared: &mut Shared, state: &ThreadState) -> Result<Outcome> {
        shared.codes.begin_stack();
        self.plan.begin_sample();
        self.recent.begin_sample();
        let mut progress = Progress::default();
        while progress.attempts < MAX_ATTEMPTS {
            progress.attempts += 1;
            let snapshot = Snapshot::take(shared.memory, &shared.runtime.layout, state.address, &self.plan)?;
            if snapshot.identity() != state.identity {
                return Ok(Outcome::Replaced);
            }
            let mut walker = Walker { memory: shared.memory, runtime: shared.runtime, codes: shared.codes, snapshot };
            let outcome = self.advance(&mut walker, shared.calls, &mut progress);
            self.plan.update(&walker.snapshot);
            if let Some(outcome) = if_valid(outcome)?.flatten().or_else(|| self.settle(&mut progress, shared.codes)) {
                if let Outcome::Stack(chain, _) = &outcome {
                    self.root = chain.links.first().cloned();
                }
                return Ok(outcome);
            }
        }
        Err(ReadError::Unstable)
    }

    fn advance(
        &mut self,
        walker: &mut Walker,
        calls: &mut KnownCalls,
        progress: &mut Progress,
    ) -> Result<Option<Outcome>> {
        let Some(attempt) = self.attempt(walker, calls, progress)? else { return Ok(Some(Outcome::NoFrames)) };
        if attempt.is_trusted() && attempt.is_validated && (progress.search.is_some() || !self.recent.is_empty()) {
            self.recent.add(&attempt.chain);
        }
        let wanted = progress.search.as_ref().map_or_else(|| self.wanted(walker, &attempt), |search| search.wanted);
        if attempt.is_trusted() && wanted.is_innermost_of(&attempt.chain) {
            return Ok(Some(Outcome::Stack(attempt.chain, attempt.position)));
        }
        let Some(search) = &mut progress.search else {
            progress.search = Some(Search::new(wanted, attempt.chain, attempt.validity));
            return Ok(None);
        };
        self.validator.revalidate(walker, calls, &search.first, &mut search.validity)?;
        if let Some(chain) = search.confirmed() {
            return Ok(Some(Outcome::Stack(chain, None)));
        }
        self.look_for(wanted, walker, calls, &attempt)?;
        search.add(attempt.chain, attempt.validity.trusted);
        Ok(None)
    }

    /// Notes a chain of the wanted function, if this snapshot has it running at all: as a caller, or on the heap where
    /// it was before. What is on the heap is copied later than the pointer to it, so the two seldom agree.
    fn look_for(
        &mut self,
        wanted: Wanted,
        walker: &mut Walker,
        calls: &mut KnownCalls,
        attempt: &Attempt,
    ) -> Result<()> {
        if attempt.is_trusted() && !attempt.is_validated {
            return Ok(());
        }
        let (mut chain, mut validity) = (attempt.chain.clone(), attempt.validity);
        if wanted.end.is_none() && chain.links.iter().all(|link| link.address != wanted.address) {
            chain = walker.chain_from(wanted.address)?;
            validity = self.validator.validate(walker, calls, &chain, false)?;
            walker.add_cframes(&mut chain, false)?;
        }
        chain.links.truncate(validity.trusted);
        while !chain.links.is_empty() && !wanted.is_innermost_of(&chain) {
            chain.links.pop();
        }
        if chain.has_frames() {
            self.recent.add(&chain);
        }
        Ok(())
    }

    /// `None` if the thread has no frames.
    fn attempt(
        &mut self,
        walker: &mut Walker,
        calls: &mut KnownCalls,
        progress: &mut Progress,
    ) -> Result<Option<Attempt>> {
        let current = walker.snapshot.current_frame()?;
        let is_still = walker.snapshot.is_still(current);
        let (innermost, mut chain) = innermost::find(walker, current)?;
        // A stale `cframe` can look like that of a thread with no frames.
        if is_still && chain.root == Root::Reached && !chain.has_frames() {
            return Ok(None);
        }
        walker.add_cframes(&mut chain, is_still)?;
        let is_in_generator =
            walker.snapshot.position(innermost).is_some_and(|position| position.raw.is_in_generator());
        if is_in_generator || walker.snapshot.generator_frame(Pass::First).is_some() {
            self.plan.note_generator();
        }
        if chain.root == Root::Generator && progress.attempts > SEARCH_ATTEMPTS && !self.is_under_root(walker)? {
            chain.root = Root::Reached;
        }
        let mut validity = self.validator.validate(walker, calls, &chain, true)?;
        let position = walker.snapshot.position(current).filter(|_| is_still || innermost == current);
        // A thread that has not moved in two snapshots is where it seems to be, even if that is at a return.
        let last = std::mem::replace(&mut progress.rested_at, position.filter(|_| is_still));
        let mut must_be_live = chain.links.iter().rev().skip(usize::from(innermost == current));
        let is_believable = chain.is_rooted() && must_be_live.all(|link| link.is_live);
        let is_validated = validity.trusted == chain.links.len();
        if last.is_some() && last == progress.rested_at && is_believable && walker.is_unchanged(&chain) {
            validity.trusted = chain.links.len();
        }
        Ok(Some(Attempt { innermost, chain, validity, is_validated, position }))
    }

    /// Whether the last stack's outermost frame still runs, so that a generator with no caller must have yielded.
    fn is_under_root(&self, walker: &mut Walker) -> Result<bool> {
        let Some(root) = &self.root else { return Ok(false) };
        let now = walker.chain_from(root.address)?;
        Ok(now.root == Root::Reached
            && now.innermost().is_some_and(|link| link.is_live && link.code_id == root.code_id))
    }

    /// What is left to give, when the wanted function has not been trusted.
    fn settle(&self, progress: &mut Progress, codes: &CodeCache) -> Option<Outcome> {
        let search = progress.search.as_mut().filter(|_| progress.attempts > 1)?;
        let is_last = progress.attempts >= SEARCH_ATTEMPTS;
        let chain = match search.among(&self.recent, |chain| self.validator.still_fits(chain, codes), is_last) {
            None if is_last => search.next_best(|chain| self.validator.proven_len(chain))?,
            found => found?,
        };
        Some(Outcome::Stack(chain, None))
    }

    /// The id of the code that has this instruction, if it is that of a recent innermost frame.
    fn code_at(&self, walker: &Walker, instruction: u64) -> Option<u64> {
        let mut codes = self.recent.innermost_links().filter_map(|link| walker.codes.cached(link.raw.code));
        codes.find(|code| code.has_instruction(&walker.runtime.layout, instruction)).map(|code| code.id)
    }

    /// What the first attempt says of the innermost frame.
    fn wanted(&self, walker: &mut Walker, attempt: &Attempt) -> Wanted {
        let address = attempt.innermost;
        let stack = walker.snapshot.data_stack().filter(|stack| (stack.chunk..stack.top).contains(&address));
        let is_state_first = walker.snapshot.first == First::ThreadState;
        let code_id = match attempt.chain.innermost().filter(|link| link.address == address) {
            // A frame that ends above the top is a later call's. One that ends below may only be making a call.
            Some(link) if is_state_first && stack.is_some_and(|stack| link.end > stack.top) => None,
            Some(link) => Some(link.code_id),
            // From 3.14 a frame that has returned has no code, but its instruction is still in that.
            None => walker.snapshot.position(address).and_then(|cleared| self.code_at(walker, cleared.raw.instruction)),
        };
        Wanted { address, code_id, end: stack.map(|stack| stack.top) }
    }
}
