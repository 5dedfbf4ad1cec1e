//! Finds the symbols of a stripped module in a separate debug file, in the places where gdb looks.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use forkline_tracer::Pid;
use forkline_tracer::proc::Dir;
use object::elf::SHT_SYMTAB;

use super::elf::{Elf, text_at};
use super::files::{open_regular, through_root};
use super::symbol_data::RawSymbols;

const DEBUG_FOLDER: &str = "/usr/lib/debug";
/// A larger file is used only if it has the module's build id.
const MAX_CHECKSUMMED_BYTES: u64 = 1 << 30;

/// Looks in the root of `user`, which is a thread that maps the module, and then in ours.
pub fn find_symbols(user: Pid, module: &Path, build_id: &[u8], debug_link: &[u8]) -> Option<RawSymbols> {
    let dir = Dir::of(user);
    let checksum = debug_link.last_chunk().copied().map(u32::from_ne_bytes);
    let paths = candidates(module, build_id, text_at(debug_link, 0));
    paths.iter().flat_map(|path| [through_root(&dir, path), path.clone()]).find_map(|path| {
        let file = open_regular(&path, 0).ok()?;
        if build_id.is_empty() && checksum? != checksum_of(&file)? {
            return None;
        }
        let elf = Elf::from_file(file).ok().filter(|elf| elf.headers.build_id == build_id)?;
        RawSymbols::from_section(&elf, SHT_SYMTAB).unwrap_or_else(|error| {
            log::debug!("cannot read the symbols of {path:?}: {error}");
            None
        })
    })
}

fn candidates(module: &Path, build_id: &[u8], link: &[u8]) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    if let [first, rest @ ..] = build_id {
        let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
        paths.push(format!("{DEBUG_FOLDER}/.build-id/{first:02x}/{rest}.debug").into());
    }
    if let Some(name) = Path::new(OsStr::from_bytes(link)).file_name()
        && let Some(folder) = module.parent()
        && let Ok(relative) = folder.strip_prefix("/")
    {
        let folders = [folder.to_owned(), folder.join(".debug"), Path::new(DEBUG_FOLDER).join(relative)];
        paths.extend(folders.map(|folder| folder.join(name)));
    }
    paths
}

fn checksum_of(file: &File) -> Option<u32> {
    let (mut rest, mut buffer) = (file.take(MAX_CHECKSUMMED_BYTES), vec![0; 64 << 10]);
    let mut hasher = crc32fast::Hasher::new();
    loop {
        match rest.read(&mut buffer).ok()? {
            0 => return Some(hasher.finalize()),
            count => hasher.update(&buffer[..count]),
        }
    }
}
