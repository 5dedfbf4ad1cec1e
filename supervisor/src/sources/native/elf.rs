//! Reads parts of an ELF file, or of its image in a process. Nothing is mapped: a truncated file would raise SIGBUS.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};

use object::elf::{self, CompressionHeader64, SectionHeader64};
use object::{CompressedData, CompressionFormat, NativeEndian, pod};

use super::headers::{ENDIAN, Headers, Place, ReadImage, entries, malformed};
use crate::sources::process_memory::Process;

/// The limit on any one table.
const MAX_READ_BYTES: u64 = 256 << 20;
const MAX_SECTION_NAMES_BYTES: u64 = 1 << 20;
/// Tables compress far less than this.
const MAX_COMPRESSION_RATIO: u64 = 64;

/// A file's length and the time of its last change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stamp(u64, i64, i64);

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self(metadata.len(), metadata.mtime(), metadata.mtime_nsec())
    }
}

pub enum Image {
    File(File, Stamp),
    Memory { process: Process, header_address: u64 },
}

impl ReadImage for Image {
    fn read_up_to(&self, place: Place, len: u64) -> io::Result<Vec<u8>> {
        if len > MAX_READ_BYTES {
            return Err(malformed("a table is too large"));
        }
        match self {
            Self::File(file, Stamp(file_len, ..)) => {
                let mut bytes = vec![0; len.min(file_len.saturating_sub(place.in_file)) as usize];
                file.read_exact_at(&mut bytes, place.in_file)?;
                Ok(bytes)
            }
            Self::Memory { process, header_address } => {
                process.read_up_to(header_address.wrapping_add(place.in_memory), len as usize)
            }
        }
    }
}

pub struct Section {
    name_offset: u32,
    pub kind: elf::SectionType,
    pub address: u64,
    offset: u64,
    pub len: u64,
    pub link: u32,
    pub entry_bytes: u64,
    is_compressed: bool,
}

/// Bytes, and the address that their file gives them.
#[derive(Default)]
pub struct Block {
    pub address: u64,
    pub bytes: Vec<u8>,
}

pub struct Elf {
    image: Image,
    pub headers: Headers,
    /// Empty for an image in memory.
    pub sections: Vec<Section>,
    section_names: Vec<u8>,
}

impl Elf {
    pub fn from_file(file: File) -> io::Result<Self> {
        let stamp = Stamp::of(&file.metadata()?);
        let mut elf = Self::new(Image::File(file, stamp))?;
        // A loader ignores the sections, so a file whose section table is damaged may still be in use.
        if let Err(error) = elf.read_section_table() {
            log::debug!("cannot read a section table: {error}");
        }
        Ok(elf)
    }

    pub fn from_memory(process: Process, header_address: u64) -> io::Result<Self> {
        let mut elf = Self::new(Image::Memory { process, header_address })?;
        if !elf.headers.is_table_in_place() {
            elf.headers = elf.headers.without_segments();
        }
        Ok(elf)
    }

    fn new(image: Image) -> io::Result<Self> {
        Ok(Self { headers: Headers::read(&image)?, image, sections: Vec::new(), section_names: Vec::new() })
    }

    fn read_section_table(&mut self) -> io::Result<()> {
        let len = u64::from(self.headers.section_count) * size_of::<SectionHeader64<NativeEndian>>() as u64;
        let table = self.read_at_offset(self.headers.sections_offset, len)?;
        self.sections = entries(&table).iter().map(Section::new).collect();
        if let Some(names) = self.sections.get(usize::from(self.headers.section_names_index)) {
            self.section_names = self.read_at_offset(names.offset, names.len.min(MAX_SECTION_NAMES_BYTES))?;
        }
        Ok(())
    }

    /// `None` for an image in memory.
    pub fn stamp(&self) -> Option<Stamp> {
        match self.image {
            Image::File(_, stamp) => Some(stamp),
            Image::Memory { .. } => None,
        }
    }

    /// `None` for an image in memory.
    pub fn file(&self) -> Option<&File> {
        match &self.image {
            Image::File(file, _) => Some(file),
            Image::Memory { .. } => None,
        }
    }

