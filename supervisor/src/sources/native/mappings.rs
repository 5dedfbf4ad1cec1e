//! The code that one process has mapped.

use std::io;
use std::sync::Arc;

use super::elf::Elf;
use super::maps::Region;
use super::module::Module;
use super::modules::Modules;
use crate::sources::process_memory::Process;

pub struct Mapping {
    pub region: Region,
    /// `None` for code that is in no ELF file, such as a JIT's.
    pub module: Option<Arc<Module>>,
    /// An address in the process, less the same in the module's file.
    pub bias: u64,
}

/// In order of address. A fork shares its parent's.
#[derive(Clone, Default)]
pub struct Mappings(Arc<[Mapping]>);

impl Mappings {
    pub fn find(&self, address: u64) -> Option<&Mapping> {
        let after = self.0.partition_point(|mapping| mapping.region.addresses.start <= address);
        self.0[..after].last().filter(|mapping| mapping.region.addresses.contains(&address))
    }

    /// The vDSO stays where it is until the next exec.
    pub fn are_of_another_program(&self, regions: &[Region]) -> bool {
        let old = self.0.iter().map(|mapping| &mapping.region).find(|region| region.is_vdso());
        let new = regions.iter().find(|region| region.is_vdso());
        old.zip(new).is_some_and(|(old, new)| old.addresses != new.addresses)
    }

    /// Returns whether anything changed.
    pub fn update(&mut self, regions: Vec<Region>, process: Process, modules: &mut Modules) -> bool {
        let new: Arc<[Mapping]> = regions.into_iter().map(|region| self.resolve(region, process, modules)).collect();
        let summary =
            |mapping: &Mapping| (mapping.region.addresses.clone(), mapping.module.as_ref().map(|module| module.id));
        let has_changed = !new.iter().map(summary).eq(self.0.iter().map(summary));
        self.0 = new;
        has_changed
    }

    fn resolve(&self, region: Region, process: Process, modules: &mut Modules) -> Mapping {
        let module = if region.may_be_elf() { self.module_at(&region, process, modules) } else { None };
        let (start, len) = (region.addresses.start, region.addresses.end.saturating_sub(region.addresses.start));
        let bias = module.as_ref().map_or(0, |module| {
            module.headers.bias(start, region.offset, len).unwrap_or(start.wrapping_sub(region.offset))
        });
        Mapping { region, module, bias }
    }

    fn module_at(&self, region: &Region, process: Process, modules: &mut Modules) -> Option<Arc<Module>> {
        let address = region.header_address.ok_or(io::Error::from(io::ErrorKind::NotFound));
        let image = address.and_then(|address| Elf::from_memory(process, address));
        // A library that is unloaded, rebuilt and loaded again may have the same address and inode.
        let is_same_build = |old: &Mapping| match &image {
            Ok(image) => old.module.as_ref().is_some_and(|module| module.headers == image.headers),
            Err(_) => true,
        };
        if let Some(old) = self.find(region.addresses.start)
            && old.region.is_same_mapping(region)
            && is_same_build(old)
        {
            return old.module.clone();
        }
        modules.find(process, region, image)
    }
}
