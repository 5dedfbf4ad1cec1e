//! Records go in; the expected timeline comes out of the file.

use forkline_formats::assemble::{Malformed, Metadata};
use forkline_formats::model::Category;
use forkline_formats::{Recording, Value};
use forkline_wire::fields::Token;
use forkline_wire::{Kind, Record, Text};

use crate::support::*;

fn record(target: &mut Target) -> Recording {
    Recorder::new().root(0, 1, "app").flush_notes(0).flush_events(target).finish(1000).open()
}

fn one_thread<'a>(records: impl IntoIterator<Item = (u64, Record<'a>)>) -> Recording {
    record(Target::new(0, 1).emit(1, records).die(100))
}

#[test]
fn ranges_nest_and_come_in_order_of_their_ends() {
    let records = [(10, push("outer", 0)), (20, push("inner", 1)), (25, mark("m")), (30, pop(1)), (40, pop(0))];
    let recording = one_thread(records);
    assert_eq!(timeline(&recording), [":m 25..25", ">:inner 20..30", ":outer 10..40"]);
    assert_eq!(recording.tree().iter().map(|process| process.events).sum::<u64>(), 3);
}

#[test]
fn a_clock_that_stands_still_or_steps_back_keeps_the_nesting() {
    let recording = one_thread([(10, push("outer", 0)), (10, push("inner", 1)), (5, pop(1)), (10, pop(0))]);
    assert_eq!(timeline(&recording), [">:inner 11..12", ":outer 10..13"]);
}

#[test]
fn each_domain_has_its_own_stack() {
    let io = |record| in_domain("io", record);
    let recording = one_thread([(10, push("a", 0)), (20, io(push("b", 0))), (30, pop(0)), (40, io(pop(0)))]);
    assert_eq!(timeline(&recording), [":a 10..30", "io:b 20..40"]);
}

#[test]
fn an_end_may_be_read_before_its_start() {
    let mut target = Target::new(0, 1);
    target.emit(2, [(50, end(9))]).assembler.caught_up();
    let recording = record(target.emit(1, [(10, start("request", 9))]).die(100));
    assert_eq!(timeline(&recording), [":request 10..50"]);
    assert_eq!(events(&recording)[0].1.range, Some((9, 2)));
}

#[test]
fn an_end_with_no_start_is_forgotten() {
    let mut target = Target::new(0, 1);
    target.emit(1, [(5, end(9))]);
    (0..2).for_each(|_| target.assembler.caught_up());
    assert_eq!(timeline(&record(target.emit(1, [(10, start("later", 9))]).die(100))), [":later 10..100?"]);
}

#[test]
fn ranges_whose_pops_were_dropped_end_together_before_the_gap() {
    let unwind = Record { arg: 1, ..Record::new(Kind::Unwind) };
    let recording =
        one_thread([(10, push("a", 0)), (20, push("b", 1)), (30, push("c", 2)), (70, unwind), (80, pop(0))]);
    assert_eq!(timeline(&recording), [">>:c 30..31?", ">:b 20..31?", ":a 10..80"]);
}

#[test]
fn pops_of_ranges_pushed_before_a_fork_end_nothing() {
    let recording = one_thread([(10, push("own", 2)), (20, pop(2)), (30, pop(1)), (40, push("next", 1)), (50, pop(1))]);
    assert_eq!(timeline(&recording), [">>:own 10..20", ">:next 40..50"]);
}

#[test]
fn ranges_open_at_death_end_there() {
    let mut target = Target::new(0, 1);
    target.emit(1, [(10, push("a", 0)), (20, push("b", 1)), (30, start("c", 1))]).die(100);
    assert_eq!(target.assembler.losses().unfinished, 3);
    assert_eq!(timeline(&record(&mut target)), [">:b 20..100?", ":a 10..100?", ":c 30..100?"]);
}

#[test]
fn wide_invalid_and_long_names_become_text() {
    let wide = [0x3b1, 0xd800, 0x1f600].map(u32::to_le_bytes);
    let long = "x".repeat(65_000);
    let texts = [
        Text { bytes: wide.as_flattened(), wide: true, ..Text::EMPTY },
        Text::narrow(b"a\xffb"),
        Text::narrow(long.as_bytes()),
    ];
    let recording = one_thread(texts.map(|text| (1, Record { text, ..mark("") })));
    let names: Vec<_> = events(&recording).into_iter().map(|(label, _)| label.name).collect();
    assert_eq!(names, ["α\u{fffd}😀", r"a\xffb", &long]);
}

#[test]
fn a_pop_can_rename_its_range_and_add_to_its_payload() {
    let first = encode_fields(&[("n", Token::Number(int(1))), ("at", Token::OpenStruct), ("", Token::Number(int(5)))]);
    let second = encode_fields(&[("n", Token::Number(int(2))), ("op", Token::Text(Text::narrow(b"sum")))]);
    let opening = Record { fields: &first, value: Some(int(-3)), category: 4, color: Some(0), ..push("", 0) };
    let recording = one_thread([(10, opening), (20, Record { fields: &second, ..named(Kind::Pop, "reduce") })]);
    let [(label, event)] = &events(&recording)[..] else { panic!("not one event") };
    assert_eq!((&*label.name, label.category, label.color), ("reduce", 4, Some(0)));
    assert_eq!(event.value, Some(Value::I64(-3)));
    assert_eq!(event.fields.as_deref(), Some(r#"{"at":{"0":5},"n":2,"op":"sum"}"#));
}

#[test]
fn names_of_threads_and_categories_are_statements() {
    let thread = Record { arg: 7, ..named(Kind::ThreadName, "loader") };
    let category = Record { arg: 2, ..in_domain("io", named(Kind::CategoryName, "disk")) };
    let expected = [
        Metadata::ThreadName { tid: 7, name: "loader".into() },
        Metadata::Category(Category { domain: "io".into(), id: 2, name: "disk".into() }),
    ];
    assert_eq!(Target::new(0, 1).emit(1, [(1, thread), (2, category)]).assembler.take_metadata(), expected);
}

#[test]
fn a_start_with_no_id_is_malformed() {
    let (mut target, mut words) = (Target::new(0, 1), Vec::new());
    named(Kind::Start, "r").encode(1, |word| words.push(word));
    let lane = target.lane(1);
    assert_eq!(target.assembler.feed(lane, &words, &mut Nanoseconds), Err(Malformed));
}

#[test]
fn a_long_timeline_spans_chunks() {
    let ranges = (0..100_000).flat_map(|n| [(10 * n + 2, push("inner", 1)), (10 * n + 5, pop(1))]);
    let mut target = Target::new(0, 1);
    target.emit(1, [(1, push("outer", 0))]).emit(1, ranges).emit(1, [(2_000_000, pop(0))]);
    let lines = timeline(&record(&mut target));
    assert_eq!(lines.len(), 100_001);
    assert_eq!(lines[99_999..], [">:inner 999992..999995", ":outer 1..2000000"]);
}
