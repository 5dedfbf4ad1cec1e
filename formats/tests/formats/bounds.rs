//! Recordings that would not fit in memory if they were read whole. The benchmark has the figures.

use forkline_formats::analysis::stats::{Cell, Query};
use forkline_formats::analysis::{overview, reports};
use forkline_formats::{Selection, export};

use crate::support::*;

/// Long names make for several shards and sorted files with few ranges.
#[test]
fn a_summary_of_too_many_names_for_one_pass_has_each_once_and_in_order() {
    const NAMES: u64 = 30_000;
    let (mut recorder, mut target, padding) = (Recorder::new(), Target::new(0, 100), "x".repeat(4000));
    recorder.root(0, 100, "app");
    for round in 0..2 {
        for number in 1..=NAMES {
            let (start, name) = ((round * NAMES + number) * 4 * NAMES, format!("{number} {padding}"));
            target.emit(100, [(start, push(&name, 0)), (start + number * (1 + 2 * round), pop(0))]);
        }
        recorder.flush_events(&mut target);
    }
    let recording = recorder.finish(0).open();
    let table = reports::find("nvtx_sum").unwrap().run(&recording, &Query::default()).unwrap();
    assert_eq!(table.len as u64, NAMES);
    let mut numbers = (1..=NAMES).rev();
    for row in table.into_rows() {
        let (cells, number) = (row.unwrap().cells, numbers.next().unwrap());
        assert_eq!(cells[1..3], [Cell::Nanoseconds(4 * number), Cell::Count(2)]);
        assert_eq!(
            (&cells[4], &cells[9]),
            (&Cell::Decimal(2.0 * number as f64), &Cell::Text(format!(":{number} {padding}")))
        );
    }
    assert_eq!(numbers.next(), None);
}

#[test]
fn a_long_command_line_is_stored_once_and_stays_whole() {
    let flags = String::from_iter((0..10_000).map(|number| format!(" -Dflag{number}")));
    let mut recorder = Recorder::new();
    recorder.root(0, 100, "make");
    for id in 1..=100 {
        recorder.fork(id, 100 + id, (0, 100), 10).exec(id, 20, &format!("cc{flags} -c f{id}.c"));
    }
    let (recording, file) = (recorder.finish(100).open(), tempfile::NamedTempFile::new().unwrap());
    export::sqlite::write(&recording, &Selection::default(), file.path(), &mut |_| {}).unwrap();
    assert!(file.path().metadata().unwrap().len() < 10 * flags.len() as u64);
    let db = rusqlite::Connection::open(file.path()).unwrap();
    for sql in
        ["argv FROM FORKLINE_PROCESSES WHERE label = 'cc … -c f7.c'", "argv FROM FORKLINE_EXECS WHERE processId = 7"]
    {
        let argv: String = db.query_row(&format!("SELECT {sql}"), [], |row| row.get(0)).unwrap();
        assert_eq!(serde_json::from_str::<Vec<String>>(&argv).unwrap().join(" "), format!("cc{flags} -c f7.c"));
    }
    let mut text = Vec::new();
    overview::write(&recording, &Query::default(), &mut text, None).unwrap();
    assert!(text.len() < 2000, "{}", String::from_utf8_lossy(&text));
}
