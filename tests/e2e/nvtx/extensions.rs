//! NVTX's payload and counter extensions.

use crate::support::Lab;

const SAMPLES: &str = "SELECT name, value FROM FORKLINE_COUNTERS ORDER BY name, start";

/// NCCL and JAX bundle their headers, and many of their releases have the older id.
#[test]
fn structured_payloads_are_decoded_under_either_compatibility_id() {
    for id in ["0x0103", "0x0104"] {
        let lab = Lab::new().with_build("structured_payloads", &format!("gcc -DNVTX_EXT_PAYLOAD_COMPATID={id}"), "app");
        let (finished, recorded) = lab.profile("./app");
        finished.ok();
        let events = "SELECT eventType, text, jsonText FROM NVTX_EVENTS
                      WHERE eventType < 75 AND rowid NOT IN FORKLINE_UNFINISHED ORDER BY start";
        let expected = [
            r#"59|at push|{"bytes":4096,"op":"Max"}"#,
            r#"59|at pop|{"bytes":4096,"op":"Max"}"#,
            r#"59|thunk|{"hlo":"add(a, b)"}"#,
            "34|by field|",
            "59|by field|",
            "60|by field|",
        ];
        assert_eq!(recorded.rows(events), expected, "{id}");
    }
}

#[test]
fn counters_keep_their_values_and_their_own_times() {
    let lab = Lab::new().with("counter_samples");
    let (finished, recorded) = lab.profile("./counter_samples");
    finished.ok();
    let expected = "depth|-3 depth|0 gpu.fan|7 gpu.heat|61.5 listed|1 listed|2 listed|3 loss|0.25 \
                    paced|1 paced|2 paced|3";
    assert_eq!(recorded.rows(SAMPLES).join(" "), expected);
    let milliseconds = "SELECT round((start - (SELECT min(start) FROM FORKLINE_COUNTERS)) / 1e6, 1)
                        FROM FORKLINE_COUNTERS WHERE name IN ('listed', 'paced') ORDER BY name, value";
    assert_eq!(recorded.rows(milliseconds), ["0", "1", "2", "0", "1", "2"]);
    let trace = lab.sh("forkline export -t json -o - run").ok().stdout;
    assert!(trace.contains(r#""name":"gpu.heat","cat":"nvtx","args":{"value":61.5}"#), "{trace}");
}

#[test]
fn python_sends_numpy_payloads_and_counters() {
    let (finished, recorded) = Lab::new().with("numpy_payloads.py").profile("python numpy_payloads.py");
    finished.ok();
    let marks = recorded.rows("SELECT text, jsonText FROM NVTX_EVENTS WHERE eventType = 34 ORDER BY start");
    let expected = [
        r#"array|{"data":[1,2,3],"size":3}"#,
        r#"list|{"data":[0.5,1.5],"size":2}"#,
        r#"record|{"loss":0.5,"step":7}"#,
    ];
    assert_eq!(marks, expected);
    assert_eq!(recorded.rows(SAMPLES), ["gpu.fan|7", "gpu.heat|61.5", "loss|0.5", "loss|0.25", "queue|4"]);
}
