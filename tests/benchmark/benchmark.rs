//! Speed and memory, as ratios to a baseline that is measured in the same run. Rounds are interleaved, and medians are compared.

#[path = "../support/mod.rs"]
mod support;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use serde_json::Value;
use support::Lab;

const ROUNDS: usize = 9;

/// Returns whether its targets hold.
type Benchmark = fn(&Lab) -> bool;

const BENCHMARKS: &[(&str, Benchmark)] =
    &[("range", range), ("fork-exec", fork_exec), ("hook", hook), ("stats", stats), ("memory", memory), ("idle", idle)];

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

fn hook(_: &Lab) -> bool {
    const CALLS: u64 = 5_000_000;
    let lab = Lab::new().with_build("call_cost", "gcc -O2 -DLIBRARY -shared -fPIC", "libempty.so");
    let lab = lab.with_build("call_cost", "gcc -O2 -L. -Wl,-rpath,'$ORIGIN',--no-as-needed -lempty", "call_cost");
    let printed =
        |tool: &str| lab.sh(&format!("{tool} ./call_cost {CALLS}")).ok().stdout.trim().parse::<f64>().unwrap();
    let [theirs, ours] = medians([&|| printed("uftrace record --force"), &|| {
        let cost = printed("forkline profile -fo run --hook empty");
        check_recording(&lab, 1, CALLS);
        cost
    }]);
    assert!(lab.sh("uftrace report").ok().stdout.contains(" 5000000 "));
    println!("5 million calls to an empty library function: forkline {ours:.1} ns each, uftrace {theirs:.1} ns");
    judge("to uftrace", ours / theirs, 0.33)
}

fn stats(lab: &Lab) -> bool {
    const RANGES: u64 = 3_000_000;
    let peer = Lab::new().with_build("calls_function", "gcc -pg", "calls_function");
    peer.sh(&format!("uftrace record --no-libcall ./calls_function {RANGES}")).ok();
    lab.sh(&format!("forkline profile -fo run ./range_cost nvtx {RANGES}")).ok();
    assert!(
        peer.sh("uftrace report").ok().stdout.contains(" 3000000 ")
            && lab.sh("forkline stats run").ok().stdout.contains(" 3,000,000 ")
    );
    let [ours, theirs] =
        medians([&|| seconds(lab, "exec forkline stats run"), &|| seconds(&peer, "exec uftrace report")]);
    println!("A summary of 3 million ranges: forkline stats {ours:.3} s, uftrace report {theirs:.3} s");
    judge("to uftrace", ours / theirs, 0.25)
}

/// The seconds that it took, and its peak in megabytes.
fn seconds_and_megabytes(lab: &Lab, command: &str) -> (f64, f64) {
    let taken = seconds(lab, &format!("/usr/bin/time -f %M -o peak {command} >/dev/null"));
    (taken, lab.sh("cat peak").stdout.trim().parse::<f64>().unwrap() * 1024.0 / 1e6)
}

fn memory(lab: &Lab) -> bool {
    const RANGES: u64 = 100_000_000;
    lab.sh(&format!("forkline profile -fo run ./range_cost nvtx {RANGES}")).ok();
    check_recording(lab, 1, RANGES);
    let holds = ["stats run", "export -t perfetto -o - run"].map(|command| {
        let (taken, megabytes) = seconds_and_megabytes(lab, &format!("forkline {command}"));
        println!("100 million ranges, forkline {command}: {taken:.1} s and {megabytes:.0} MB");
        judge("to 256 MB", megabytes / 256.0, 1.0)
    });
    holds == [true; 2]
}

/// Sampling must stay cheap in a large tree.
fn idle(lab: &Lab) -> bool {
    const WATCHED: Duration = Duration::from_secs(5);
    let job = lab.start(
        "exec forkline profile -fo run sh -c 'exec 3<&0; for i in $(seq 1000); do cat <&3 & done; echo up; wait'",
    );
    assert_eq!(job.line(), "up");
    let cpu_time = || Duration::from(nix::time::clock_getcpuclockid(job.pid()).unwrap().now().unwrap());
    // The first look at each process reads more than later ones do.
    std::thread::sleep(2 * WATCHED);
    let before = cpu_time();
    std::thread::sleep(WATCHED);
    let percent = 100.0 * (cpu_time() - before).div_duration_f64(WATCHED);
    job.finish().ok();
    check_recording(lab, 1002, 0);
    println!("Beside 1,000 idle processes, forkline takes {percent:.2}% of a core");
    judge("to 2% of a core", percent / 2.0, 1.0)
}
