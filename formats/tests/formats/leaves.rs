//! The assembler's short cut for a beginning that is followed at once by its end.

use forkline_wire::{Kind, Record};
use proptest::prelude::*;

use crate::support::{Nanoseconds, Recorder, Target, in_domain, int, named, seeded};

/// Few choices of each part, so that neighbours often match, and often just fail to.
fn record() -> impl Strategy<Value = Record<'static>> {
    let kinds = vec![Kind::Push, Kind::Pop, Kind::HookedCall, Kind::GlCall, Kind::Return];
    let rarely = || prop::bool::weighted(0.2);
    (prop::sample::select(kinds), 8..11u32, rarely(), rarely(), rarely()).prop_map(
        |(kind, arg, has_name, has_value, has_domain)| {
            let record =
                Record { arg, value: has_value.then(|| int(7)), ..named(kind, if has_name { "a" } else { "" }) };
            if has_domain { in_domain("domain", record) } else { record }
        },
    )
}

fn outcomes_together_and_singly(records: Vec<(u64, Record<'static>)>) -> [(Vec<u8>, u64, u64); 2] {
    let encode = |(time, record): &(u64, Record)| {
        let mut words = Vec::new();
        record.encode(*time, |word| words.push(word));
        words
    };
    let encoded: Vec<_> = records.iter().map(encode).collect();
    let (mut together, mut singly) = (Target::new(0, 1), Target::new(0, 1));
    let lane = together.lane(1);
    together.assembler.feed_all(lane, &mut encoded.iter().map(Vec::as_slice), &mut Nanoseconds).unwrap();
    singly.emit(1, records);
    [together, singly].map(outcome)
}

#[test]
fn a_loop_that_fills_several_chunks_gives_the_same_together_as_one_by_one() {
    let pair = [named(Kind::Push, "step"), named(Kind::Pop, "")];
    let [together, singly] =
        outcomes_together_and_singly((0..300_000).map(|at| 50 * at).zip(pair.into_iter().cycle()).collect());
    assert!(together == singly && together.1 == 150_000);
}

fn outcome(mut target: Target) -> (Vec<u8>, u64, u64) {
    let file = Recorder::new().flush_events(target.die(1000)).bytes();
    (file, target.assembler.events(), target.assembler.losses().unfinished)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn records_fed_together_give_what_they_give_one_by_one(
        records in prop::collection::vec((0..200u64, record()), 0..100),
    ) {
        let [together, singly] = outcomes_together_and_singly(records);
        prop_assert_eq!(together, singly);
    }

    #[test]
    fn so_do_loops(
        loops in prop::collection::vec((record(), any::<bool>(), 0..150usize), 0..8),
        gaps in prop::collection::vec(prop_oneof![0..200u64, 0..40_000u64], 1..20),
    ) {
        let records = loops.into_iter().flat_map(|(start, is_call, turns)| {
            let [begins, ends] = if is_call { [Kind::HookedCall, Kind::Return] } else { [Kind::Push, Kind::Pop] };
            let end = Record { kind: ends, text: <_>::default(), ..start };
            [Record { kind: begins, ..start }, end].into_iter().cycle().take(turns)
        });
        let times = gaps.into_iter().cycle().scan(0, |now, gap| Some(std::mem::replace(now, *now + gap)));
        let [together, singly] = outcomes_together_and_singly(times.zip(records).collect());
        prop_assert_eq!(together, singly);
    }
}
