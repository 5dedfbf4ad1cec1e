//! The programs and libraries that a process has loaded, from its `maps`.

use std::ops::Range;

use forkline_tracer::proc::MapsLine;

#[derive(Debug)]
pub struct Module<'a> {
    /// The device and the inode.
    pub file_id: ((u64, u64), u64),
    pub path: &'a [u8],
    /// The first is that of the ELF header.
    pub mappings: Vec<MapsLine<'a>>,
}

impl Module<'_> {
    pub fn addresses(&self) -> Range<u64> {
        let start = self.mappings.first().map_or(0, |mapping| mapping.addresses.start);
        start..self.mappings.last().map_or(0, |mapping| mapping.addresses.end)
    }

    pub fn file_name(&self) -> &str {
        file_name(self.path)
    }
}

/// Empty if it is not UTF-8.
pub fn file_name(path: &[u8]) -> &str {
    let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    str::from_utf8(name).unwrap_or_default().trim_end_matches(" (deleted)")
}

/// Leaves out files that are mapped only as data.
pub fn parse(maps: &[u8]) -> Vec<Module<'_>> {
    let mut modules: Vec<Module> = Vec::new();
    for line in MapsLine::parse_all(maps).filter(|line| line.name.starts_with(b"/")) {
        let file_id = (line.device, line.inode);
        if line.is_file_start {
            modules.push(Module { file_id, path: line.name, mappings: vec![line] });
        } else if let Some(module) = modules.last_mut().filter(|module| module.file_id == file_id) {
            module.mappings.push(line);
        }
    }
    modules.retain(|module| module.mappings.iter().any(|mapping| mapping.is_executable));
    modules
}
