//! What the supervisor has asked for. It writes that into the payload's bytes, so it is there however the payload came.

use core::ffi::CStr;

use crate::arch;
use crate::handoff::Config;

static CONFIG: Config = Config::BLANK;

#[inline(always)]
pub fn get() -> &'static Config {
    arch::opaque(&CONFIG)
}

/// `None` if the field is empty.
pub fn text(field: &[u8]) -> Option<&CStr> {
    CStr::from_bytes_until_nul(field).ok().filter(|text| !text.is_empty())
}
