//! POSIX and System V semaphores. Python's locks are semaphores, so the link table also tracks who holds each.

use core::ffi::CStr;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use forkline_shm_ring::links::{Key, Phase};
use forkline_wire::action::Action;
use forkline_wire::wait::{ObjectKind, Outcome};

use super::wait::{Wait, outcome_of};
use super::{creation, notes};
use crate::arch::{self, LibcObject};
use crate::families::blocking::call::{Call, EAGAIN};
use crate::runtime::links::{self, Class};
use crate::runtime::mailbox::must_avoid_syscalls;
use crate::runtime::tid;
use crate::sys::{self, libc};

const O_CREAT_EXCL: i32 = 0o300;

/// The address and the inode of each semaphore from `sem_open`. Each has a page to itself, which gives its place.
static NAMED: [[AtomicU64; 2]; 1024] = [const { [const { AtomicU64::new(0) }; 2] }; _];

fn named_entry(address: u64) -> &'static [AtomicU64; 2] {
    &NAMED[address as usize / arch::page_bytes() % NAMED.len()]
}

fn inode_of(address: u64) -> Option<u64> {
    let [known, inode] = named_entry(address);
    (known.load(Relaxed) == address).then(|| inode.load(Relaxed))
}

#[inline(always)]
fn key_of(semaphore: LibcObject) -> Key {
    let (address, is_shared) = (semaphore.address(), semaphore.semaphore_is_shared());
    match if is_shared { inode_of(address) } else { None } {
        Some(inode) => Key::named_semaphore(inode),
        None => notes::key_at(address, is_shared),
    }
}

pub fn before_post(call: &Call) {
    let (Some(links), semaphore) = (links::get(), call.object(0)) else { return };
    let key = key_of(semaphore);
    links.note_post(key, tid::outer());
    if semaphore.semaphore_has_waiters() {
        notes::leave(key, Phase::Done);
    }
}

pub fn after(call: &Call) {
    if call.action == Action::OpenSemaphore {
        learn_named(call);
        return;
    }
    let (Some(links), 0) = (links::get(), call.status()) else { return };
    match call.action {
        Action::TakeSemaphore => links.note_take(key_of(call.object(0)), tid::outer()),
        Action::InitSemaphore => {
            let address = call.argument(0) as u64;
            if call.int(1) != 0 && inode_of(address).is_some() {
                named_entry(address)[0].store(0, Relaxed);
            }
            links.forget_holder(key_of(call.object(0)));
        }
        // The operations may be read only now, so a waiter that is quicker than this finds no note.
        _ => {
            for key in changed_in_set(call, i16::is_positive) {
                notes::leave(key, Phase::Done);
            }
        }
    }
}

/// The keys of the System V semaphores that the call has changed in this way.
fn changed_in_set(call: &Call, is_wanted: fn(i16) -> bool) -> impl Iterator<Item = Key> {
    let count = if call.status() == 0 { call.argument(2) as u32 as usize } else { 0 };
    // SAFETY: the call has succeeded, so the kernel has read this many `struct sembuf`.
    let operations = unsafe { call.array::<[i16; 3]>(1, count) };
    let wanted = operations.filter(move |&[_, change, _]| is_wanted(change));
    wanted.map(|[number, ..]| Class::SemaphoreSet.key(links::mix(call.int(0) as u64, number as u64)))
}

/// The caller may unlink the file as soon as it has the semaphore.
#[inline(never)]
fn learn_named(call: &Call) -> Option<()> {
    let address = Some(call.result as u64).filter(|&address| address != 0)?;
    creation::get_ring();
    let (links, [known, inode]) = (links::get()?, named_entry(address));
    known.store(0, Relaxed);
    if must_avoid_syscalls() {
        return None;
    }
    // SAFETY: libc has read the name.
    let name = unsafe { call.text(0) }.iter().skip_while(|&&byte| byte == b'/');
    let prefix: &[u8] = if libc::is_glibc() { b"/dev/shm/sem." } else { b"/dev/shm/" };
    let mut path = [0; 288];
    for (to, from) in path.iter_mut().zip(prefix.iter().chain(name)) {
        *to = *from;
    }
    let found = sys::descriptor::inode_at(CStr::from_bytes_until_nul(&path).ok()?)?;
    inode.store(found, Relaxed);
    known.store(address, Relaxed);
    if call.int(1) & O_CREAT_EXCL == O_CREAT_EXCL {
        links.forget_holder(Key::named_semaphore(found));
    }
    Some(())
}

pub fn describe(call: &Call) -> Wait {
    if call.action != Action::TakeSemaphore {
        let id = call.int(0) as u64;
        let has_timeout = call.action == Action::TimedSemop && call.argument(3) != 0;
        let outcome = if call.error() == EAGAIN && has_timeout { Outcome::TimedOut } else { outcome_of(call.error()) };
        let mut wakes = changed_in_set(call, i16::is_negative).filter_map(|key| notes::during(call, key));
        let wake = wakes.find(notes::is_anothers);
        return Wait::on(ObjectKind::SharedSemaphore, id).ended(outcome, wake);
    }
    let semaphore = call.object(0);
    let (key, address) = (key_of(semaphore), semaphore.address());
    let (kind, id) = match semaphore.semaphore_is_shared() {
        true => (ObjectKind::SharedSemaphore, inode_of(address).unwrap_or(address)),
        false => (ObjectKind::Semaphore, address),
    };
    // A thread that fails to take what it holds itself was waiting for a signal, as in Python's `Condition`.
    let holder = links::get().and_then(|links| links.holder(key));
    let is_lock = holder.is_some_and(|holder| (holder.tid == tid::outer()) == (call.status() == 0));
    let wait = Wait::on(if is_lock { ObjectKind::Lock } else { kind }, id);
    wait.ended(outcome_of(call.error()), notes::during(call, key))
}
