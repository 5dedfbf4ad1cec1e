//! What instructions have in common on every CPU.

/// A program's code.
pub trait Code {
    /// The bytes from `address` on: 16 or more, if that many can be read.
    fn at(&mut self, address: u64) -> &[u8];
}

/// Where a call goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallTarget {
    /// To this address.
    Direct(u64),
    /// To the address that is stored at this one, perhaps by way of a stub in the PLT.
    Slot(u64),
    /// To an address that depends on registers.
    Computed,
}

/// Where the CPU goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Call,
    Jump(u64),
    /// To this address, or to the next instruction.
    Branch(u64),
    /// A jump through a global pointer, which is a tail call.
    JumpThroughSlot,
    /// A jump to an address that depends on registers. It may stay in the function.
    ComputedJump,
    Return,
    /// The instruction raises a signal.
    Trap,
}
