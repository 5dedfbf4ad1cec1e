//! The parts of an ELF file that are mapped with it, and that tell one build from another.

use std::io;

use forkline_tracer::machine_code::ELF_MACHINE;
use object::elf::{self, FileHeader64, ProgramHeader64};
use object::read::elf::{FileHeader, NoteIterator};
use object::{NativeEndian, pod};

pub const ENDIAN: NativeEndian = NativeEndian {};
/// This much of a file nearly always has its headers and its build id.
const PREFIX_BYTES: u64 = 1024;
const MAX_SEGMENTS: u16 = 256;
const MAX_NOTE_BYTES: u64 = 4096;
const MAX_BUILD_ID_BYTES: usize = 64;

/// Reads up to a number of bytes at a place in a file, or in its mapped image.
pub trait ReadImage {
    fn read_up_to(&self, place: Place, len: u64) -> io::Result<Vec<u8>>;
}

#[derive(Clone, Copy)]
pub struct Place {
    pub in_file: u64,
    /// The distance from the ELF header once the file is loaded.
    pub in_memory: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Segment {
    pub kind: elf::ProgramType,
    pub is_executable: bool,
    pub offset: u64,
    pub address: u64,
    pub len: u64,
    alignment: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Headers {
    pub entry: u64,
    pub segments_offset: u64,
    /// Empty if they could not be found.
    pub segments: Vec<Segment>,
    /// Empty if there is none.
    pub build_id: Vec<u8>,
    pub sections_offset: u64,
    pub section_count: u16,
    pub section_names_index: u16,
}

impl Headers {
    /// The error is `Unsupported` if the file is no ELF file at all.
    pub fn read(image: &impl ReadImage) -> io::Result<Self> {
        let prefix = image.read_up_to(Place { in_file: 0, in_memory: 0 }, PREFIX_BYTES)?;
        if !prefix.starts_with(&elf::ELFMAG) {
            return Err(io::Error::new(io::ErrorKind::Unsupported, "not an ELF file"));
        }
        let read = |place: Place, len: u64| {
            let in_prefix = prefix.get(place.in_file as usize..).and_then(|rest| rest.get(..len as usize));
            in_prefix.map_or_else(|| image.read_up_to(place, len), |bytes| Ok(bytes.to_vec()))
        };
        let header = FileHeader64::<NativeEndian>::parse(&prefix[..]).ok();
        let header = header.filter(|header| header.e_machine.get(ENDIAN).0 == ELF_MACHINE);
        let header = header.ok_or_else(|| malformed("not a 64-bit ELF file for this CPU"))?;
        let (offset, count) = (header.e_phoff.get(ENDIAN), header.e_phnum.get(ENDIAN).min(MAX_SEGMENTS));
        let len = u64::from(count) * size_of::<ProgramHeader64<NativeEndian>>() as u64;
        let table = read(Place { in_file: offset, in_memory: offset }, len).unwrap_or_default();
        let mut headers = Self {
            entry: header.e_entry.get(ENDIAN),
            segments_offset: offset,
            segments: entries(&table).iter().map(Segment::new).collect(),
            build_id: Vec::new(),
            sections_offset: header.e_shoff.get(ENDIAN),
            section_count: header.e_shnum.get(ENDIAN),
            section_names_index: header.e_shstrndx.get(ENDIAN).0,
        };
        let build_id = headers.of_kind(elf::PT_NOTE).find_map(|notes| {
            let place = Place { in_file: notes.offset, in_memory: notes.address.wrapping_sub(headers.base()) };
            find_build_id(&read(place, notes.len.min(MAX_NOTE_BYTES)).ok()?, notes.alignment)
        });
        headers.build_id = build_id.unwrap_or_default();
        Ok(headers)
    }

    /// Whether the table of segments is as far from the header in memory as in the file. `patchelf`, which has been
    /// run on the libraries of most Python wheels, may move it to the file's end.
    pub fn is_table_in_place(&self) -> bool {
        let place = self.locate(self.base().wrapping_add(self.segments_offset));
        place.is_some_and(|(place, _)| place.in_file == self.segments_offset)
    }

    /// Whether these, from memory, may be the file's. While the loader is mapping a library, only its start is in
    /// place.
    pub fn agree_with(&self, file: &Self) -> bool {
        self.without_segments() == file.without_segments()
            && (self.segments.is_empty() || self.segments == file.segments)
            && (self.build_id.is_empty() || self.build_id == file.build_id)
    }

    /// What the ELF header alone says.
    pub fn without_segments(&self) -> Self {
        Self { segments: Vec::new(), build_id: Vec::new(), ..*self }
    }

    pub fn of_kind(&self, kind: elf::ProgramType) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(move |segment| segment.kind == kind)
    }

    /// The address that the file gives its own header.
    pub fn base(&self) -> u64 {
        self.of_kind(elf::PT_LOAD).next().map_or(0, |first| first.address.wrapping_sub(first.offset))
    }

    /// The place of an address, and how many bytes its segment has from there on.
    pub fn locate(&self, address: u64) -> Option<(Place, u64)> {
        self.of_kind(elf::PT_LOAD).find_map(|segment| {
            let inside = address.checked_sub(segment.address).filter(|&inside| inside < segment.len)?;
            let place =
                Place { in_file: segment.offset.checked_add(inside)?, in_memory: address.wrapping_sub(self.base()) };
            Some((place, segment.len - inside))
        })
    }

    /// What the file's addresses are shifted by, if `len` bytes of its code from `offset` on are mapped at `start`.
    pub fn bias(&self, start: u64, offset: u64, len: u64) -> Option<u64> {
        let overlaps = |segment: &&Segment| {
            segment.offset < offset.saturating_add(len) && offset < segment.offset.saturating_add(segment.len)
        };
        let code = self.of_kind(elf::PT_LOAD).filter(overlaps).min_by_key(|segment| !segment.is_executable)?;
        Some(start.wrapping_sub(offset).wrapping_add(code.offset).wrapping_sub(code.address))
    }

    pub fn has_code_at(&self, address: u64) -> bool {
        self.of_kind(elf::PT_LOAD)
            .any(|segment| segment.is_executable && address.wrapping_sub(segment.address) < segment.len)
    }
}

impl Segment {
    fn new(header: &ProgramHeader64<NativeEndian>) -> Self {
        Self {
            kind: header.p_type.get(ENDIAN),
            is_executable: header.p_flags.get(ENDIAN).0 & elf::PF_X.0 != 0,
            offset: header.p_offset.get(ENDIAN),
            address: header.p_vaddr.get(ENDIAN),
            len: header.p_filesz.get(ENDIAN),
            alignment: header.p_align.get(ENDIAN),
        }
    }
}

/// The whole entries of a table.
pub fn entries<T: pod::Pod>(table: &[u8]) -> &[T] {
    pod::slice_from_bytes(table, table.len() / size_of::<T>()).map_or(&[], |(entries, _)| entries)
}

pub fn malformed(what: &'static str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

fn find_build_id(notes: &[u8], alignment: u64) -> Option<Vec<u8>> {
    let mut notes = NoteIterator::<FileHeader64<NativeEndian>>::new(ENDIAN, alignment, notes).ok()?;
    while let Some(note) = notes.next().ok()? {
        if note.name() == elf::ELF_NOTE_GNU && note.n_type(ENDIAN) == elf::NT_GNU_BUILD_ID {
            return (note.desc().len() <= MAX_BUILD_ID_BYTES).then(|| note.desc().to_vec());
        }
    }
    None
}
