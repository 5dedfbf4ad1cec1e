//! Follows the links between the frames of a snapshot.

use super::chain::{Chain, Link, Root};
use super::code::Code;
use super::code_cache::CodeCache;
use super::frame::{Mark, RawFrame};
use super::layout::Liveness;
use super::memory::{Fields, Memory, Result, if_valid};
use super::runtime::Runtime;
use super::snapshot::{Pass, Snapshot};

/// Of a deeper stack, the innermost frames are kept. Shims count too.
pub const MAX_DEPTH: usize = 16_384;
/// No instruction is further from the start of its code object.
const MAX_CODE_BYTES: u64 = 1 << 26;

pub struct Walker<'a> {
    pub memory: &'a dyn Memory,
    pub runtime: &'a Runtime,
    pub codes: &'a mut CodeCache,
    pub snapshot: Snapshot<'a>,
}

impl Walker<'_> {
    pub fn chain_from(&mut self, innermost: u64) -> Result<Chain> {
        let (frames, mut root) = self.follow(innermost)?;
        self.codes.check(self.memory, self.runtime, frames.iter().map(|(_, raw)| raw.code))?;
        let has_stack_top = matches!(self.runtime.layout.frame.liveness, Liveness::StackTop(_));
        let frame_size = self.runtime.layout.frame.size as u64;
        let mut links = Vec::with_capacity(frames.len());
        for (address, raw) in frames {
            let mut link = Link {
                address,
                raw,
                code_id: 0,
                offset: 0,
                end: 0,
                is_live: true,
                frame: None,
                native_stack_address: None,
            };
            if raw.is_shim() {
                link.native_stack_address = Some(address);
            } else if let Some((code, offset)) = self.locate(&raw)? {
                (link.code_id, link.offset, link.is_live) = (code.id, offset, is_live(&raw, code, offset));
                // A frame that has not begun has called nothing, so it is not the one that made the call.
                link.is_live &= links.is_empty() || code.has_begun(offset) || code.is_shim();
                link.end = address.wrapping_add(frame_size + code.locals_size());
                // A frame that has not run its first instruction may still have an earlier frame's link to its caller.
                let is_new = links.is_empty() && has_stack_top && raw.mark != Mark::Running;
                let has_begun = code.has_begun(offset.saturating_sub(if is_new { 2 } else { 0 }));
                link.frame = (has_begun || raw.is_in_generator()).then(|| code.frame_at(offset));
                if raw.previous == 0 && code.is_generator() && !raw.is_on_data_stack() {
                    root = Root::Generator;
                }
            } else if links.is_empty() && raw.code == 0 && raw.mark == Mark::Finished && raw.previous != 0 {
                // From 3.14 a frame that has returned has no code, but still leads to its callers.
                continue;
            } else {
                root = Root::Broken;
                break;
            }
            links.push(link);
        }
        links.reverse();
        if has_stack_top {
            mark_unwound(&mut links);
        }
        // Where there are shims, every stack begins with one.
        if self.runtime.layout.version >= (3, 12) && root != Root::TooDeep {
            let begins_with_shim = links.first().is_none_or(|link| link.raw.is_shim());
            root = if begins_with_shim { root } else { Root::Broken };
        }
        Ok(Chain { links, root })
    }

    /// Innermost first.
    pub fn follow(&mut self, mut address: u64) -> Result<(Vec<(u64, RawFrame)>, Root)> {
        let mut frames: Vec<(u64, RawFrame)> = Vec::with_capacity(32);
        while address != 0 {
            // Stale links can form a cycle. If they do, some frame is also the one at half its depth.
            if frames.get(frames.len() / 2).is_some_and(|&(earlier, _)| earlier == address) {
                return Ok((frames, Root::Broken));
            }
            if frames.len() == MAX_DEPTH {
                return Ok((frames, Root::TooDeep));
            }
            let Some(bytes) = if_valid(self.snapshot.place(address))? else { return Ok((frames, Root::Broken)) };
            let raw = RawFrame::parse(&self.runtime.layout.frame, bytes);
            frames.push((address, raw));
            address = raw.previous;
        }
        Ok((frames, Root::Reached))
    }

    /// A frame's code and its offset in that, if they fit each other.
    pub fn locate(&mut self, raw: &RawFrame) -> Result<Option<(&mut Code, i32)>> {
        let layout = &self.runtime.layout;
        let is_far = raw.bytecode_index == 0 && raw.instruction.wrapping_sub(raw.code) > MAX_CODE_BYTES;
        if raw.code == 0 || layout.code.inline.is_some() && is_far {
            return Ok(None);
        }
        let Some(code) = self.codes.get(self.memory, self.runtime, raw.code)? else { return Ok(None) };
        Ok(code.offset_of(self.memory, layout, raw.instruction, raw.bytecode_index).map(|offset| (code, offset)))
    }

    /// How many of a chain's links, from the outermost, are the same calls in a pass that was made after it.
    pub fn stable_len(&mut self, chain: &Chain, pass: Pass) -> Result<usize> {
        let (mut stable, mut are_callers_live) = (0, true);
        let may_be_unwound = matches!(self.runtime.layout.frame.liveness, Liveness::StackTop(_));
        for (index, link) in chain.links.iter().enumerate() {
            let later = self.snapshot.copied_frame(pass, link.address);
            let Some(later) = later.filter(|later| later.is_same_call(&link.raw)) else { break };
            let is_live = link.is_live
                && (later == link.raw
                    || later.is_shim()
                    || self.locate(&later)?.is_some_and(|(code, offset)| is_live(&later, code, offset)));
            // A frame that a debugger or a profiler holds up may not look live, but has a callee that surely is.
            let is_surely_live = !later.is_shim() && (!may_be_unwound || link.raw.mark == Mark::Running);
            are_callers_live = is_live && (are_callers_live || is_surely_live);
            if are_callers_live {
                stable = index + 1;
            }
            if later.instruction != link.raw.instruction {
                break;
            }
        }
        Ok(stable)
    }

    /// Whether every frame of the chain is the same in the second pass.
    pub fn is_unchanged(&self, chain: &Chain) -> bool {
        chain.links.iter().all(|link| self.snapshot.copied_frame(Pass::Second, link.address) == Some(link.raw))
    }

    /// Gives the entry frames of 3.10 and 3.11 the addresses of their `cframe`s. Later versions have shims.
    pub fn add_cframes(&mut self, chain: &mut Chain, is_still: bool) -> Result<()> {
        if !matches!(self.runtime.layout.version, (3, 10 | 11)) {
            return Ok(());
        }
        let mut entries = Vec::from_iter(chain.links.iter_mut().filter(|link| link.raw.is_entry));
        let mut cframes = self.cframes(Pass::First)?;
        if cframes.len() != entries.len() {
            cframes = std::cmp::max_by_key(cframes, self.cframes(Pass::Second)?, Vec::len);
        }
        // While the thread runs, the two lists may end at different calls, and only their outer ends agree.
        if is_still || chain.root == Root::TooDeep {
            entries.reverse();
        } else {
            cframes.reverse();
        }
        for (link, cframe) in entries.into_iter().zip(cframes) {
            link.native_stack_address = Some(cframe);
        }
        Ok(())
    }

    /// Innermost first, without the last, which is a part of the thread state. Empty if a link is stale.
    fn cframes(&mut self, pass: Pass) -> Result<Vec<u64>> {
        let (mut cframes, mut address) = (Vec::new(), self.snapshot.cframe(pass).unwrap_or(0));
        while cframes.len() < MAX_DEPTH {
            if self.snapshot.is_in_thread_state(address) {
                break;
            }
            let is_outer = cframes.last().is_none_or(|&inner| inner < address);
            let Some(bytes) = if_valid(self.snapshot.place(address))?.filter(|_| is_outer) else {
                return Ok(Vec::new());
            };
            cframes.push(address);
            address = bytes.u64_at(self.runtime.layout.thread.previous_cframe);
        }
        Ok(cframes)
    }
}

