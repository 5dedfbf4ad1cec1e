//! A module's call frame information: `.eh_frame`, and `.debug_frame` for the code that it leaves out.

use std::cell::OnceCell;
use std::io;

use gimli::{BaseAddresses, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, NativeEndian, UnwindContext, UnwindSection};
use object::elf::PT_GNU_EH_FRAME;

use super::elf::{Block, Elf};
use super::rule::{Reader, Rule};

/// It adds only the instruction that says whether a return address is signed, which no other CPU's tables have.
const VENDOR: gimli::Vendor = gimli::Vendor::AArch64;
const ADDRESS_BYTES: u8 = 8;
/// Without section headers, `.eh_frame` is read to the end of its segment or to this limit.
const MAX_UNSIZED_BYTES: u64 = 64 << 20;

/// The start of each function and the offset of its entry, in order of address.
type Index = Vec<(u64, usize)>;

#[derive(Default)]
pub struct UnwindTables {
    eh_frame: Block,
    eh_frame_hdr: Block,
    debug_frame: Block,
    eh_frame_index: OnceCell<Index>,
    debug_frame_index: OnceCell<Index>,
}

impl UnwindTables {
    pub fn read(elf: &Elf) -> io::Result<Self> {
        let mut tables = Self::default();
        if let Some(segment) = elf.headers.of_kind(PT_GNU_EH_FRAME).find(|segment| segment.len > 0) {
            tables.eh_frame_hdr = elf.read_at_address(segment.address, segment.len)?;
        }
        let address = tables.header(&tables.bases()).and_then(|header| header.eh_frame_ptr().direct().ok());
        tables.eh_frame = match (elf.section(".eh_frame"), address) {
            (None, Some(address)) => elf.read_at_address(address, MAX_UNSIZED_BYTES)?,
            _ => elf.read_named(".eh_frame")?,
        };
        tables.debug_frame = elf.read_named(".debug_frame").unwrap_or_else(|error| {
            log::debug!("cannot read .debug_frame: {error}");
            Block::default()
        });
        Ok(tables)
    }

    pub fn bytes(&self) -> usize {
        let indexes = [&self.eh_frame_index, &self.debug_frame_index].into_iter().filter_map(OnceCell::get);
        let blocks = [&self.eh_frame, &self.eh_frame_hdr, &self.debug_frame].map(|block| block.bytes.len());
        indexes.map(|index| size_of_val(&index[..])).chain(blocks).sum()
    }

    pub fn rule_at(&self, address: u64) -> Option<Rule> {
        let bases = self.bases();
        let mut eh_frame = EhFrame::new(&self.eh_frame.bytes, NativeEndian);
        eh_frame.set_vendor(VENDOR);
        let index = self
            .eh_frame_index
            .get_or_init(|| self.index_from_header(&bases).unwrap_or_else(|| build_index(&eh_frame, &bases)));
        find_rule(&eh_frame, &bases, index, address).or_else(|| {
            let mut debug_frame = DebugFrame::new(&self.debug_frame.bytes, NativeEndian);
            debug_frame.set_vendor(VENDOR);
            let index = self.debug_frame_index.get_or_init(|| build_index(&debug_frame, &bases));
            find_rule(&debug_frame, &bases, index, address)
        })
    }

    fn bases(&self) -> BaseAddresses {
        BaseAddresses::default().set_eh_frame(self.eh_frame.address).set_eh_frame_hdr(self.eh_frame_hdr.address)
    }

    fn header(&self, bases: &BaseAddresses) -> Option<gimli::ParsedEhFrameHdr<Reader<'_>>> {
        EhFrameHdr::new(&self.eh_frame_hdr.bytes, NativeEndian).parse(bases, ADDRESS_BYTES).ok()
    }

    fn index_from_header(&self, bases: &BaseAddresses) -> Option<Index> {
        let header = self.header(bases)?;
        let table = header.table()?;
        let (mut rows, mut index) = (table.iter(bases), Index::new());
        while let Some((start, entry)) = rows.next().ok()? {
            index.push((start.direct().ok()?, entry.direct().ok()?.checked_sub(self.eh_frame.address)? as usize));
        }
        Some(index)
    }
}

/// An entry that does not parse is left out.
fn build_index<'a, S: UnwindSection<Reader<'a>>>(section: &S, bases: &BaseAddresses) -> Index {
    let (mut entries, mut index) = (section.entries(bases), Index::new());
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(entry) = partial.parse(S::cie_from_offset)
            // The linker leaves the entries of functions that it has discarded at address 0.
            && entry.initial_address() != 0
            && entry.len() != 0
        {
            index.push((entry.initial_address(), entry.offset()));
        }
    }
    index.sort_unstable();
    index
}

fn find_rule<'a, S: UnwindSection<Reader<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    index: &Index,
    address: u64,
) -> Option<Rule> {
    let &(_, offset) = index[..index.partition_point(|&(start, _)| start <= address)].last()?;
    let entry = section.fde_from_offset(bases, offset.into(), S::cie_from_offset).ok()?;
    if !entry.contains(address) {
        return None;
    }
    let mut context = UnwindContext::new();
    let row = entry.unwind_info_for_address(section, bases, &mut context, address).ok()?;
    Rule::from_row(section, &entry, row)
}
