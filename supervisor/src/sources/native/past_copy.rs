//! Checks the frames that were read from live memory after a sample's copy ran out. The thread has run on since.

use super::unwinder::{MAX_FRAMES, Unwinder, Visit};

/// How many of the outermost return addresses in a copy must still be in place, if the copy has many more.
const CHECKED_RETURN_ADDRESSES: usize = 3;

/// Those frames stand only if they lead to the root, and join up with the copy and with each other.
pub fn first_unsound_frame(unwinder: &mut Unwinder, visits: &[Visit], is_whole: bool) -> Option<usize> {
    let is_live = |visit: &Visit| visit.pc_slot.is_some_and(|slot| unwinder.stack.is_past_copy(slot));
    let last_copied = visits.iter().skip(1).position(is_live)?;
    let is_sound = (is_whole || visits.len() == MAX_FRAMES)
        && is_still_in_place(unwinder, &visits[1..last_copied + 1])
        && visits[last_copied..].windows(2).all(|pair| unwinder.may_have_called(&pair[1], &pair[0]));
    (!is_sound).then_some(last_copied + 1)
}

/// Whether the outermost of the callers that were found in the copy are in the live stack too.
fn is_still_in_place(unwinder: &mut Unwinder, callers: &[Visit]) -> bool {
    let count = if callers.len() > 2 * CHECKED_RETURN_ADDRESSES { CHECKED_RETURN_ADDRESSES } else { 1 };
    let on_stack = callers.iter().rev().filter_map(|visit| Some((visit, visit.pc_slot?)));
    on_stack.take(count).all(|(visit, slot)| {
        // A function with a large frame may have gone on to another of its calls.
        let is_in_function = |pc: u64| visit.function.as_ref().is_some_and(|function| function.contains(&pc));
        unwinder.stack.live_word(slot).is_some_and(|pc| pc == visit.pc.value || is_in_function(pc))
    })
}
