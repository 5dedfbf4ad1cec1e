//! Keeps the payload from harming a program that forks or restricts itself by raw system calls, which it cannot see.

use std::mem::offset_of;

use forkline_payload::cpu_ticks;
use forkline_payload::handoff::{LANES_PER_THREAD, Mailbox, ThreadNotes};
use nix::errno::Errno;

use crate::Pid;
use crate::arch::{PAGE_BYTES, READ_COUNTER_CODE};
use crate::stop::Tracee;
use crate::trampoline::{Call, Frame, Step, Trampoline};

#[derive(Clone, Copy)]
pub(super) struct Fork {
    /// How many seccomp filters of its own the child has.
    pub filters: u64,
    /// Whether it has its copy of the parent thread's thread-local storage, without which the payload cannot run.
    pub has_parents_storage: bool,
}

/// At a forked child's first stop: tells its payload who it is, and takes it off its parent's ring.
pub(super) fn greet_forked_child(
    child: &Tracee,
    address: u64,
    stamp: u64,
    Fork { filters, has_parents_storage }: Fork,
) -> Result<(), Errno> {
    let parents = child.read_mailbox(address)?;
    child.write_mailbox(
        address,
        Mailbox {
            stamp,
            lost: 0,
            skipped_calls: 0,
            filters_at_birth: filters,
            is_newborn: 1,
            borrower: 0,
            ring: [0; 2],
            ..parents
        },
    )?;
    if let [start @ (1..), len] = parents.to_wipe {
        child.write(start, &vec![0; len.min(PAGE_BYTES) as usize])?;
    }
    if parents.newborn_entry == 0 || (parents.ring == [0; 2] && parents.may_filter_unseen == 0) {
        return Ok(());
    }
    let (mut own, [ring, ring_bytes]) = (child.registers()?, parents.ring);
    let notes = own.thread_storage().wrapping_add(parents.thread_notes);
    let held_at = child.read_words(notes.wrapping_add(offset_of!(ThreadNotes, held_at) as u64))?;
    if ring == 0 || held_at == [0; LANES_PER_THREAD] {
        own.divert(parents.newborn_entry);
        return if parents.may_filter_unseen != 0 && has_parents_storage { child.set_registers(&own) } else { Ok(()) };
    }
    // A signal handler has forked in mid-write. The child will finish that write, and needs memory to do it in.
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_FIXED;
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    let map_blank = Call::new(libc::SYS_mmap, &[ring, ring_bytes, protection as u64, flags as u64, u64::MAX]);
    let trampoline = Trampoline::install(child, &own, Some(address)).ok_or(Errno::ENOSPC)?;
    trampoline.start(child, Frame::new(own, 0, Default::default()), &[Step::unseen(map_blank, 0)])
}

/// At the first stop of a child that runs in its parent's memory, and may be the one to get that a ring.
pub(super) fn note_borrower(child: &Tracee, mailbox: u64, inner_pid: Pid) -> Result<(), Errno> {
    child.write_words(mailbox + offset_of!(Mailbox, borrower) as u64, &[inner_pid.as_raw() as u64])
}

/// At the first stop of a child that will run beside its parent thread, with the same thread-local storage.
pub(super) fn note_guest(child: &Tracee, mailbox: u64, inner_pid: Pid) -> Result<(), Errno> {
    note_borrower(child, mailbox, inner_pid)?;
    let offset @ 1.. = child.read_mailbox(mailbox)?.thread_notes else { return Ok(()) };
    let notes = child.registers()?.thread_storage().wrapping_add(offset);
    child.write_words(notes.wrapping_add(offset_of!(ThreadNotes, has_guests) as u64), &[1])
}

/// For a SIGSEGV. If the payload raised it by reading the CPU's counter, reads that for it and returns true.
pub(super) fn answer_counter_read(tracee: &Tracee, mailbox: u64) -> Result<bool, Errno> {
    let (mut registers, [start, end]) = (tracee.registers()?, tracee.read_mailbox(mailbox)?.code);
    let place = registers.instruction_pointer();
    if !(start..end).contains(&place) || tracee.read(place, READ_COUNTER_CODE.len())? != READ_COUNTER_CODE {
        return Ok(false);
    }
    registers.finish_counter_read(cpu_ticks());
    tracee.set_registers(&registers).map(|()| true)
}
