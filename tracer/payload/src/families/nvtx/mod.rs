//! NVTX v3. Each library that uses it calls an entry point here once, and gets its function tables filled in.
//!
//! The hooks' safety rests on NVTX's contract: a pointer is null or points to what the header says.

mod attributes;
mod counters;
mod depths;
mod domain;
mod late_install;
mod layout;
mod names;
mod ranges;
mod schema;
mod select;
mod structured;
mod tables;

use super::Family;
use crate::interpose::elf;
use crate::runtime::abi::Config;
use crate::runtime::config;

pub struct Nvtx;

impl Family for Nvtx {
    fn reset(_: &Config) {
        select::forget_reported_names();
    }

    fn on_attach() {
        if config::get().nvtx {
            elf::for_each_object(&mut late_install::install);
        }
    }
}
