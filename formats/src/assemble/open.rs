//! An event that has begun.

use std::rc::Rc;

use forkline_wire::{Decoded, UNKNOWN_DEPTH};

use super::labels::InternedLabel;
use crate::file::Extras;
use crate::model::{Label, Time, Value, text};

pub(super) struct OpenEvent {
    pub label: Rc<InternedLabel>,
    pub tid: u32,
    pub start: Time,
    pub depth: u32,
    pub extras: BoxedExtras,
}

/// What the call that ends a range adds to it.
pub(super) struct EndAttributes {
    name: String,
    extras: BoxedExtras,
}

impl EndAttributes {
    #[inline(always)]
    pub fn of(record: &Decoded) -> Option<Self> {
        let name = record.label.text();
        let adds_something = !name.bytes.is_empty() || !record.fields.is_empty() || record.value.is_some();
        adds_something.then(|| Self { name: text::from_wire(name), extras: BoxedExtras::of(record) })
    }
}

impl OpenEvent {
    #[inline(always)]
    pub fn stored_depth(&self) -> u32 {
        if self.depth == UNKNOWN_DEPTH { 0 } else { self.depth }
    }

    /// Applies the name, value and fields that came with the range's end.
    #[cold]
    pub fn amend(&mut self, EndAttributes { name, extras }: EndAttributes) {
        if !name.is_empty() {
            self.label = InternedLabel::new(Label { name, is_registered: false, ..self.label.label.clone() });
        }
        self.extras.extend(extras);
    }
}

/// An event's value and fields. Most have neither, so they are boxed to keep open events small.
#[derive(Default)]
pub(super) struct BoxedExtras(Option<Box<Extras>>);

impl From<Value> for BoxedExtras {
    fn from(value: Value) -> Self {
        Self(Some(Box::new((Some(value), None))))
    }
}

impl BoxedExtras {
    #[inline(always)]
    pub fn of(record: &Decoded) -> Self {
        let has_any = record.value.is_some() || !record.fields.is_empty();
        Self(has_any.then(|| Box::new((record.value.map(Value::from), super::fields::to_json(record.fields)))))
    }

    #[inline(always)]
    pub fn get(&self) -> Option<&Extras> {
        self.0.as_deref()
    }

    fn extend(&mut self, later: Self) {
        let Some((later_value, later_fields)) = later.0.map(|later| *later) else { return };
        let (value, fields) = &mut **self.0.get_or_insert_default();
        *value = later_value.or(*value);
        *fields = match (fields.take(), later_fields) {
            (Some(earlier), Some(later)) => Some(super::fields::merge(&earlier, &later)),
            (earlier, later) => later.or(earlier),
        };
    }
}
