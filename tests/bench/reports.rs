//! What reading a recording costs.

use crate::events::with_range_cost;
use crate::measure::{Score, if_whole, interleave, printed, seconds};
use crate::support::Lab;

pub fn stats(score: &mut Score) {
    const RANGES: u64 = 3_000_000;
    let (lab, peer) = (with_range_cost(), Lab::new().with_build("calls_function", "gcc -pg", "calls_function"));
    peer.sh(&format!("uftrace record --no-libcall ./calls_function {RANGES}")).ok();
    lab.sh(&format!("forkline profile -fo run ./range_cost nvtx {RANGES}")).ok();
    assert!(peer.sh("uftrace report").ok().stdout.contains(" 3000000 "));
    assert!(lab.sh("forkline stats run").ok().stdout.contains(" 3,000,000 "));
    let [ours, theirs] =
        interleave(9, [&|| seconds(&lab, "exec forkline stats run"), &|| seconds(&peer, "exec uftrace report")]);
    println!("a summary of 3 million ranges: forkline stats {ours:.3} s, uftrace report {theirs:.3} s");
    score.at_most("times uftrace", ours.over(&theirs), 0.25);
}

pub fn memory(score: &mut Score) {
    const RANGES: u64 = 100_000_000;
    let lab = with_range_cost();
    if_whole(printed(&lab, &format!("forkline profile -fo run ./range_cost nvtx {RANGES}")), &lab, 1, RANGES);
    println!("reading 100 million ranges");
    for (what, command) in [("stats", "stats run"), ("the Perfetto export", "export -t perfetto -o - run")] {
        judge_peak(score, &lab, what, command);
    }
}

fn judge_peak(score: &mut Score, lab: &Lab, what: &str, command: &str) {
    let taken = seconds(lab, &format!("/usr/bin/time -f %M -o peak forkline {command} >/dev/null"));
    score.at_most(&format!("MB for {what}, which takes {taken:.1} s"), printed(lab, "cat peak") * 1024.0 / 1e6, 256.0);
}

pub fn bounds(score: &mut Score) {
    let lab = Lab::new().with_build("crowds", "gcc -O2", "crowds");
    if_whole(seconds(&lab, "forkline profile -fo run ./crowds names 3000000"), &lab, 1, 3_000_000);
    println!("reading 3 million distinct names");
    let exports = ["export -t sqlite", "export -t perfetto -o -", "export -t html -o -", "export -t folded -o -"];
    for command in ["stats", "stats -f csv"].into_iter().chain(exports) {
        judge_peak(score, &lab, command, &format!("{command} run"));
    }
    let job = "flags=$(seq -f -Dflag%.0f 10000); for n in $(seq 2900); do /bin/true $flags -c f$n.c; done";
    if_whole(seconds(&lab, &format!("forkline profile -fo run sh -c '{job}'")), &lab, 2903, 0);
    println!(" 2,900 command lines of 110 kB that differ in one word");
    for command in ["stats", "stats -f csv --by process", "tree", "export -t sqlite", "export -t html -o -"] {
        judge_peak(score, &lab, command, &format!("{command} run"));
    }
    score.at_most("MB in the SQLite file", lab.path("run.sqlite").metadata().unwrap().len() as f64 / 1e6, 256.0);
}

pub fn why(score: &mut Score) {
    let lab = Lab::new().with("hands_over");
    // Each round has two reads, and with no threshold both are recorded.
    for (name, waits) in [("small", 1_000_000), ("large", 10_000_000)] {
        seconds(
            &lab,
            &format!("forkline profile -fo {name} --osrt-threshold 0 taskset -c 0 ./hands_over pipe {}", waits / 2),
        );
        let calls = lab.sh(&format!("forkline stats -r osrt_sum -f csv {name} | grep ',read$' | cut -d, -f3")).ok();
        assert!(calls.stdout.trim().parse::<u64>().unwrap() >= waits, "{}", calls.stdout);
    }
    let explain = |name: &str| seconds(&lab, &format!("exec /usr/bin/time -f %M -o {name}.peak forkline why {name}"));
    let [small, large] = interleave(3, [&|| explain("small"), &|| explain("large")]);
    println!("why on a million waits {small:.2} s, and on 10 million {large:.2} s");
    score.at_most("MB for 10 million", printed(&lab, "cat large.peak") * 1024.0 / 1e6, 256.0);
    score.at_most("times as long for ten times the waits", large.over(&small), 11.0);
}

pub fn page(score: &mut Score) {
    let lab = Lab::new();
    let jobs = [
        ("3,000 processes", "sh -c 'seq 1000 | xargs -P2 -I{} cc -w -x c -c -DN={} -o /dev/null /dev/null'"),
        (
            "a million samples",
            "--sampling-frequency 10000 sh -c 'for n in 1 2; do timeout 80 xz </dev/urandom >/dev/null & done; wait'",
        ),
    ];
    println!("the timeline page in Chromium, with no GPU");
    for (what, job) in jobs {
        seconds(&lab, &format!("forkline profile -fo run {job} && forkline export -t html run"));
        let counts = "SELECT (SELECT count(*) FROM FORKLINE_PROCESSES), (SELECT count(*) FROM FORKLINE_CPU_SAMPLES)";
        println!(" processes|samples: {}", lab.open("run").rows(counts)[0]);
        let printed =
            lab.sh(&format!("node '{}/tests/bench/page.js' run.html", env!("CARGO_MANIFEST_DIR"))).ok().stdout;
        let figures = Vec::from_iter(printed.split_whitespace().map(|figure| figure.parse().unwrap()));
        let limits = [
            ("s to open", 2.0),
            ("ms for a slow frame", 33.0),
            ("ms for a search", 200.0),
            ("ms for the flame graph", 500.0),
        ];
        for (figure, (measure, limit)) in figures.into_iter().zip(limits) {
            score.at_most(&format!("{measure}, with {what}"), figure, limit);
        }
    }
}
