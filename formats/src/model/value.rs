//! The number that an event may carry.

use forkline_wire::{RawValue, ValueType};

/// A number, in the type that the target gave it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    /// An unsigned 64-bit integer.
    U64(u64),
    /// A signed 64-bit integer.
    I64(i64),
    /// A double.
    F64(f64),
    /// An unsigned 32-bit integer.
    U32(u32),
    /// A signed 32-bit integer.
    I32(i32),
    /// A float.
    F32(f32),
}

impl Value {
    /// The number as JSON, which is null for a NaN or an infinity.
    pub(crate) fn to_json(self) -> serde_json::Value {
        match self {
            Self::U64(number) => number.into(),
            Self::I64(number) => number.into(),
            Self::U32(number) => number.into(),
            Self::I32(number) => number.into(),
            Self::F64(_) | Self::F32(_) => self.as_f64().into(),
        }
    }

    /// The nearest double.
    pub(crate) fn as_f64(self) -> f64 {
        match self {
            Self::U64(number) => number as f64,
            Self::I64(number) => number as f64,
            Self::F64(number) => number,
            Self::U32(number) => number.into(),
            Self::I32(number) => number.into(),
            Self::F32(number) => number.into(),
        }
    }
}

impl From<RawValue> for Value {
    fn from(RawValue { of_type, bits }: RawValue) -> Self {
        match of_type {
            ValueType::U64 => Self::U64(bits),
            ValueType::I64 => Self::I64(bits as i64),
            ValueType::F64 => Self::F64(f64::from_bits(bits)),
            ValueType::U32 => Self::U32(bits as u32),
            ValueType::I32 => Self::I32(bits as i32),
            ValueType::F32 => Self::F32(f32::from_bits(bits as u32)),
        }
    }
}

impl From<Value> for RawValue {
    fn from(value: Value) -> Self {
        let (of_type, bits) = match value {
            Value::U64(number) => (ValueType::U64, number),
            Value::I64(number) => (ValueType::I64, number as u64),
            Value::F64(number) => (ValueType::F64, number.to_bits()),
            Value::U32(number) => (ValueType::U32, number.into()),
            Value::I32(number) => (ValueType::I32, (number as u32).into()),
            Value::F32(number) => (ValueType::F32, number.to_bits().into()),
        };
        Self { of_type, bits }
    }
}
