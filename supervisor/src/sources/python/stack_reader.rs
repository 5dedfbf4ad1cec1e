//! Reads one thread state's stack while the thread runs.
//!
//! A copy can be torn: its outer frames from before a return, and its inner ones from after the next call. A chain is
//! trusted if its frames had not returned and fit what their sites are known to call, or if it lasts through several
//! snapshots.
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
    lasting: LastingCalls,
    /// It stays empty until the thread first needs a search.
    recent: Recent,
    /// The outermost frame of the last stack.
    root: Option<Link>,
}

/// What one snapshot shows.
struct Attempt {
    innermost: u64,
    chain: Chain,
    trusted_len: usize,
    position: Option<Position>,
}

impl Attempt {
    fn is_trusted(&self) -> bool {
        self.trusted_len == self.chain.links.len() && self.chain.has_frames()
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
    pub fn read(&mut self, shared: &mut Shared, state: &ThreadState) -> Result<Outcome> {
        shared.codes.begin_stack();
        self.plan.begin_sample();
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
            if let Some(outcome) = if_valid(outcome)?.flatten().or_else(|| self.settle(&mut progress)) {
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
        if attempt.is_trusted() && (progress.search.is_some() || !self.recent.is_empty()) {
            self.recent.add(&attempt.chain);
        }
        let wanted = progress.search.as_ref().map_or_else(|| wanted(walker, &attempt), |search| search.wanted);
        if attempt.is_trusted() && wanted.is_innermost_of(&attempt.chain) {
            return Ok(Some(Outcome::Stack(attempt.chain, attempt.position)));
        }
        let Some(search) = &mut progress.search else {
            progress.search = Some(Search::new(wanted, attempt.chain, attempt.trusted_len));
            return Ok(None);
        };
        // This snapshot has the places that the first one read late, so it may confirm more of the first chain.
        if search.first.has_live_root() {
            let stable = walker.stable_len(&search.first, Pass::First)?;
            let proven = self.lasting.proven_len(&search.first);
            search.trusted_len = search.trusted_len.max(calls.trusted_len(&search.first, stable, proven));
        }
        if search.trusted_len == search.first.links.len()
            && wanted.is_innermost_of(&search.first)
            && search.first.has_frames()
        {
            return Ok(Some(Outcome::Stack(search.first.clone(), None)));
        }
        // The wanted function may be running again, and calling another.
        let mut chain = attempt.chain.clone();
        while chain.links.len() > attempt.trusted_len || !chain.links.is_empty() && !wanted.is_innermost_of(&chain) {
            chain.links.pop();
        }
        if chain.has_frames() {
            self.recent.add(&chain);
        }
        search.add(attempt.chain, attempt.trusted_len);
        Ok(None)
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
        if walker.snapshot.position(innermost).is_some_and(|position| position.raw.is_in_generator()) {
            self.plan.note_generator();
        }
        if chain.root == Root::Generator && progress.attempts > SEARCH_ATTEMPTS && !self.is_under_root(walker)? {
            chain.root = Root::Reached;
        }
        let mut trusted_len = 0;
        if chain.has_live_root() {
            let stable = walker.stable_len(&chain, Pass::Second)?;
            calls.learn(&chain, stable);
            self.lasting.add(&chain, stable);
            trusted_len = calls.trusted_len(&chain, stable, self.lasting.proven_len(&chain));
        }
        let position = walker.snapshot.position(current).filter(|_| is_still || innermost == current);
        // A thread that has not moved in two snapshots is where it seems to be, even if that is at a return.
        let last = std::mem::replace(&mut progress.rested_at, position.filter(|_| is_still));
        if last.is_some() && last == progress.rested_at && chain.is_rooted() && walker.is_unchanged(&chain) {
            trusted_len = chain.links.len();
        }
        Ok(Some(Attempt { innermost, chain, trusted_len, position }))
    }

    /// Whether the last stack's outermost frame still runs, so that a generator with no caller must have yielded.
    fn is_under_root(&self, walker: &mut Walker) -> Result<bool> {
        let Some(root) = &self.root else { return Ok(false) };
        let now = walker.chain_from(root.address)?;
        Ok(now.root == Root::Reached
            && now.innermost().is_some_and(|link| link.is_live && link.code_id == root.code_id))
    }

    /// What is left to give, when the wanted function has not been trusted.
    fn settle(&self, progress: &mut Progress) -> Option<Outcome> {
        let search = progress.search.as_mut().filter(|_| progress.attempts > 1)?;
        let is_last = progress.attempts >= SEARCH_ATTEMPTS;
        let chain = search.among(&self.recent, is_last).or_else(|| is_last.then(|| search.next_best())?)?;
        Some(Outcome::Stack(chain, None))
    }
}

fn wanted(walker: &Walker, attempt: &Attempt) -> Wanted {
    let snapshot = &walker.snapshot;
    let stack = snapshot.data_stack().filter(|stack| (stack.chunk..stack.top).contains(&attempt.innermost));
    let link = attempt.chain.innermost().filter(|link| link.address == attempt.innermost);
    // Where the thread state came first, a frame that ends above its top is a later call's. One that ends below may
    // only be making a call.
    let is_later =
        |link: &&Link| snapshot.first == First::ThreadState && stack.is_some_and(|stack| link.end > stack.top);
    let code_id = link.filter(|link| !is_later(link)).map(|link| link.code_id);
    Wanted { address: attempt.innermost, code_id, end: stack.map(|stack| stack.top) }
}
