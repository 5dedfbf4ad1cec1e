//! The programs and libraries that a process has loaded, from its `maps`.

use std::ops::Range;

#[derive(Debug, PartialEq, Eq)]
pub struct Mapping {
    pub addresses: Range<u64>,
    pub file_offset: u64,
    is_executable: bool,
}

#[derive(Debug)]
pub struct Module<'a> {
    /// The device and the inode, as `maps` gives them.
    pub file_id: (&'a [u8], &'a [u8]),
    pub path: &'a [u8],
    /// The first is that of the ELF header.
    pub mappings: Vec<Mapping>,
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
    for mut line in maps.split(|&byte| byte == b'\n').filter_map(parse_line) {
        let starts_file = line.mappings[0].file_offset == 0;
        match modules.last_mut() {
            Some(module) if module.file_id == line.file_id && !starts_file => {
                module.mappings.append(&mut line.mappings)
            }
            _ if starts_file => modules.push(line),
            _ => {}
        }
    }
    modules.retain(|module| module.mappings.iter().any(|mapping| mapping.is_executable));
    modules
}

fn parse_line(line: &[u8]) -> Option<Module<'_>> {
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    let mut words = line.splitn(6, |&byte| byte == b' ');
    let (start, end) = str::from_utf8(words.next()?).ok()?.split_once('-')?;
    let is_executable = words.next()?.contains(&b'x');
    let file_offset = hex(str::from_utf8(words.next()?).ok()?)?;
    let (file_id, path) = ((words.next()?, words.next()?), words.next()?.trim_ascii_start());
    if !path.starts_with(b"/") {
        return None;
    }
    let mapping = Mapping { addresses: hex(start)?..hex(end)?, file_offset, is_executable };
    Some(Module { file_id, path, mappings: vec![mapping] })
}
