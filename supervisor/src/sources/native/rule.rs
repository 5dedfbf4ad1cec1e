//! How to get from one frame's registers to its caller's.

use std::ops::Range;

use forkline_tracer::UnwindRegisters;
use forkline_tracer::machine_code::{FrameLayout, Value, strip_signature};
use gimli::{
    CfaRule, Encoding, EndianSlice, EvaluationResult, Format, FrameDescriptionEntry, NativeEndian, RegisterRule,
    UnwindExpression, UnwindSection, UnwindTableRow,
};

const PROGRAM_COUNTER: u16 = UnwindRegisters::PROGRAM_COUNTER;
const STACK_POINTER: u16 = UnwindRegisters::STACK_POINTER;
const ENCODING: Encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 4 };
const MAX_EXPRESSION_BYTES: usize = 256;
const MAX_EXPRESSION_STEPS: u32 = 256;

pub type Reader<'a> = EndianSlice<'a, NativeEndian>;

/// Something that gives a number.
enum Term {
    Cfa(i64),
    Register(u16, i64),
    Expression(Box<[u8]>),
}

/// Where a register's value in the caller is.
enum Location {
    Lost,
    Is(Term),
    At(Term),
}

pub struct Rule {
    /// The addresses that the module's file gives the function. `None` for a rule that is not from its tables.
    pub function: Option<Range<u64>>,
    /// Whether the caller was interrupted by a signal, and so made no call.
    pub is_signal_frame: bool,
    cfa: Term,
    return_address: Location,
    /// A register that is left out is unchanged, if calls preserve it.
    registers: Vec<(u16, Location)>,
}

pub struct Caller {
    pub registers: UnwindRegisters,
    /// The end of the frame that was unwound.
    pub cfa: u64,
    /// Where on the stack the return address was.
    pub return_slot: Option<u64>,
}

