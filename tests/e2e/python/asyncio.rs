//! Event loops that are held up, and tasks that await.

use serde_json::Value;

use super::{NO_PYTHONS, VERSIONS, is_of, ns, sample};
use crate::support::{Lab, python_of, skip_unless, wait_until};

fn row_of(rows: &[Value], function: &str) -> Option<Value> {
    rows.iter().find(|row| is_of(row, function)).cloned()
}

#[test]
fn the_code_that_blocks_a_loop_is_named_and_so_is_what_tasks_await() {
    let lab = Lab::new().with("awaits.py");
    for version in VERSIONS {
        skip_unless!(python_of(version).exists(), NO_PYTHONS);
        let job = sample(&lab, &format!("{} awaits.py", python_of(version).display()));
        let pid = job.line();
        wait_until("the tasks are sampled", || row_of(&lab.report("await_sum"), "rows").is_some());
        let dump = lab.sh(&format!("forkline dump {pid}")).ok().stdout;
        let chain = "2 tasks (Task-2, second): awaiting\n";
        let chain = dump.split_once(chain).unwrap_or_else(|| panic!("{version}: {dump}")).1;
        let lines = Vec::from_iter(chain.lines().take(3).map(str::trim));
        assert!(lines[0].contains("wait (asyncio/locks.py:"), "{version}: {dump}");
        assert_eq!(lines[1..], ["* rows (awaits.py:27)", "* fetch (awaits.py:31)"], "{version}");
        job.finish().ok();

        let held = lab.report("event_loop_sum");
        let blocker = row_of(&held, "blocking_query").unwrap();
        assert_eq!(
            (&blocker["Called By"], &blocker["Stalls"]),
            (&"blocks (awaits.py:15)".into(), &2.into()),
            "{held:#?}"
        );
        assert!(ns(&blocker, "Worst Stall") > 150_000_000, "{version}: {held:#?}");
        // A busy machine may stall any code now and then, but not for all of its time.
        let busy = held.iter().filter(|row| is_of(row, "takes_turns"));
        assert!(busy.filter_map(|row| row["Worst Stall (ns)"].as_u64()).all(|ns| ns < 280_000_000), "{held:#?}");

        let awaited = lab.report("await_sum");
        let [inner, outer] = ["rows", "fetch"].map(|function| row_of(&awaited, function).unwrap());
        assert_eq!((ns(&outer, "Total Time"), ns(&outer, "Self Time")), (ns(&inner, "Self Time"), 0), "{version}");
        assert_eq!((&inner["Times Seen"], &outer["Awaits"]), (&2.into(), &"rows".into()), "{version}");
        let why = lab.sh("forkline why run").ok().stdout;
        assert!(why.contains("blocking_query (awaits.py:10) blocked the event loop"), "{version}: {why}");
        assert!(why.contains("rows (awaits.py:27) awaited"), "{version}: {why}");
        assert_eq!(lab.open("run").one::<u32>("SELECT count(*) FROM FORKLINE_THREADS"), 1);
    }
}