/// From 3.11 to 3.13 a frame that an exception ended stays above the top of the data stack, and looks like one that is
/// making a call. If it is the innermost, and its caller is running code of its own, it is taken to be such a frame.
/// So is any frame that was called inline by one that is running, since a caller of that kind stops.
fn mark_unwound(links: &mut [Link]) {
    for at in 1..links.len() {
        let (caller, callee) = (&links[at - 1], &links[at]);
        let is_inline = caller.code_id != 0 && callee.raw.is_on_data_stack() && !callee.raw.is_entry;
        links[at].is_live &= !(is_inline && caller.raw.mark == Mark::Running && callee.raw.mark == Mark::Unknown);
    }
    let mut functions = links.iter_mut().rev().filter(|link| link.code_id != 0);
    if let (Some(last), Some(caller)) = (functions.next(), functions.next()) {
        let is_ambiguous = last.raw.is_on_data_stack() && last.raw.mark == Mark::Unknown;
        last.is_live &= !(is_ambiguous && caller.raw.mark == Mark::Running);
    }
}

fn is_live(raw: &RawFrame, code: &Code, offset: i32) -> bool {
    match raw.mark {
        Mark::Running => true,
        Mark::Finished => false,
        Mark::Unknown => !code.is_return(offset),
    }
}
