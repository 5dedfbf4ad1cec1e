//! Speed, as ratios to a baseline that is measured in the same run. Rounds are interleaved, and medians are compared.

#[path = "../support/mod.rs"]
mod support;

use std::process::ExitCode;
use std::time::Instant;

use serde_json::Value;
use support::Lab;

const ROUNDS: usize = 9;

/// Returns whether its targets hold.
type Benchmark = fn(&Lab) -> bool;

const BENCHMARKS: &[(&str, Benchmark)] = &[("range", range), ("fork-exec", fork_exec)];

fn main() -> ExitCode {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let lab = Lab::new().with_build("range_cost", "gcc -O2", "range_cost");
    let chosen = BENCHMARKS.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|word| word == name));
    let misses = chosen.filter(|(_, benchmark)| !benchmark(&lab)).count();
    ExitCode::from(u8::from(misses > 0))
}

fn medians<const N: usize>(measurements: [&dyn Fn() -> f64; N]) -> [f64; N] {
    let rounds: Vec<_> = (0..ROUNDS).map(|_| measurements.map(|measure| measure())).collect();
    std::array::from_fn(|index| {
        let mut samples: Vec<_> = rounds.iter().map(|round| round[index]).collect();
        samples.sort_by(f64::total_cmp);
        samples[ROUNDS / 2]
    })
}

fn judge(what: &str, ratio: f64, limit: f64) -> bool {
    println!(
        "  {what}: {ratio:.2}×, against a target of at most {limit}×: {}",
        if ratio <= limit { "holds" } else { "MISSED" }
    );
    ratio <= limit
}

fn seconds(lab: &Lab, script: &str) -> f64 {
    let began = Instant::now();
    let output = lab.command(script).output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    began.elapsed().as_secs_f64()
}

/// A figure counts only if nothing is missing.
fn check_recording(lab: &Lab, processes: usize, events: u64) {
    let explanation: Value = serde_json::from_str(&lab.sh("forkline explain --json run").ok().stdout).unwrap();
    let recorded = explanation["processes"].as_array().unwrap();
    let total = |field: &str| recorded.iter().map(|process| process[field].as_u64().unwrap()).sum::<u64>();
    assert_eq!((recorded.len(), total("events"), total("lost")), (processes, events, 0));
}

fn range(lab: &Lab) -> bool {
    const RANGES: u64 = 20_000_000;
    let printed = |script: String| lab.sh(&script).ok().stdout.trim().parse::<f64>().unwrap();
    let [floor, traced] = medians([&|| printed(format!("./range_cost floor {RANGES}")), &|| {
        let cost = printed(format!("forkline profile -fo run ./range_cost nvtx {RANGES}"));
        check_recording(lab, 1, RANGES);
        cost
    }]);
    let bytes = lab.path("run.forkline").metadata().unwrap().len() as f64 / RANGES as f64;
    println!(
        "20 million C push/pop pairs, none lost: floor {floor:.1} ns, forkline {traced:.1} ns and {bytes:.2} bytes each"
    );
    judge("to the floor", traced / floor, 3.0)
}

fn fork_exec(lab: &Lab) -> bool {
    const LOOP: &str = "sh -c 'i=0; while [ $i -lt 1000 ]; do /bin/true; i=$((i+1)); done'";
    let [untraced, traced, strace] = medians([
        &|| seconds(lab, &format!("exec {LOOP}")),
        &|| {
            let taken = seconds(lab, &format!("exec forkline profile -fo run {LOOP}"));
            check_recording(lab, 1001, 0);
            taken
        },
        &|| seconds(lab, &format!("exec strace -f --seccomp-bpf -e trace=process -o /dev/null {LOOP}")),
    ]);
    println!("A shell loop of 1,000 fork+exec: untraced {untraced:.3} s, forkline {traced:.3} s, strace {strace:.3} s");
    judge("to untraced", traced / untraced, 1.5)
}
