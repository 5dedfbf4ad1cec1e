//! Whole jobs, from start to exit, with and without forkline.

use crate::measure::{Run, Score, Series, Totals, if_whole, interleave, printed, recording_bytes, seconds};
use crate::support::Lab;

const ROUNDS: usize = 15;

/// The seconds, untraced and traced.
fn compare(lab: &Lab, command: &str, processes: usize, events: u64) -> [Series; 2] {
    let run = |tool: &str| seconds(lab, &format!("exec {tool} {command}"));
    interleave(ROUNDS, [&|| run(""), &|| if_whole(run("forkline profile -fo run"), lab, processes, events)])
}

pub fn pool(score: &mut Score) {
    const RANGES: u64 = 20_000;
    let lab = Lab::new().with("steady_pool.py");
    let work = printed(&lab, "python steady_pool.py");
    let [untraced, traced] = compare(&lab, &format!("python steady_pool.py {RANGES} {work}"), 3, RANGES);
    let rate = RANGES as f64 / traced.median();
    println!("a Python Pool with {rate:.0} ranges a second: untraced {untraced:.3} s, forkline {traced:.3} s");
    score.at_most("times untraced", traced.over(&untraced), 1.03);
    score.at_most("bytes a range", recording_bytes(&lab) / RANGES as f64, 8.0);
}

pub fn sampling(score: &mut Score) {
    let lab = Lab::new().with("computes.py").with("denies_perf");
    let run = |tool: &str| seconds(&lab, &format!("exec {tool} python computes.py"));
    let sampled = |tool: &str| {
        let seconds = run(tool);
        let rows = lab.report("cpu_sum");
        assert!(rows[0]["Name"] != "[not sampled]" && !lab.report("python_sum").is_empty(), "{tool}: {rows:?}");
        seconds
    };
    let interrupted = || sampled("./denies_perf forkline profile -fo run --sample=process-tree");
    let perf = || run("perf record -q -F 1000 --call-graph dwarf -o perf.data");
    let [untraced, interrupted, perf, traced] =
        interleave(ROUNDS, [&|| run(""), &interrupted, &perf, &|| sampled("forkline profile -fo run")]);
    println!("a CPU-bound Python job: untraced {untraced:.3} s, forkline {traced:.3} s");
    println!(
        "  times untraced: {:.3} with perf denied and --sample=process-tree, {:.3} under perf record",
        interrupted.over(&untraced),
        perf.over(&untraced)
    );
    score.at_most("times untraced, with both samplers", traced.over(&untraced), 1.03);
    sampled("forkline profile -fo run");
    let perf_bytes = lab.path("perf.data").metadata().unwrap().len() as f64;
    score.at_most("times the size of perf's file", recording_bytes(&lab) / perf_bytes, 0.05);
}

pub fn sampler(score: &mut Score) {
    let (lab, tools) = (Lab::new().with("stays_busy.py"), std::env::var("FORKLINE_BENCH_ENV").unwrap());
    let percent = |tool: &str| Run::of(&lab, &format!("exec {tool} python stays_busy.py 3")).tool_percent();
    let sampled = |options: &str| {
        let percent = percent(&format!("forkline profile -fo run {options}"));
        assert!(lab.report("python_sum")[0]["Name"].as_str().unwrap().starts_with("collatz"));
        percent
    };
    println!("the profiler's own CPU time beside one busy Python thread");
    for (hz, limit) in [(100, 2.0), (1000, 10.0)] {
        let frequency = format!("--python-sampling-frequency {hz}");
        // py-spy fails if it is the first to find that its child has gone, so a shell takes its status.
        let py_spy = format!("sh -c '\"$@\"; true' - {tools}/bin/py-spy record --nonblocking -r {hz} -f raw -o spy --");
        let [python, both, theirs] = interleave(
            5,
            [&|| sampled(&format!("{frequency} --sample none")), &|| sampled(&frequency), &|| percent(&py_spy)],
        );
        println!(" at {hz} Hz: forkline {python:.1}% of a core, {both:.1}% with native stacks; py-spy {theirs:.1}%");
        score.at_most("percent of a core for Python stacks", python.median(), limit);
    }
}

pub fn build(score: &mut Score) {
    let (lab, sources) = (Lab::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs"));
    let objects = lab.sh(&format!("cd '{sources}'; grep -l '\"emit.h\"' [a-l]*.c | sed 's/c$/o/'")).ok().stdout;
    let objects: Vec<_> = objects.lines().collect();
    let flags = "CFLAGS=\"-O2 -D_GNU_SOURCE -isystem $FORKLINE_TEST_NVTX\"";
    let make = format!("make -Bsj$(nproc) VPATH='{sources}' {flags} {}", objects.join(" "));
    lab.sh(&format!("forkline profile -fo run {make}")).ok();
    let processes = Totals::of(&lab).processes;
    assert!(processes > 3 * objects.len(), "each file takes a driver, a compiler and an assembler");
    let [untraced, traced] = compare(&lab, &make, processes, 0);
    println!("a parallel build of {} C files: untraced {untraced:.3} s, forkline {traced:.3} s", objects.len());
    score.at_most("times untraced", traced.over(&untraced), 1.05);
}

pub fn dd(score: &mut Score) {
    let lab = Lab::new();
    let copy = compare(&lab, "dd if=/dev/zero of=copy bs=4k count=50000", 1, 0);
    let void = compare(&lab, "dd if=/dev/zero of=/dev/null bs=4k count=1000000", 1, 0);
    println!(
        "dd bs=4k to a file: untraced {:.3} s, forkline {:.3} s; to /dev/null: {:.3} s and {:.3} s",
        copy[0], copy[1], void[0], void[1]
    );
    score.at_most("times untraced, to a file", copy[1].over(&copy[0]), 1.1);
    score.at_most("times untraced, to /dev/null", void[1].over(&void[0]), 1.1);
}

pub fn ping_pong(score: &mut Score) {
    let lab = Lab::new().with("hands_over");
    let free = compare(&lab, "./hands_over pipe 50000", 2, 0);
    // Where the scheduler puts the two changes their speed severalfold, which hides any cost of forkline's.
    let pinned = compare(&lab, "taskset -c 0 ./hands_over pipe 200000", 2, 0);
    println!(
        "a byte to and fro between two processes: untraced {:.3} s, forkline {:.3} s; on one CPU: {:.3} s and {:.3} s",
        free[0], free[1], pinned[0], pinned[1]
    );
    score.at_most("times untraced", free[1].over(&free[0]), 1.15);
    score.at_most("times untraced, on one CPU", pinned[1].over(&pinned[0]), 1.15);
}

pub fn mutex(score: &mut Score) {
    let [untraced, traced] = compare(&Lab::new().with("hands_over"), "./hands_over mutex 3000000", 1, 0);
    println!("two threads at one mutex: untraced {untraced:.3} s, forkline {traced:.3} s");
    score.at_most("times untraced", traced.over(&untraced), 1.15);
}
