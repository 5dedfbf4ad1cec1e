//! What processes are called, and which program their costs go to.

use std::sync::Arc;

use forkline_formats::analysis::stats::Query;
use forkline_formats::model::{Image, ProcessSnapshot, Program, Status, UsedBefore};
use forkline_formats::{Change, Time};

use crate::sampler::csv;
use crate::support::*;

const MS: Time = 1_000_000;
const FLAGS: &str = "-DVERSION=3 -DTHREADS=1 -I/project/deps/fmt/include -I/project/deps/json/include -O2 -Wall";

/// `FOLDER$ COMMAND` runs in that folder.
fn image(time: Time, line: &str) -> Image {
    let (cwd, command) = line.split_once("$ ").unwrap_or(("/job", line));
    let argv = shlex::split(&command.replace("FLAGS", FLAGS)).unwrap().into_iter().collect();
    Image { time, cwd: cwd.into(), program: Arc::new(Program { argv, ..Program::default() }), ..Image::default() }
}

/// Runs the commands as siblings, and compares their labels.
#[track_caller]
fn check(commands_and_labels: &[(&str, &str)]) {
    let mut recorder = Recorder::new();
    recorder.root(0, 100, "job");
    for (id, (command, _)) in (1..).zip(commands_and_labels) {
        recorder.fork(id, 100 + id, (0, 100), 10).change(id, Change::Exec(image(20, command)));
    }
    let recording = recorder.finish(100).open();
    let labels = Vec::from_iter(recording.tree().iter().skip(1).map(|process| recording.label_of(process)));
    assert_eq!(labels, Vec::from_iter(commands_and_labels.iter().map(|&(_, label)| label)));
}

#[test]
fn a_script_goes_by_its_file_and_a_module_by_its_name() {
    check(&[
        ("/usr/bin/python3.13t -u -X dev -Wignore /srv/app.py --fast", "app.py --fast"),
        ("python -Bm pytest -n 2", "pytest -n 2"),
        ("python -mhttp.server", "http.server"),
        ("python -c 'print(1)'", "python -c 'print(1)'"),
        ("python - x.py", "python - x.py"),
        ("python3-config --libs x", "python3-config --libs x"),
        ("bash -euo pipefail ci.sh", "ci.sh"),
        ("bash -lc 'make all'", "bash -lc 'make all'"),
        ("sh -s stable", "sh -s stable"),
        ("bash /dev/fd/63", "bash /dev/fd/63"),
        ("perl -w -I lib gen.pl", "gen.pl"),
        ("perl -pe s/a/b/ in.txt", "perl -pe s/a/b/ in.txt"),
        ("node --require x.js main.js", "main.js"),
        ("python -c 'from multiprocessing.resource_tracker import main;main(5)'", "resource tracker"),
        ("python -c 'from multiprocessing.spawn import spawn_main; spawn_main(5)' --mp-fork", "multiprocessing worker"),
    ]);
}

#[test]
fn a_long_command_keeps_what_differs_from_its_like() {
    check(&[
        ("gcc FLAGS -MD -MT parser.o -MF parser.d -o parser.o -c parser.c", "gcc … -c parser.c"),
        ("gcc FLAGS -o a.o -c /home/me/project/source/net/util.c", "gcc … -c net/util.c"),
        ("gcc FLAGS -o b.o -c /home/me/project/source/disk/util.c", "gcc … -c disk/util.c"),
        ("gcc FLAGS -o lexer.o -c lexer.c", "gcc … -o lexer.o -c lexer.c"),
        ("gcc FLAGS -o lexer.pic.o -c lexer.c", "gcc … -o lexer.pic.o -c lexer.c"),
        ("gcc FLAGS parser.o lexer.o -o app", "gcc … -o app"),
        ("sh -c 'cd /b && cc FLAGS -c one.c'", "sh -c 'cc … -c one.c'"),
        ("sh -c 'cd /b && cc FLAGS -c two.c'", "sh -c 'cc … -c two.c'"),
        ("rustc --crate-name serde FLAGS /registry/serde-1.0.0/src/lib.rs", "rustc --crate-name serde …"),
        (
            "rustc --crate-name build FLAGS --edition=2021 /home/me/registry/libc-0.2/build.rs",
            "rustc … libc-0.2/build.rs",
        ),
        (
            "rustc --crate-name build FLAGS --edition=2021 /home/me/registry/serde-1.0/build.rs",
            "rustc … serde-1.0/build.rs",
        ),
    ]);
}

#[test]
fn a_grid_of_options_is_told_apart_and_temporary_files_are_no_difference() {
    check(&[
        ("python train.py FLAGS --lr 1 --seed 1", "train.py … --lr 1 --seed 1"),
        ("python train.py FLAGS --lr 1 --seed 2", "train.py … --lr 1 --seed 2"),
        ("python train.py FLAGS --lr 2 --seed 1", "train.py … --lr 2 --seed 1"),
        ("python train.py FLAGS --lr 2 --seed 2", "train.py … --lr 2 --seed 2"),
        ("cc1 FLAGS -g1 conftest.c -o /tmp/ccAb12Cd.s", "cc1 … conftest.c"),
        ("cc1 FLAGS -g1 conftest.c -o /tmp/ccZy98Xw.s", "cc1 … conftest.c"),
    ]);
}

#[test]
fn equal_commands_have_the_folder_that_differs() {
    check(&[
        ("/job/libs/net$ make all", "make all (in net)"),
        ("/job/a/src$ make all", "make all (in a/src)"),
        ("/job/b/src$ make all", "make all (in b/src)"),
        ("/job/libs/net$ make check", "make check"),
        ("sh ./api/build.sh", "api/build.sh"),
        ("sh web/build.sh", "web/build.sh"),
        ("/bin/true", "true"),
        ("/usr/local/bin/true", "true"),
    ]);
}

/// A forked shell sets up for 1 ms, `env` starts a wrapper that uses 600 ms, and that ends as `true`.
fn chain(has_totals: bool) -> forkline_formats::Recording {
    let mut recorder = Recorder::new();
    recorder.root(0, 100, "sh").fork(1, 101, (0, 100), 0);
    for (ms, command) in [(1, "sh wrap.py"), (2, "python wrap.py"), (602, "true")] {
        let used_before = has_totals.then_some(UsedBefore { cpu_ns: ms * MS, thread: None });
        recorder.change(1, Change::Exec(Image { used_before, ..image(ms * MS, command) }));
    }
    recorder.change(1, Change::Snapshot(ProcessSnapshot { cpu_ns: Some(603 * MS), ..ProcessSnapshot::default() }));
    recorder.ended(1, 603 * MS, Status::Exited(0)).finish(700 * MS).open()
}

#[test]
fn each_program_of_a_process_has_its_own_costs() {
    let recording = chain(true);
    let rows = ["wrap.py,1,602ms,602ms,,602ms,101,python wrap.py,,", "true,1,1ms,1ms,,1ms,101,true,,"];
    assert_eq!(csv(&recording, "process_sum", &Query::default())[2..], rows);
    assert_eq!(recording.label_of(recording.tree().iter().last().unwrap()), "wrap.py → true");
}

#[test]
fn costs_that_were_not_recorded_apart_go_to_the_program_that_ran_longest() {
    assert_eq!(
        csv(&chain(false), "process_sum", &Query::default())[2..],
        ["wrap.py,1,603ms,603ms,,603ms,101,python wrap.py,,"]
    );
}
