//! Line tables, strings, `maps` and the table of debug offsets.

use forkline_formats::model::text;

use super::super::finder::is_named_like_python;
use super::super::lines::Lines;
use super::super::memory::{Copies, Span, merge};
use super::super::objects::Objects;
use super::super::{debug_offsets, modules};
use super::fake::{BASE, FakeMemory, SIZE, layout};

#[test]
fn increments_are_signed_from_3_6() {
    let table = [0, 1, 6, 200, 4, 2];
    let lines = |version| [0, 5, 6, 10].map(|offset| Lines::decode(version, &table, 100).at(offset));
    assert_eq!(lines((2, 7)), [101, 101, 301, 303]);
    assert_eq!(lines((3, 6)), [101, 101, 45, 47]);
}

#[test]
fn a_range_of_3_10_may_be_empty_or_have_no_line() {
    let lines = Lines::decode((3, 10), &[4, 1, 0, 127, 2, 73, 2, 0x80, 6, 0xfe], 10);
    assert_eq!([0, 2, 4, 6, 8, 100].map(|offset| lines.at(offset)), [11, 11, 211, 211, 209, 209]);
}

#[test]
fn locations_have_five_forms() {
    let short = [0x80, 0x12];
    let one_line_on = [0x80 | 11 << 3 | 1, 4, 9];
    let long_300_on = [0x80 | 14 << 3, 64 | 24, 9, 0, 1, 2];
    let (none, no_columns_2_back) = ([0x80 | 15 << 3], [0x80 | 13 << 3, 5]);
    let table = [&short[..], &one_line_on, &long_300_on, &none, &no_columns_2_back].concat();
    let lines = Lines::decode((3, 11), &table, 7);
    assert_eq!([0, 2, 4, 6, 8, 10].map(|offset| lines.at(offset)), [7, 8, 8, 308, 308, 306]);
}

#[test]
fn strings_of_each_width_decode() {
    let cases: [(usize, &[u32], &str); 4] = [
        (1, &[0x67, 0xf6, 0xdf], "göß"),
        (2, &[0x3bc, 0x8a08], "μ計"),
        (2, &[0x63, 0xdce9, 0xd800], "c\\xe9\u{fffd}"),
        (4, &[0x1f40d, 0x78], "🐍x"),
    ];
    for (version, header_size) in [((3, 11), 72), ((3, 12), 56)] {
        for (width, points, expected) in cases {
            let memory = FakeMemory::new();
            memory.put_word(BASE, 16, points.len() as u64);
            memory.put_word(BASE, 32, 0x20 | (width as u64) << 2);
            let units = Vec::from_iter(points.iter().flat_map(|point| point.to_le_bytes().into_iter().take(width)));
            memory.put(BASE + header_size, &units);
            let string = Objects { memory: &memory, layout: &layout(version) }.string(BASE).unwrap();
            assert_eq!(text::from_bytes(&string.value), expected);
        }
    }
}

#[test]
fn an_unmapped_span_costs_only_itself() {
    let memory = FakeMemory::new();
    memory.put(BASE + 9000, b"kept");
    let (last, kept) = (Span::new(BASE + SIZE as u64 - 2, 8), Span::new(BASE + 9000, 4));
    let copies = Copies::read_merged(&memory, [Span::new(64, 8), last, kept]).unwrap();
    assert_eq!([copies.find(Span::new(64, 8)), copies.find(last), copies.find(kept)], [None, None, Some(&b"kept"[..])]);
}

#[test]
fn merged_spans_keep_their_order() {
    let spans = [(90_000, 8), (100, 8), (89_000, 16), (104, 2)].map(|(start, len)| Span::new(start, len));
    assert_eq!(merge(spans), [Span::new(89_000, 1008), Span::new(100, 8)]);
}

#[test]
fn a_library_that_is_mapped_as_data_is_no_module() {
    let maps = b"1000-2000 r--p 00000000 08:01 7   /a b/python3 (deleted)\n\
                 2000-4000 r-xp 00001000 08:01 7   /a b/python3 (deleted)\n\
                 5000-6000 rw-p 00000000 00:00 0 \n\
                 7000-9000 r--p 00000000 08:01 9   /lib/libpython3.11.so\n";
    let found =
        Vec::from_iter(modules::parse(maps).iter().map(|module| (module.file_name().to_owned(), module.addresses())));
    assert_eq!(found, [("python3".to_owned(), 0x1000..0x4000)]);
}

#[test]
fn file_names_tell_interpreters_from_their_neighbours() {
    for name in ["python", "python3.13t", "libpython3.6m.so.1.0", "platform-python3.6"] {
        assert!(is_named_like_python(name), "{name}");
    }
    for name in ["python-lint", "libboost_python311.so", "libc.so.6"] {
        assert!(!is_named_like_python(name), "{name}");
    }
}

/// The start of `_PyRuntime` in Python 3.13.0.
pub fn table_of_3_13() -> Vec<u8> {
    let words: [&[u64]; 7] = [
        &[u64::from_le_bytes(*b"xdebugpy"), 0x030d_00f0, 0],
        &[283_320, 608, 632],
        &[194_968, 7272, 7264, 7344, 7400, 7656, 7640, 7648, 16, 7752, 0, 7768, 7760],
        &[304, 0, 8, 16, 72, 152, 160, 232, 32],
        &[80, 8, 0, 56, 72, 70],
        &[208, 112, 120, 128, 136, 68, 52, 96, 104, 200],
        &[16, 8],
    ];
    words.concat().into_iter().flat_map(u64::to_le_bytes).collect()
}

#[test]
fn debug_offsets_are_believed_only_if_they_make_sense() {
    let table = table_of_3_13();
    let layout = debug_offsets::parse(&table, 0x030d_00f0).unwrap();
    assert_eq!((layout.thread.current_frame, layout.code.name, layout.code.flags), (72, 128, 48));
    let changed = |word: usize, value: u64| {
        let mut table = table.clone();
        table[8 * word..][..8].copy_from_slice(&value.to_le_bytes());
        table
    };
    assert!(debug_offsets::parse(&changed(0, 0), 0x030d_00f0).is_some(), "the runtime has not started");
    assert!(debug_offsets::parse(&changed(0, 1), 0x030d_00f0).is_none(), "another cookie");
    assert!(debug_offsets::parse(&changed(23, 304), 0x030d_00f0).is_none(), "a field outside its struct");
    assert!(debug_offsets::parse(&changed(1, 0x0363_00f0), 0x0363_00f0).is_none(), "a future version");
}
