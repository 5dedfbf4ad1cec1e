//! A recording with one of everything, for the exporters.

use forkline_formats::Change;
use forkline_formats::model::{Birth, Category, LossCounters, Origin, ProcessSnapshot, Status};
use forkline_wire::fields::Token;
use forkline_wire::{Kind, RawValue, Record, Text, ValueType};

use crate::support::*;

pub const HOSTILE_NAME: &str = "'); DROP TABLE NVTX_EVENTS; --\n\"é\"";
pub const EVENTS: u64 = 16;

/// Pid 100 is the root. Pid 200 is its first child, then its second, and a process on another host all the while.
pub fn recorder() -> Recorder {
    let mut recorder = Recorder::new();
    let rank =
        ProcessSnapshot { environment: Some([("RANK".into(), "3".into())].into()), ..ProcessSnapshot::default() };
    let remote = Birth { time: 5, origin: Origin::Found, host: 1, pid: 200, ..Birth::default() };
    recorder
        .root(0, 100, "sh run.sh")
        .exec(0, 10, "python app.py")
        .change(0, Change::ThreadStarted { tid: 101, time: 20, creator: None })
        .change(0, Change::ThreadNamed { tid: 101, name: "loader".into() })
        .change(0, Change::CategoryNamed(Category { domain: "io".into(), id: 2, name: "disk".into() }))
        .fork(1, 200, (0, 100), 300)
        .change(1, Change::Title("worker".into()))
        .change(1, Change::Snapshot(rank))
        .change(1, Change::Losses(LossCounters { dropped: 1200, ..LossCounters::default() }))
        .ended(1, 400, Status::Signaled(9))
        .fork(2, 200, (0, 100), 500)
        .exec(2, 510, "gzip out")
        .ended(2, 600, Status::Exited(1))
        .change(3, Change::Born(remote))
        .exec(3, 5, "remote")
        .ended(0, 1000, Status::Exited(0))
        .flush_notes(1000)
        .flush_events(&mut root());
    let worker = [(310, in_domain("io", push("work", 0))), (320, in_domain("io", push("doomed", 1)))];
    recorder
        .flush_events(Target::new(1, 200).emit(200, worker).emit(201, [(330, mark("first"))]).die(400))
        .flush_events(Target::new(2, 200).emit(201, [(520, mark("second"))]))
        .flush_events(Target::new(3, 200).emit(201, [(7, mark("early")), (900, mark(HOSTILE_NAME))]))
        .finish(1000);
    recorder
}

fn root() -> Target {
    let fields = encode_fields(&[
        ("op", Token::Text(Text::narrow(b"sum"))),
        ("shape", Token::OpenArray),
        ("", Token::Number(int(4))),
        ("", Token::Number(int(8))),
    ]);
    let half = RawValue { of_type: ValueType::F64, bits: 0.5_f64.to_bits() };
    let read = Record { category: 2, color: Some(0xff00_80ff), value: Some(int(-7)), ..push("read", 0) };
    let main = [
        (90, in_domain("io", Record::new(Kind::DomainCreate))),
        (100, push("step", 0)),
        (110, Record { fields: &fields, ..push("reduce", 1) }),
        (120, in_domain("io", read)),
        (130, pop(1)),
        (140, in_domain("io", pop(0))),
        (160, Record { id: Some(150), ..Record::new(Kind::Stall) }),
        (170, mark("tick")),
        (180, start("request a", 1)),
        (190, start("request b", 2)),
        (200, end(1)),
        (210, start("request c", 3)),
        (220, Record { value: Some(half), ..named(Kind::Counter, "loss") }),
        (230, Record { fields: &fields, ..in_domain("io", named(Kind::Counter, "queue")) }),
        (700, pop(0)),
        (710, in_domain("io", Record::new(Kind::DomainDestroy))),
    ];
    let mut target = Target::new(0, 100);
    target.emit(100, main).emit(101, [(240, end(2)), (250, in_domain("forkline", mark("impostor")))]).die(1000);
    target
}
