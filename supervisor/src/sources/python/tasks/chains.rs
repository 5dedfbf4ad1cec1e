//! Follows coroutines to what they await, which a suspended one has on top of its value stack.
//!
//! All chains advance together, so that each level takes two system calls however many tasks there are.

use std::sync::Arc;

use forkline_formats::model::Frame;

use super::types::{Class, Types};
use crate::sources::python::code_cache::CodeCache;
use crate::sources::python::frame::RawFrame;
use crate::sources::python::layout::Layout;
use crate::sources::python::memory::{Copies, Fields, Result, Span};
use crate::sources::python::objects::Objects;
use crate::sources::python::runtime::Runtime;

const MAX_DEPTH: usize = 256;
/// Enough for a generator and the header of the frame in it.
const OBJECT_BYTES: usize = 176;
/// In a frame of Python 3.10.
const F_VALUESTACK: usize = 64;
const F_STACKDEPTH: usize = 80;
const F_STATE: usize = 108;
/// A value of `f_state`.
const FRAME_SUSPENDED: i8 = -1;
/// In a later frame: `stacktop`, or from 3.14 `stackpointer`.
const STACK_TOP: usize = 64;

/// A suspended coroutine.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Link {
    frame: RawFrame,
    /// The address of the slot of what it awaits.
    awaited_at: u64,
}

/// The chain of each coroutine, outermost first. It is empty unless that is suspended, and `None` if it changed.
pub fn read(
    objects: Objects,
    runtime: &Runtime,
    codes: &mut CodeCache,
    types: &mut Types,
    coroutines: &[u64],
) -> Result<Vec<Option<Vec<Arc<Frame>>>>> {
    // Each link, with the index of its chain and the address of its object.
    let mut links = Vec::new();
    let mut level = Vec::from_iter(coroutines.iter().copied().enumerate());
    for _ in 0..MAX_DEPTH {
        let (mut chains, mut slots) = (Vec::new(), Vec::new());
        for (&(chain, address), step) in level.iter().zip(read_steps(objects, types, level.iter().map(|it| it.1))?) {
            let Some((link, slot)) = step else { continue };
            links.extend(link.map(|link| (chain, address, link)));
            chains.push(chain);
            slots.push(Span::new(slot, 8));
        }
        if chains.is_empty() {
            break;
        }
        let awaited = Copies::read(objects.memory, &slots)?;
        // From 3.14 the low bits of a reference are tags.
        level =
            chains.into_iter().enumerate().map(|(index, chain)| (chain, awaited.part(index).u64_at(0) & !3)).collect();
    }
    let again = read_steps(objects, types, links.iter().map(|&(_, address, _)| address))?;
    codes.begin_stack();
    codes.check(objects.memory, runtime, links.iter().map(|(.., link)| link.frame.code))?;
    let mut chains = vec![Some(Vec::new()); coroutines.len()];
    for ((chain, _, link), later) in links.into_iter().zip(again) {
        let RawFrame { code, instruction, bytecode_index, .. } = link.frame;
        let code = codes.get(objects.memory, runtime, code)?.filter(|_| later.is_some_and(|(it, _)| it == Some(link)));
        let frame = code.and_then(|code| {
            let offset = code.offset_of(objects.memory, objects.layout, instruction, bytecode_index)?;
            Some(code.frame_at(offset))
        });
        match (frame, &mut chains[chain]) {
            (Some(frame), Some(frames)) => frames.push(frame),
            (_, frames) => *frames = None,
        }
    }
    Ok(chains)
}

/// An object's frame, if it has one, and where the next object's address is.
type Step = (Option<Link>, u64);

/// A step for each object that leads on.
fn read_steps(objects: Objects, types: &mut Types, addresses: impl Iterator<Item = u64>) -> Result<Vec<Option<Step>>> {
    let layout = objects.layout;
    let spans = Vec::from_iter(addresses.map(|it| Span::new(it, OBJECT_BYTES)));
    let copies = Copies::read(objects.memory, &spans)?;
    let first_fields = || (0..spans.len()).map(|index| copies.part(index).u64_at(layout.object_size));
    // In Python 3.10 a generator's frame is an object of its own.
    let old_frames = first_fields().filter(|_| layout.version == (3, 10)).map(|it| Span::new(it, layout.frame.size));
    let old_frames = Copies::read(objects.memory, &Vec::from_iter(old_frames))?;
    let mut steps = Vec::with_capacity(spans.len());
    for (index, span) in spans.iter().enumerate() {
        let object = copies.part(index);
        let link = match types.class_of(objects, layout.type_of(object))? {
            Class::Generator if layout.version == (3, 10) => parse_old_frame(layout, old_frames.part(index)),
            Class::Generator => parse_generator(layout, span.start, object),
            Class::Wrapper => {
                steps.push(Some((None, span.start.wrapping_add(layout.object_size as u64))));
                continue;
            }
            Class::Integer | Class::Other => None,
        };
        steps.push(link.map(|link| (Some(link), link.awaited_at)));
    }
    Ok(steps)
}

fn parse_old_frame(layout: &Layout, frame: &[u8]) -> Option<Link> {
    let top = frame.u64_at(F_VALUESTACK).wrapping_add(8 * u64::from(frame.u32_at(F_STACKDEPTH)));
    (frame.u8_at(F_STATE) as i8 == FRAME_SUSPENDED)
        .then(|| Link { frame: RawFrame::parse(&layout.frame, frame), awaited_at: top.wrapping_sub(8) })
}

fn parse_generator(layout: &Layout, address: u64, generator: &[u8]) -> Option<Link> {
    let frame_at = layout.object_size + if layout.version == (3, 11) { 64 } else { 56 };
    let frame = generator.get(frame_at..)?;
    // `gi_frame_state`. Each version numbers its `FRAME_SUSPENDED` states anew.
    let state = generator.u8_at(frame_at - 5) as i8;
    let is_suspended = match layout.version {
        (3, 11 | 12) => state == -1,
        (3, 13 | 14) => matches!(state, -2 | -1),
        _ => matches!(state, 1..=3),
    };
    let locals = address.wrapping_add((frame_at + layout.frame.size) as u64);
    let awaited_at = match layout.version {
        (3, ..14) => locals.wrapping_add(8 * u64::from(frame.u32_at(STACK_TOP))).wrapping_sub(8),
        (3, 14) => frame.u64_at(STACK_TOP).wrapping_sub(8),
        // A slot for an iterator's index lies above it.
        _ => frame.u64_at(STACK_TOP).wrapping_sub(16),
    };
    is_suspended.then(|| Link { frame: RawFrame::parse(&layout.frame, frame), awaited_at })
}
