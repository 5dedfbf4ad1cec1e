//! A stopped thread's memory.
//!
//! `process_vm_readv` and `process_vm_writev` check access each time, and refuse once the tracee has another uid. A
//! tracer may always peek and poke, word by word, unless the tracee is not dumpable.

use std::io::{IoSlice, IoSliceMut};

use forkline_payload::abi::Mailbox;
use goblin::container::Ctx;
use goblin::elf::{Elf, ProgramHeader};
use nix::errno::Errno;
use nix::sys::ptrace;
use nix::sys::uio::{self, RemoteIoVec};

use super::tracee::Tracee;
use crate::arch::{Registers, Syscall};

impl Tracee {
    /// Returns fewer than `len` bytes if the mapping ends first.
    pub fn read(&self, address: u64, len: usize) -> Result<Vec<u8>, Errno> {
        let mut bytes = vec![0; len];
        let remote = [RemoteIoVec { base: address as usize, len }];
        match uio::process_vm_readv(self.tid(), &mut [IoSliceMut::new(&mut bytes)], &remote) {
            Ok(read) => bytes.truncate(read),
            Err(Errno::EPERM | Errno::ENOSYS) => return self.peek(address, len),
            Err(errno) => return Err(errno),
        }
        Ok(bytes)
    }

    fn peek(&self, address: u64, len: usize) -> Result<Vec<u8>, Errno> {
        let skipped = (address % 8) as usize;
        let word = |index: usize| ptrace::read(self.tid(), (address / 8 * 8).wrapping_add(8 * index as u64) as _);
        let rest = (1..(skipped + len).div_ceil(8)).map_while(|index| word(index).ok());
        Ok([word(0)?].into_iter().chain(rest).flat_map(i64::to_ne_bytes).skip(skipped).take(len).collect())
    }

    pub fn read_words<const N: usize>(&self, address: u64) -> Result<[u64; N], Errno> {
        let bytes = self.read(address, 8 * N)?;
        let words = <[_; N]>::try_from(bytes.as_chunks().0).map_err(|_| Errno::EFAULT)?;
        Ok(words.map(u64::from_ne_bytes))
    }

    /// Reads words in the word size of the thread that has these registers.
    pub fn read_abi_words<const N: usize>(&self, registers: &Registers, address: u64) -> Result<[u64; N], Errno> {
        registers.decode_words(&self.read(address, N * registers.word_bytes())?).try_into().map_err(|_| Errno::EFAULT)
    }

    /// The program headers of the ELF image at `start`, if they lie in its first `max_len` bytes.
    pub fn read_segments(&self, start: u64, max_len: usize) -> Option<Vec<ProgramHeader>> {
        let bytes = self.read(start, max_len).ok()?;
        let header = Elf::parse_header(&bytes).ok()?;
        let context = Ctx::new(header.container().ok()?, header.endianness().ok()?);
        ProgramHeader::parse(&bytes, header.e_phoff as usize, header.e_phnum.into(), context).ok()
    }

    /// The system call that the thread is at.
    pub fn current_syscall(&self, registers: &Registers) -> Option<Syscall> {
        let Some((number, address, count)) = registers.multiplexed_call() else {
            return Some(Syscall { number: registers.syscall()?, arguments: registers.arguments() });
        };
        Some(Syscall::new(number, &registers.decode_words(&self.read(address, count * registers.word_bytes()).ok()?)))
    }

    pub fn read_mailbox(&self, address: u64) -> Result<Mailbox<u64>, Errno> {
        self.read_words(address).map(Mailbox::from_words)
    }

    /// Overwrites the whole mailbox, so the process must have no other thread.
    pub fn write_mailbox(&self, address: u64, mailbox: Mailbox<u64>) -> Result<(), Errno> {
        self.write_words(address, &mailbox.into_words())
    }

    /// Reads a C string up to its terminator, or `max_len` bytes of it.
    pub fn read_string(&self, address: u64, max_len: usize) -> Result<Vec<u8>, Errno> {
        let mut bytes = self.read(address, max_len)?;
        bytes.truncate(memchr::memchr(0, &bytes).unwrap_or(bytes.len()));
        Ok(bytes)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Errno> {
        let remote = [RemoteIoVec { base: address as usize, len: bytes.len() }];
        if uio::process_vm_writev(self.tid(), &[IoSlice::new(bytes)], &remote) == Ok(bytes.len()) {
            return Ok(());
        }
        // Poking also grows the stack, if that is what was missing.
        self.poke(address, bytes)
    }

    /// Writes word by word, which works even on code.
    pub fn poke(&self, address: u64, bytes: &[u8]) -> Result<(), Errno> {
        for (chunk, at) in bytes.chunks(8).zip((address..).step_by(8)) {
            let mut word = if chunk.len() < 8 { ptrace::read(self.tid(), at as _)?.to_ne_bytes() } else { [0; 8] };
            word[..chunk.len()].copy_from_slice(chunk);
            ptrace::write(self.tid(), at as _, i64::from_ne_bytes(word))?;
        }
        Ok(())
    }

    pub fn write_words(&self, address: u64, words: &[u64]) -> Result<(), Errno> {
        self.write(address, forkline_wire::bytes_of(words))
    }
}
