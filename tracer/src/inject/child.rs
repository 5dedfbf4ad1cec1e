//! Updates the payload's state in a new child, at the child's first stop.
//!
//! The payload cannot see a fork or a clone that is made by a raw system call, and would go on as if in the parent.

use std::mem::offset_of;

use forkline_payload::abi::{ExecReports, LANES_PER_THREAD, Mailbox, ThreadNotes, outer_pid};
use nix::errno::Errno;
use nix::unistd::Pid;

use crate::arch::{Syscall, page_bytes};
use crate::ptrace::tracee::Tracee;
use crate::ptrace::trampoline::{Frame, Step, Trampoline};

/// What a new thread or process has of the payload in its parent's memory.
#[derive(Clone, Copy)]
pub enum Inheritance {
    /// Nothing that needs the tracer.
    Nothing,
    /// A copy, as after `fork`.
    Copy(Fork),
    /// The same memory while the parent waits, as after `vfork`.
    SharedMemory { mailbox: u64 },
    /// The same memory and the same thread-local storage while both run, as after a bare `CLONE_VM`.
    SharedTls { mailbox: u64 },
}

#[derive(Clone, Copy)]
pub struct Fork {
    /// How many seccomp filters the child has that the tracer does not.
    pub filters: u64,
    /// Whether the child has a copy of the parent thread's thread-local storage, without which the payload cannot run.
    pub has_parents_tls: bool,
}

/// Gives a forked child's payload its `identity`, and takes it off its parent's ring.
pub fn init_forked(child: &Tracee, mailbox: u64, identity: u64, fork: Fork) -> Result<(), Errno> {
    let inherited = child.read_mailbox(mailbox)?;
    let fresh = Mailbox {
        identity,
        outer_pid: outer_pid(identity, child.tid().as_raw() as u32),
        lost: 0,
        skipped_calls: 0,
        filters_at_birth: fork.filters,
        is_newborn: 1,
        clone_vm_child: 0,
        ring: [0; 2],
        exec_slot_owners: Default::default(),
        omitted_execs: 0,
        exec_reports: ExecReports::All as u64,
        ..inherited
    };
    child.write_mailbox(mailbox, fresh)?;
    if let [start @ (1..), len] = inherited.to_wipe {
        child.write(start, &vec![0; len.min(page_bytes()) as usize])?;
    }
    if inherited.newborn_entry == 0 || (inherited.ring == [0; 2] && inherited.may_filter_unseen == 0) {
        return Ok(());
    }
    let mut registers = child.registers()?;
    let [ring, ring_bytes] = inherited.ring;
    let notes = registers.thread_pointer().wrapping_add(inherited.thread_notes);
    let held_at = child.read_words(notes.wrapping_add(offset_of!(ThreadNotes, held_at) as u64))?;
    if ring == 0 || held_at == [0; LANES_PER_THREAD] {
        if inherited.may_filter_unseen != 0 && fork.has_parents_tls {
            // The child gets its ring at once, before it can install a filter that forbids the calls for that.
            registers.call_after_syscall(inherited.newborn_entry);
            child.set_registers(&registers)?;
        }
        return Ok(());
    }
    // A signal handler has forked in mid-write. The child will finish that write, and needs memory to do it in.
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_FIXED;
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    let map_blank = Syscall::new(libc::SYS_mmap, &[ring, ring_bytes, protection as u64, flags as u64, u64::MAX]);
    let trampoline = Trampoline::install(child, &registers, Some(mailbox)).ok_or(Errno::ENOSPC)?;
    trampoline.start(child, Frame::returning_to(registers), &[Step::with_fixed_result(map_blank, 0)])
}

/// Records the pid of a child that runs in its parent's memory, since the child may create the parent's ring.
pub fn init_sharing_memory(child: &Tracee, mailbox: u64, inner_pid: Pid) -> Result<(), Errno> {
    child.write_words(mailbox + offset_of!(Mailbox, clone_vm_child) as u64, &[inner_pid.as_raw() as u64])
}

/// Does the same for a child that runs beside its parent thread, and marks their thread-local storage as shared.
pub fn init_sharing_tls(child: &Tracee, mailbox: u64, inner_pid: Pid) -> Result<(), Errno> {
    init_sharing_memory(child, mailbox, inner_pid)?;
    let offset @ 1.. = child.read_mailbox(mailbox)?.thread_notes else { return Ok(()) };
    let notes = child.registers()?.thread_pointer().wrapping_add(offset);
    child.write_words(notes.wrapping_add(offset_of!(ThreadNotes, is_shared) as u64), &[1])
}
