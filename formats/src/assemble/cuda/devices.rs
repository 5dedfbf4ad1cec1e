//! Turns one program's device and context numbers into indexes into its process's list of GPUs.

use rustc_hash::FxHashMap;

use crate::model::cuda::{Device, NO_ID};

const MAX_DEVICES: usize = 256;
const MAX_CONTEXTS: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Devices {
    indexes: FxHashMap<u32, u32>,
    of_contexts: FxHashMap<u32, u32>,
}

impl Devices {
    pub fn describe(&mut self, device: Device, known: &mut Vec<Device>) {
        let id = device.id;
        let placeholder =
            self.indexes.get(&id).map(|&index| &mut known[index as usize]).filter(|other| other.uuid.is_empty());
        if let Some(placeholder) = placeholder {
            *placeholder = device;
        } else if let Some(index) = find_or_add(device, known) {
            self.indexes.insert(id, index);
        }
    }

    pub fn add_context(&mut self, context: u32, device: u32) {
        if self.of_contexts.len() == MAX_CONTEXTS {
            self.of_contexts.clear();
        }
        self.of_contexts.insert(context, device);
    }

    /// The index of an event's device, which gets a placeholder if CUPTI has not described it. A synchronisation gives
    /// only its context.
    pub fn index(&mut self, id: u32, context: u32, known: &mut Vec<Device>) -> Option<u32> {
        let id = if id == NO_ID { *self.of_contexts.get(&context)? } else { id };
        let index =
            self.indexes.get(&id).copied().or_else(|| find_or_add(Device { id, ..Device::default() }, known))?;
        self.indexes.insert(id, index);
        let device = &mut known[index as usize];
        device.unknown_events += u64::from(device.uuid.is_empty());
        Some(index)
    }
}

fn find_or_add(device: Device, known: &mut Vec<Device>) -> Option<u32> {
    if let Some(index) = known.iter().position(|other| other.id == device.id && other.uuid == device.uuid) {
        return Some(index as u32);
    }
    if known.len() >= MAX_DEVICES {
        return None;
    }
    known.push(device);
    Some(known.len() as u32 - 1)
}
