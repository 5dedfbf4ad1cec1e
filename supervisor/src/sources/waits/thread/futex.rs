//! Tells what a futex belongs to, from how it is waited on and from the words that follow it.
//!
//! The layouts are glibc's. Whatever does not fit one in every field is a plain futex with no holder.

use forkline_formats::model::ObjectKind;
use forkline_shm_ring::links::Key;
use forkline_tracer::PTHREAD_TID_OFFSETS;

use super::look::Look;
use super::mappings::{Mappings, Place};
use super::wait::{Holder, Reach, Resource, Target, Wait};

/// Linux's `PID_MAX_LIMIT`.
const MAX_TID: u32 = 1 << 22;
const FUTEX_LOCK_PI2: i32 = 13;
/// The value of a plain mutex that has waiters.
const CONTENDED: u32 = 2;
/// The bits of a mutex's kind.
const TYPE_BITS: u32 = 3;
const RECURSIVE: u32 = 1;
const ROBUST: u32 = 16;
const SHARED: u32 = 128;
const ELISION_BITS: u32 = 256 | 512;

#[derive(Debug, PartialEq, Eq)]
enum Shape {
    Mutex { owner: Option<u32> },
    Semaphore,
    Other,
}

pub fn wait(address: u64, operation: i32, expected: u32, mappings: &mut Mappings, look: &mut Look) -> Wait {
    let is_private = operation & libc::FUTEX_PRIVATE_FLAG != 0;
    let bytes = look.memory(address, size_of::<[u32; 5]>());
    let words = std::array::from_fn(|index| bytes.as_chunks().0.get(index).copied().map_or(0, u32::from_ne_bytes));
    let shape = shape(address, operation, expected, words);
    if shape == Shape::Other && !is_private && is_join(address, expected, look) {
        let target = Target::new(ObjectKind::Thread, expected.into(), Reach::OwnProcess);
        return Wait { holder: Some(Holder::Thread(expected)), ..Wait::on(target) };
    }
    let place = if is_private { Place::Private } else { mappings.find(address, look) };
    let reach = match &place {
        Place::Private => Reach::OwnProcess,
        // Its file has a name of its own for a moment only, so the mapping does not say whether it can be opened.
        Place::Shared(mapping) if mapping.is_semaphore() || !mapping.has_name() => {
            Reach::Holders(Resource::Mapping(mapping.file))
        }
        Place::Shared(mapping) => Reach::HoldersOrAnyone(Resource::Mapping(mapping.file)),
        Place::Unknown => Reach::Anyone,
    };
    // A thread that waits for a semaphore that it took itself is using it as a signal.
    let own_tid = look.ids.tid.as_raw() as u32;
    let holder_of = |key| look.links?.holder(key).filter(|taker| taker.tid != own_tid).map(Holder::Taker);
    let (kind, id, holder) = match (shape, place) {
        (_, Place::Shared(mapping)) if mapping.is_semaphore() => {
            (ObjectKind::SharedSemaphore, mapping.file.inode, holder_of(Key::named_semaphore(mapping.file.inode)))
        }
        (Shape::Mutex { owner }, _) => (ObjectKind::Mutex, address, owner.map(Holder::Thread)),
        (Shape::Semaphore, _) if is_private => {
            (ObjectKind::Semaphore, address, holder_of(Key::private(look.ids.inner_pid, address)))
        }
        (Shape::Semaphore, Place::Unknown) => (ObjectKind::SharedSemaphore, 0, None),
        (Shape::Semaphore, _) => (ObjectKind::SharedSemaphore, address, holder_of(Key::shared_address(address))),
        (Shape::Other, _) => (ObjectKind::Futex, address, None),
    };
    Wait { holder, ..Wait::on(Target::new(kind, id, reach)) }
}

fn shape(address: u64, operation: i32, expected: u32, words: [u32; 5]) -> Shape {
    let is_private = operation & libc::FUTEX_PRIVATE_FLAG != 0;
    let command = operation & !(libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME);
    let as_tid = |word: u32| (1..=MAX_TID).contains(&word).then_some(word);
    if matches!(command, libc::FUTEX_LOCK_PI | FUTEX_LOCK_PI2) {
        return Shape::Mutex { owner: as_tid(words[0] & libc::FUTEX_TID_MASK) };
    }
    if !matches!(command, libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET) || !address.is_multiple_of(8) {
        return Shape::Other;
    }
    let [_, waiters, sharing, ..] = words;
    let is_semaphore = expected == 0 && as_tid(waiters).is_some() && sharing == if is_private { 0 } else { SHARED };
    if is_semaphore && command == libc::FUTEX_WAIT_BITSET {
        return Shape::Semaphore;
    }
    let [lock, depth, owner, users, kind] = words;
    let is_valid = kind & !(TYPE_BITS | ROBUST | SHARED | ELISION_BITS) == 0 && as_tid(users).is_some();
    let is_locked = match kind & ROBUST {
        0 => {
            expected == CONTENDED && (kind & SHARED == 0) == is_private && (depth == 0 || kind & TYPE_BITS == RECURSIVE)
        }
        _ => expected & libc::FUTEX_WAITERS != 0 && lock & libc::FUTEX_TID_MASK == owner,
    };
    // Rust's mutex waits with a bitset, as glibc's does only with a timeout. The data after it may look like an owner.
    let owner = as_tid(owner).filter(|_| lock != 0 && command == libc::FUTEX_WAIT);
    if is_valid && is_locked { Shape::Mutex { owner } } else { Shape::Other }
}

/// A join waits on the word that holds the other thread's id, which the kernel clears when that thread ends.
fn is_join(address: u64, expected: u32, look: &Look) -> bool {
    if !(1..=MAX_TID).contains(&expected) || expected == look.ids.inner_tid {
        return false;
    }
    // A thread's descriptor begins with its own address.
    let descriptor = address.wrapping_sub(PTHREAD_TID_OFFSETS[0] as u64);
    look.memory(descriptor, 8) == descriptor.to_ne_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    const WAIT: i32 = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
    const WAIT_BITSET: i32 = libc::FUTEX_WAIT_BITSET | libc::FUTEX_PRIVATE_FLAG;

    #[test]
    fn only_what_fits_a_mutex_in_every_field_has_an_owner() {
        let owned = Shape::Mutex { owner: Some(700) };
        assert_eq!(shape(64, WAIT, 2, [2, 0, 700, 1, 0]), owned);
        assert_eq!(shape(64, WAIT, 2, [2, 3, 700, 1, RECURSIVE]), owned);
        assert_eq!(shape(64, libc::FUTEX_LOCK_PI, 0, [700 | libc::FUTEX_WAITERS, 0, 0, 0, 0]), owned);
        assert_eq!(shape(64, WAIT_BITSET, 2, [2, 0, 700, 1, 0]), Shape::Mutex { owner: None });
        // The lock of a malloc arena, that of a stream, and one with other data after it.
        for words in [[2, 0, 1, 0, 0], [2, 1, 0x1740, 0x7f00, 0], [2, 0, 700, 1, 0x5000]] {
            assert_eq!(shape(64, WAIT, 2, words), Shape::Other);
        }
    }

    #[test]
    fn a_semaphore_counts_its_waiters_and_a_condition_does_not() {
        assert_eq!(shape(64, WAIT_BITSET, 0, [0, 1, 0, 0, 0]), Shape::Semaphore);
        assert_eq!(shape(64, WAIT_BITSET, 0, [0; 5]), Shape::Other);
    }
}
