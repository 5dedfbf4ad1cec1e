//! Turns one program's device and context numbers into places in its process's list of GPUs.

use rustc_hash::FxHashMap;

use crate::cuda::{Device, NONE};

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
        let stand_in = self.indexes.get(&id).map(|&index| &mut known[index as usize]).filter(|it| it.uuid.is_empty());
        if let Some(stand_in) = stand_in {
            *stand_in = device;
        } else if let Some(index) = place(device, known) {
            self.indexes.insert(id, index);
        }
    }

    pub fn add_context(&mut self, context: u32, device: u32) {
        if self.of_contexts.len() == MAX_CONTEXTS {
            self.of_contexts.clear();
        }
        self.of_contexts.insert(context, device);
    }

    /// For one event. A synchronisation gives only its context.
    pub fn index(&mut self, id: u32, context: u32, known: &mut Vec<Device>) -> Option<u32> {
        let id = if id == NONE { *self.of_contexts.get(&context)? } else { id };
        let index = self.indexes.get(&id).copied().or_else(|| place(Device { id, ..Device::default() }, known))?;
        self.indexes.insert(id, index);
        let device = &mut known[index as usize];
        device.unknown_events += u64::from(device.uuid.is_empty());
        Some(index)
    }
}

fn place(device: Device, known: &mut Vec<Device>) -> Option<u32> {
    let same = known.iter().position(|it| (it.id, &it.uuid) == (device.id, &device.uuid));
    let index = same.unwrap_or(known.len());
    known.extend((same.is_none() && index < MAX_DEVICES).then_some(device));
    (index < MAX_DEVICES).then_some(index as u32)
}