    /// Fails if the file has been written over since it was opened.
    pub fn check_unchanged(&self) -> io::Result<()> {
        let Image::File(file, stamp) = &self.image else { return Ok(()) };
        let is_same_build =
            || !self.headers.build_id.is_empty() && Headers::read(&self.image).is_ok_and(|now| now == self.headers);
        if Stamp::of(&file.metadata()?) == *stamp || is_same_build() {
            Ok(())
        } else {
            Err(malformed("it was overwritten"))
        }
    }

    /// Undoes the relocation that a loader may have applied to an address in the dynamic section.
    pub fn unrelocated(&self, address: u64) -> u64 {
        match self.image {
            Image::Memory { header_address, .. } if address >= header_address => {
                (address - header_address).wrapping_add(self.headers.base())
            }
            _ => address,
        }
    }

    pub fn section(&self, name: &str) -> Option<&Section> {
        let is_named = |section: &&Section| text_at(&self.section_names, section.name_offset) == name.as_bytes();
        self.sections.iter().filter(|section| section.kind != elf::SHT_NOBITS).find(is_named)
    }

    /// Empty if there is no such section.
    pub fn read_named(&self, name: &str) -> io::Result<Block> {
        let Some(section) = self.section(name) else { return Ok(Block::default()) };
        Ok(Block { address: section.address, bytes: self.read_section(section)? })
    }

    pub fn read_section(&self, section: &Section) -> io::Result<Vec<u8>> {
        let bytes = self.read_at_offset(section.offset, section.len)?;
        if section.is_compressed {
            decompress(&bytes).ok_or_else(|| malformed("a section does not decompress"))
        } else {
            Ok(bytes)
        }
    }

    /// Stops short at the end of the address's segment.
    pub fn read_at_address(&self, address: u64, len: u64) -> io::Result<Block> {
        let (place, rest) = self.headers.locate(address).ok_or_else(|| malformed("a table is in no segment"))?;
        Ok(Block { address, bytes: self.image.read_up_to(place, len.min(rest))? })
    }

    fn read_at_offset(&self, offset: u64, len: u64) -> io::Result<Vec<u8>> {
        let bytes = self.image.read_up_to(Place { in_file: offset, in_memory: offset }, len)?;
        if bytes.len() as u64 == len { Ok(bytes) } else { Err(malformed("a section runs past the end of the file")) }
    }
}

impl Section {
    fn new(header: &SectionHeader64<NativeEndian>) -> Self {
        Self {
            name_offset: header.sh_name.get(ENDIAN),
            kind: header.sh_type.get(ENDIAN),
            address: header.sh_addr.get(ENDIAN),
            offset: header.sh_offset.get(ENDIAN),
            len: header.sh_size.get(ENDIAN),
            link: header.sh_link.get(ENDIAN),
            entry_bytes: header.sh_entsize.get(ENDIAN),
            is_compressed: header.sh_flags.get(ENDIAN).0 & elf::SHF_COMPRESSED.0 != 0,
        }
    }
}

/// The string at an offset in a string table. Empty if it is out of range, unterminated or absurdly long.
pub fn text_at(strings: &[u8], offset: u32) -> &[u8] {
    const MAX_TEXT_BYTES: usize = 64 << 10;
    let rest = strings.get(offset as usize..).unwrap_or_default();
    &rest[..memchr::memchr(0, &rest[..rest.len().min(MAX_TEXT_BYTES)]).unwrap_or(0)]
}

fn decompress(section: &[u8]) -> Option<Vec<u8>> {
    let (header, data) = pod::from_bytes::<CompressionHeader64<NativeEndian>>(section).ok()?;
    let format = match header.ch_type.get(ENDIAN) {
        elf::ELFCOMPRESS_ZLIB => CompressionFormat::Zlib,
        elf::ELFCOMPRESS_ZSTD => CompressionFormat::Zstandard,
        _ => return None,
    };
    let limit = MAX_READ_BYTES.min(data.len() as u64 * MAX_COMPRESSION_RATIO);
    let uncompressed_size = Some(header.ch_size.get(ENDIAN)).filter(|&size| size <= limit)?;
    Some(CompressedData { format, data, uncompressed_size }.decompress().ok()?.into_owned())
}
