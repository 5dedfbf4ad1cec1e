//! OpenGL records that come in an awkward order, or that no hook would write.

use forkline_formats::Recording;
use forkline_wire::opengl::Timing;
use forkline_wire::{Kind, Record, Text, bytes_of};

use crate::support::*;

fn span(kind: Kind, fields: &[u64]) -> Record<'_> {
    Record { arg: 1, id: Some(7), fields: bytes_of(fields), text: Text::narrow(b"shadows"), ..Record::new(kind) }
}

fn record(target: &mut Target) -> Recording {
    Recorder::new().root(0, 1, "app").flush_notes(0).flush_events(target).finish(1000).open()
}

#[test]
fn a_groups_pop_and_gpu_time_may_be_read_before_its_push() {
    let mut target = Target::new(0, 1);
    target.emit(2, [(30, span(Kind::GlPop, &[Timing::Queued as u64])), (60, span(Kind::GlGpuGroup, &[40, 50]))]);
    target.emit(1, [(10, span(Kind::GlPush, &[0]))]).die(100);
    assert_eq!(target.assembler.losses().gl_untimed, Default::default());
    assert_eq!(timeline(&record(&mut target)), ["context 1:shadows 10..30", "context 1:shadows 40..50"]);
}

#[test]
fn frames_never_overlap_whatever_their_records_claim() {
    let mut target = Target::new(0, 1);
    let [first, early, late] = [10, 5, 90].map(|began| [began, Timing::NoTimer as u64]);
    target
        .emit(1, [(20, span(Kind::GlSwap, &first)), (20, span(Kind::GlSwap, &early)), (40, span(Kind::GlSwap, &late))]);
    let expected = ["context 1:frame 10..20", "context 1:frame 21..22", "context 1:frame 40..41"];
    assert_eq!(timeline(&record(target.die(100))), expected);
}

#[test]
fn a_gpu_time_outside_the_recording_is_counted_and_left_out() {
    let mut target = Target::new(0, 1);
    target.emit(1, [(60, span(Kind::GlGpuFrame, &[40, u64::MAX]))]).die(100);
    assert_eq!((target.assembler.losses().skewed, timeline(&record(&mut target))), (1, vec![]));
}