impl Rule {
    pub fn from_row<'a>(
        section: &impl UnwindSection<Reader<'a>>,
        entry: &FrameDescriptionEntry<Reader<'a>>,
        row: &UnwindTableRow<usize>,
    ) -> Option<Self> {
        let expression = |expression: &UnwindExpression<usize>| {
            let bytes = expression.get(section).ok()?.0.slice();
            (bytes.len() <= MAX_EXPRESSION_BYTES).then(|| Term::Expression(bytes.into()))
        };
        let location = |number: u16, rule: &RegisterRule<usize>| {
            Some(match rule {
                RegisterRule::SameValue => Location::Is(Term::Register(number, 0)),
                RegisterRule::Offset(offset) => Location::At(Term::Cfa(*offset)),
                RegisterRule::ValOffset(offset) => Location::Is(Term::Cfa(*offset)),
                RegisterRule::Register(other) => Location::Is(Term::Register(other.0, 0)),
                RegisterRule::Expression(code) => Location::At(expression(code)?),
                RegisterRule::ValExpression(code) => Location::Is(expression(code)?),
                RegisterRule::Undefined => Location::Lost,
                RegisterRule::Architectural | RegisterRule::Constant(_) => return None,
            })
        };
        let cfa = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => Term::Register(register.0, *offset),
            CfaRule::Expression(code) => expression(code)?,
        };
        let column = entry.cie().return_address_register();
        let is_link = UnwindRegisters::LINK == Some(column.0);
        let unmentioned = if is_link { RegisterRule::SameValue } else { RegisterRule::Undefined };
        let return_address = location(column.0, &row.register(column).unwrap_or(unmentioned))?;
        let general = row
            .registers()
            .filter(|(register, _)| *register != column && usize::from(register.0) < UnwindRegisters::COUNT);
        let registers = general
            .map(|(register, rule)| (register.0, location(register.0, rule).unwrap_or(Location::Lost)))
            .collect();
        let function = Some(entry.initial_address()..entry.end_address());
        Some(Self { function, is_signal_frame: entry.is_signal_trampoline(), cfa, return_address, registers })
    }

    pub fn from_layout(layout: FrameLayout) -> Self {
        let (mut return_address, mut registers) = (Location::Lost, Vec::new());
        for (number, value) in layout.registers {
            let location = match value {
                Value::Unknown => Location::Lost,
                Value::Sum(base, offset) => Location::Is(Term::Register(base, offset)),
                Value::Loaded(base, offset) => Location::At(Term::Register(base, offset)),
            };
            if number == PROGRAM_COUNTER {
                return_address = location;
            } else {
                registers.push((number, location));
            }
        }
        let cfa = Term::Register(layout.cfa.0, layout.cfa.1);
        Self { function: None, is_signal_frame: layout.is_signal_frame, cfa, return_address, registers }
    }

    /// Whether the tables mark the frame as the outermost of its thread.
    pub fn is_root(&self) -> bool {
        self.function.is_some() && matches!(self.return_address, Location::Lost)
    }

    pub fn computes_return_slot(&self) -> bool {
        !self.is_signal_frame && matches!(self.return_address, Location::At(Term::Expression(_)))
    }

    /// The register and the offset whose sum is the canonical frame address, if it is that simple.
    pub fn frame_base(&self) -> Option<(u16, i64)> {
        if let Term::Register(number, offset) = self.cfa { Some((number, offset)) } else { None }
    }

    /// Whether the return address is in the link register.
    pub fn returns_by_link(&self) -> bool {
        matches!(self.return_address, Location::Is(Term::Register(number, 0)) if Some(number) == UnwindRegisters::LINK)
    }

    /// Where the return address is, from the canonical frame address.
    pub fn return_slot_offset(&self) -> Option<i64> {
        if let Location::At(Term::Cfa(offset)) = self.return_address { Some(offset) } else { None }
    }

    pub fn apply(&self, registers: &UnwindRegisters, read: &mut impl FnMut(u64) -> Option<u64>) -> Option<Caller> {
        let cfa = self.cfa.evaluate(None, registers, read)?;
        let stack_pointer = registers.get(STACK_POINTER)?;
        let mut caller = registers.preserved();
        caller.set(STACK_POINTER, Some(cfa));
        let (return_slot, return_address) = match &self.return_address {
            Location::Lost => return None,
            Location::Is(term) => (None, term.evaluate(Some(cfa), registers, read)?),
            Location::At(term) => {
                let slot = term.evaluate(Some(cfa), registers, read)?;
                (Some(slot), read(slot)?)
            }
        };
        caller.set(PROGRAM_COUNTER, Some(strip_signature(return_address)));
        for (number, location) in &self.registers {
            let value = match location {
                Location::Lost => None,
                Location::Is(term) => term.evaluate(Some(cfa), registers, read),
                Location::At(term) => match term.evaluate(Some(cfa), registers, read) {
                    // Compilers do not describe an epilogue's pops, and a copy has nothing below the stack pointer.
                    Some(slot) if slot < stack_pointer && registers.get(*number).is_some() => registers.get(*number),
                    slot => slot.and_then(&mut *read),
                },
            };
            caller.set(*number, value);
        }
        Some(Caller { registers: caller, cfa, return_slot })
    }
}

impl Term {
    fn evaluate(
        &self,
        cfa: Option<u64>,
        registers: &UnwindRegisters,
        read: &mut impl FnMut(u64) -> Option<u64>,
    ) -> Option<u64> {
        match self {
            Self::Cfa(offset) => Some(cfa?.wrapping_add_signed(*offset)),
            Self::Register(number, offset) => Some(registers.get(*number)?.wrapping_add_signed(*offset)),
            Self::Expression(code) => evaluate_expression(code, cfa, registers, read),
        }
    }
}

fn evaluate_expression(
    code: &[u8],
    cfa: Option<u64>,
    registers: &UnwindRegisters,
    read: &mut impl FnMut(u64) -> Option<u64>,
) -> Option<u64> {
    let mut evaluation = gimli::Expression(EndianSlice::new(code, NativeEndian)).evaluation(ENCODING);
    evaluation.set_max_iterations(MAX_EXPRESSION_STEPS);
    if let Some(cfa) = cfa {
        evaluation.set_initial_value(cfa);
    }
    let mut state = evaluation.evaluate().ok()?;
    loop {
        let resumed = match state {
            EvaluationResult::Complete => return evaluation.value_result()?.to_u64(u64::MAX).ok(),
            EvaluationResult::RequiresRegister { register, .. } => {
                evaluation.resume_with_register(gimli::Value::Generic(registers.get(register.0)?))
            }
            EvaluationResult::RequiresMemory { address, size: size @ 1..=8, .. } => {
                let mask = u64::MAX >> (64 - 8 * u32::from(size));
                evaluation.resume_with_memory(gimli::Value::Generic(read(address)? & mask))
            }
            _ => return None,
        };
        state = resumed.ok()?;
    }
}
