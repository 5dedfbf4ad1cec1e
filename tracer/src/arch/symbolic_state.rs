//! Registers and memory whose values are known only in terms of the registers that the code began with.

const MAX_STORES: usize = 64;
/// More than any CPU has.
const REGISTERS: usize = 32;

/// A value in terms of a register, by its DWARF number, and an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    /// It does not follow from any one register.
    Unknown,
    /// Their sum.
    Sum(u16, i64),
    /// The word at their sum.
    Loaded(u16, i64),
}

impl Value {
    pub(super) fn plus(self, addend: i64) -> Self {
        match self {
            Self::Sum(base, offset) => Self::Sum(base, offset.wrapping_add(addend)),
            _ => Self::Unknown,
        }
    }
}

/// Registers go by their DWARF numbers.
#[derive(Clone)]
pub struct SymbolicState {
    registers: [Value; REGISTERS],
    stack_pointer: u16,
    /// Addresses, and what was stored at them.
    stores: Vec<(Value, Value)>,
    highest_call: Value,
}

impl SymbolicState {
    pub fn new(stack_pointer: u16, is_after_call: bool) -> Self {
        Self {
            registers: std::array::from_fn(|number| Value::Sum(number as u16, 0)),
            stack_pointer,
            stores: Vec::new(),
            highest_call: if is_after_call { Value::Sum(stack_pointer, 0) } else { Value::Unknown },
        }
    }

    pub fn get(&self, number: u16) -> Value {
        self.registers[usize::from(number)]
    }

    pub fn set(&mut self, number: u16, value: Value) {
        self.registers[usize::from(number)] = value;
    }

    /// The highest that the stack pointer has been at a call.
    pub fn highest_call(&self) -> Value {
        self.highest_call
    }

    pub fn load(&self, address: Value) -> Value {
        let Value::Sum(base, offset) = address else { return Value::Unknown };
        self.stores.iter().find(|store| store.0 == address).map_or(Value::Loaded(base, offset), |store| store.1)
    }

    pub fn store(&mut self, address: Value, value: Value) {
        self.stores.retain(|store| store.0 != address);
        if matches!(address, Value::Sum(..)) && self.stores.len() < MAX_STORES {
            self.stores.push((address, value));
        }
    }

    /// Makes a call that returns with only the stack pointer and the `preserved` registers as they were.
    pub fn call(&mut self, preserved: &[u16]) {
        self.highest_call = match (self.highest_call, self.get(self.stack_pointer)) {
            (Value::Sum(old_base, old), Value::Sum(base, new)) if old_base == base => Value::Sum(base, old.max(new)),
            (old, Value::Unknown) => old,
            (_, new) => new,
        };
        for number in 0..REGISTERS as u16 {
            if number != self.stack_pointer && !preserved.contains(&number) {
                self.set(number, Value::Unknown);
            }
        }
    }
}
