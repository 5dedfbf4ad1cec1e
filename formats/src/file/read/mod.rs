//! Reads a recording, which may be cut short, damaged or still growing.

pub(super) mod damage;
pub(super) mod open;
mod part_notes;
pub(super) mod recording;
pub(super) mod scan;
