//! A ring that is far too small.

use crate::support::{Lab, Recorded};

const EMITTED: u64 = 80_000;

/// Returns the number of ranges too, having checked that none was ended by a later pop.
fn flood(on_full: &str) -> (Recorded, u64) {
    let lab = Lab::new().with("floods_ring");
    let (finished, recorded) = lab.profile(&format!("--buffer-size 16k --on-full {on_full} ./floods_ring"));
    finished.ok();
    // A range may overlap the next one to start only as an outer does its own inner.
    let mispaired = "SELECT count(*) FROM (
                         SELECT *, lead(start) OVER w AS nextStart, lead(end) OVER w AS nextEnd,
                                lead(category) OVER w AS nextCategory
                         FROM NVTX_EVENTS WINDOW w AS (PARTITION BY globalTid ORDER BY start))
                     WHERE CASE WHEN category = nextCategory THEN nextEnd > end ELSE nextStart < end END";
    assert_eq!(recorded.one::<u32>(mispaired), 0);
    let ranges = recorded.one::<u32>("SELECT count(*) FROM ranges").into();
    (recorded, ranges)
}

#[test]
fn waiting_loses_nothing_and_shows_on_the_timeline() {
    let (recorded, ranges) = flood("wait");
    assert_eq!((ranges, recorded.lost()), (EMITTED, 0));
    assert_eq!(recorded.one::<u32>("SELECT count(*) FROM ranges WHERE unfinished"), 0);
    assert!(recorded.one::<u32>("SELECT count(*) FROM FORKLINE_STALLS") > 0);
}

#[test]
fn dropping_counts_exactly() {
    let (recorded, ranges) = flood("drop");
    assert_eq!(ranges + recorded.lost(), EMITTED);
    assert_eq!(recorded.findings("events-dropped").len(), 1);
}

/// The pause is what is tested: it lets the ring go quiet. A drain that then overlooked it would stall the job for
/// good.
#[test]
fn a_ring_that_has_gone_quiet_is_drained_again() {
    let job = "sh -c '(echo 1; sleep 1; echo 20000) | ./on-demand'";
    let (finished, recorded) = Lab::new().with("on-demand").profile(&format!("--buffer-size 16k {job}"));
    assert_eq!(finished.ok().stdout, "1\n20001\n");
    assert_eq!(recorded.one::<u32>("SELECT count(*) FROM NVTX_EVENTS WHERE text GLOB 'step *'"), 20_001);
}
