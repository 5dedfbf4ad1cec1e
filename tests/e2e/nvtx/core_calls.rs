//! NVTX's CORE and CORE2 modules.

use crate::support::{Lab, Recorded};

fn record(program: &str, arguments: &str) -> Recorded {
    let (finished, recorded) = Lab::new().with(program).profile(&format!("./{program} {arguments}"));
    finished.ok();
    assert_eq!(recorded.lost(), 0);
    recorded
}

#[test]
fn every_call_is_recorded() {
    let recorded = record("core_calls", "");
    let of_type = |number: u32| {
        let sql = format!(
            "SELECT coalesce(value || ':', '') || text FROM NVTX_EVENTS LEFT JOIN StringIds ON id = domainId
             WHERE eventType = {number} AND text != 'value' ORDER BY start, category"
        );
        recorded.rows(&sql)
    };
    assert_eq!(of_type(34), ["mark a", "mark ∞", "mark ex", "a:registered a", "a:registered ∞"]);
    assert_eq!(of_type(59), ["push a", "push ∞", "push ex", "a:domain push"]);
    assert_eq!(of_type(60), ["start a", "start ∞", "start ex", "∞:domain start"]);
    assert_eq!(of_type(33), ["one", "two", "a:three", "a:four"]);
    let by_end = "push ex,push ∞,push a,domain push,start a,start ∞,domain start,start ex";
    assert_eq!(recorded.rows("SELECT name FROM ranges WHERE NOT unfinished ORDER BY end").join(","), by_end);
    assert_eq!(recorded.one::<u32>("SELECT count(*) FROM NVTX_EVENTS WHERE eventType = 76"), 1);

    let values = "SELECT uint64Value, int64Value, doubleValue, uint32Value, int32Value, floatValue FROM NVTX_EVENTS
                  WHERE text = 'value' AND category = 1 AND color = 0xff000001 ORDER BY start";
    let expected = ["1099511627776|||||", "|-2||||", "||0.5|||", "|||4000000000||", "||||-5|", "|||||1.5"];
    assert_eq!(recorded.rows(values), expected);

    let threads = "SELECT a.name, b.name FROM NVTX_EVENTS e JOIN FORKLINE_THREADS a ON a.globalTid = e.globalTid
                   JOIN FORKLINE_THREADS b ON b.globalTid = e.endGlobalTid WHERE text = 'start ex'";
    assert_eq!(recorded.rows(threads), ["starter|ender"]);
}

#[test]
fn null_arguments_and_short_structs_are_harmless() {
    let events = "SELECT coalesce(text, ''), coalesce(category, 0), count(*) FROM NVTX_EVENTS
                  WHERE eventType IN (34, 59, 60) GROUP BY 1, 2";
    assert_eq!(record("odd_arguments", "").rows(events), ["|0|6", "|9|1"]);
}

#[test]
fn a_long_name_is_whole_and_a_longer_one_is_cut_with_a_finding() {
    for (bytes, kept, findings) in [(65_330, 65_330, 0), (1_000_000, 128 * 1024, 1)] {
        let recorded = record("long_names", &bytes.to_string());
        assert_eq!(recorded.rows("SELECT length(rtrim(name, '…')) FROM ranges"), vec![kept.to_string(); 2]);
        assert_eq!(recorded.findings("events-cut").len(), findings);
    }
}

#[test]
fn each_of_many_domains_has_its_own_stack() {
    let ranges = "SELECT text FROM NVTX_EVENTS e JOIN StringIds ON id = domainId AND value = text
                  WHERE eventType = 59 AND e.rowid NOT IN FORKLINE_UNFINISHED ORDER BY end";
    assert_eq!(record("many_domains", "").rows(ranges), Vec::from_iter((0..200).map(|number| number.to_string())));
}

#[test]
fn a_signal_handler_may_emit() {
    let (finished, recorded) = Lab::new().with("emits_in_handler").profile("./emits_in_handler");
    assert_eq!(recorded.counts(), Vec::from_iter(finished.ok().stdout.lines()));
    assert_eq!(recorded.one::<u32>("SELECT count(*) FROM ranges WHERE unfinished"), 0);
}
