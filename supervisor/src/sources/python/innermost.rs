//! Decides which frame was a thread's innermost at the instant of a snapshot's first copy.

use super::chain::Chain;
use super::frame::{Mark, RawFrame};
use super::layout::Liveness;
use super::memory::Result;
use super::plan::First;
use super::snapshot::Pass;
use super::walk::Walker;

/// The innermost frame's address, and the chain from it. `current` is what the thread state or its `cframe` points to.
pub fn find(walker: &mut Walker, current: u64) -> Result<(u64, Chain)> {
    // This also checks the codes whose sizes lead from one frame of the data stack to the next.
    let chain = walker.chain_from(current)?;
    let is_still = walker.snapshot.is_still(current);
    let is_generator = chain.innermost().is_some_and(|link| link.raw.is_in_generator());
    let is_running = chain.is_rooted() && chain.innermost().is_none_or(|link| link.raw.mark == Mark::Running);
    let is_indirect = walker.runtime.layout.thread.is_frame_in_cframe;
    let innermost = match walker.snapshot.first {
        // The thread has stopped between two writes, such as those that link a frame in.
        _ if is_still && (!chain.is_rooted() || chain.links.is_empty()) => by_data_stack(walker, current)?,
        First::DataStack if walker.snapshot.generator_frame(Pass::First).is_some() && !is_still => {
            by_thread_state(walker)?
        }
        First::DataStack if !is_generator => by_data_stack(walker, current)?,
        First::ThreadState if is_indirect && !(is_still && is_running) => by_thread_state(walker)?,
        _ => None,
    };
    let Some(innermost) = innermost.filter(|&innermost| innermost != current) else { return Ok((current, chain)) };
    let other = walker.chain_from(innermost)?;
    let is_worse = !other.is_rooted() || chain.is_rooted() && other.links.iter().any(|link| !link.is_live);
    Ok(if is_still && is_worse { (current, chain) } else { (innermost, other) })
}

struct Slot {
    address: u64,
    end: u64,
    mark: Mark,
    /// Whether it is past its first instruction. Until then its link to its caller may not be written.
    has_run: bool,
    /// Whether it is at a return, or its caller's own code is running again.
    has_ended: bool,
}

/// The frames of the newest chunk, and above them those that have returned and are not overwritten yet.
fn slots(walker: &mut Walker) -> Result<Vec<Slot>> {
    let mut slots = Vec::with_capacity(32);
    let Some(mut address) = walker.snapshot.chunk_base() else { return Ok(slots) };
    let header_size = walker.runtime.layout.frame.size as u64;
    while let Some(raw) = walker.snapshot.copied_frame(Pass::First, address).filter(RawFrame::is_on_data_stack) {
        let Some((code, offset)) = walker.locate(&raw)? else { break };
        let end = address.saturating_add(header_size + code.locals_size());
        let is_called_inline_by = |caller: &&Slot| raw.previous == caller.address && !raw.is_entry;
        let caller = slots.last().filter(is_called_inline_by);
        let has_ended = raw.mark != Mark::Running
            && (code.is_return(offset)
                || caller.is_some_and(|caller| caller.mark == Mark::Running || caller.has_ended));
        slots.push(Slot { address, end, mark: raw.mark, has_run: code.has_begun(offset.saturating_sub(2)), has_ended });
        address = end;
    }
    Ok(slots)
}

fn by_data_stack(walker: &mut Walker, current: u64) -> Result<Option<u64>> {
    // Until 3.14, a frame that an exception ended looks like one that is making a call, and only the top tells.
    let top = match walker.runtime.layout.frame.liveness {
        Liveness::HasCode => u64::MAX,
        _ => walker.snapshot.data_stack().map_or(0, |stack| stack.top),
    };
    let is_in_use = |slot: &Slot| {
        slot.mark == Mark::Running || !slot.has_ended && slot.address < top && (slot.has_run || slot.address == current)
    };
    Ok(slots(walker)?.into_iter().rfind(is_in_use).map(|slot| slot.address))
}

/// In 3.11 and 3.12 the pointer is in a `cframe`, which may be gone by the time it is copied. But the thread state has
/// the top of the data stack and the running generator, and one of those two is the innermost.
fn by_thread_state(walker: &mut Walker) -> Result<Option<u64>> {
    let top = walker.snapshot.data_stack().map_or(0, |stack| stack.top);
    let Some(on_top) = slots(walker)?.into_iter().find(|slot| slot.end >= top).map(|slot| slot.address) else {
        return Ok(None);
    };
    let Some(generator) = walker.snapshot.generator_frame(Pass::First) else { return Ok(Some(on_top)) };
    if walker.follow(on_top)?.0.iter().any(|&(caller, _)| caller == generator) {
        return Ok(Some(on_top));
    }
    let is_generator = walker.snapshot.position(generator).is_some_and(|position| position.raw.is_in_generator());
    // If it is none now, it has ended and been freed, or it is Cython's and has no frame. That one stays.
    Ok((is_generator || walker.snapshot.generator_frame(Pass::Second) != Some(generator)).then_some(generator))
}
