//! Reads a recording, which may be cut short, damaged or still growing.

pub(super) mod damage;
mod held_samples;
mod labels;
pub(super) mod open;
mod part_notes;
pub(super) mod recording;
mod samples;
pub(super) mod scan;
