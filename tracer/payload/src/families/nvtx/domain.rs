//! The handles that the target has for its domains.

use forkline_wire::Domain;

use crate::runtime::store::{self, Tag};

/// `nvtxDomainHandle_t`
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct DomainHandle(pub u64);

impl DomainHandle {
    pub const DEFAULT: Self = Self(0);

    #[inline(always)]
    pub fn resolve(self) -> Domain<'static> {
        let entry = if self.0 == 0 { None } else { store::get(self.0, Tag::Domain) };
        entry.map_or(Domain::default(), |entry| Domain { handle: self.0 as u32, name: entry.bytes() })
    }
}
