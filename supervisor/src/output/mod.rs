//! The files that forkline writes: choosing a name, replacing a file safely, and surviving a job that removes it.

pub mod draft;
pub mod file;
pub mod forward;
pub mod place;
pub mod reservation;
pub mod restore;
