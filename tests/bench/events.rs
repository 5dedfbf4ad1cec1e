//! What one event costs, and how many the drain can take.

use nix::sys::signal::Signal;

use crate::measure::{Score, if_whole, interleave, printed, recording_bytes};
use crate::support::{Job, Lab, wait_until};

const ROUNDS: usize = 15;
const RANGES: u64 = 20_000_000;

pub fn with_range_cost() -> Lab {
    Lab::new().with_build("range_cost", "gcc -O2", "range_cost")
}

/// A session daemon of our own. It runs as an ordinary user, since root's would be the machine's.
struct Lttng {
    lab: Lab,
    daemon: Job,
}

impl Lttng {
    /// Its traces take 60 bytes a pair, so it gets fewer.
    const PAIRS: u64 = RANGES / 10;
    const SETTINGS: &str = "export LTTNG_HOME=$PWD LTTNG_UST_ALLOW_BLOCKING=1";

    fn start() -> Self {
        let lab = Lab::new().with("lttng_events.h").unprivileged();
        let lab = lab.with_build("lttng_cost", "gcc -O2 -I. -Wl,--no-as-needed -llttng-ust", "lttng_cost");
        let daemon = lab.start(&format!("{}; exec lttng-sessiond --no-kernel", Self::SETTINGS));
        wait_until("it answers", || lab.sh(&format!("{}; lttng -n list", Self::SETTINGS)).status.success());
        Self { lab, daemon }
    }

    fn nanoseconds_for_a_pair(&self) -> f64 {
        let script = format!(
            "set -e; {}; rm -rf trace; lttng -nq create -o $PWD/trace
             lttng -nq enable-channel -u --blocking-timeout inf --subbuf-size 4M all; lttng -nq enable-event -uc all 'range:*'
             lttng -nq start; ./lttng_cost {}; lttng -nq destroy",
            Self::SETTINGS,
            Self::PAIRS
        );
        printed(&self.lab, &script)
    }

    fn finish(self) {
        let counted = self.lab.sh("babeltrace2 trace -c sink.utils.counter -p step=+0").ok().stdout;
        assert!(counted.contains(&format!(" {} Event messages", 2 * Self::PAIRS)), "{counted}");
        self.daemon.signal(Signal::SIGTERM);
        self.daemon.finish();
    }
}

pub fn range(score: &mut Score) {
    let (lab, lttng) = (with_range_cost(), Lttng::start());
    let [floor, ours, theirs] = interleave(
        ROUNDS,
        [
            &|| printed(&lab, &format!("./range_cost floor {RANGES}")),
            &|| {
                if_whole(
                    printed(&lab, &format!("forkline profile -fo run ./range_cost nvtx {RANGES}")),
                    &lab,
                    1,
                    RANGES,
                )
            },
            &|| lttng.nanoseconds_for_a_pair(),
        ],
    );
    lttng.finish();
    println!("20 million C push/pop pairs: floor {floor:.1} ns, forkline {ours:.1} ns, LTTng-UST {theirs:.0} ns");
    score.at_most("times the floor", ours.over(&floor), 1.5);
    score.at_least("times cheaper than two LTTng-UST events", theirs.over(&ours), 8.0);
    score.at_most("bytes a range", recording_bytes(&lab) / RANGES as f64, 2.5);
}

pub fn outside_a_window(score: &mut Score) {
    let lab = with_range_cost().with_build("idle_injection", "gcc -O2 -shared -fPIC", "idle.so");
    let run = |tool: &str| printed(&lab, &format!("{tool} ./range_cost nvtx {RANGES}"));
    let [idle, delayed, awaiting] = interleave(
        ROUNDS,
        [
            &|| run("NVTX_INJECTION64_PATH=$PWD/idle.so"),
            &|| if_whole(run("forkline profile -fo run --delay 600"), &lab, 1, 0),
            &|| if_whole(run("forkline profile -fo run --nvtx-capture never"), &lab, 1, 0),
        ],
    );
    println!(
        "the same outside a window: a do-nothing injection {idle:.2} ns, forkline {delayed:.2} ns in a delay, \
         and {awaiting:.2} ns while it compares each name with a trigger"
    );
    score.at_most("times the do-nothing injection, in a delay", delayed.over(&idle), 1.5);
    score.at_most("times the do-nothing injection, awaiting a trigger", awaiting.over(&idle), 1.5);
}

pub fn hook(score: &mut Score) {
    const CALLS: u64 = 5_000_000;
    let lab = Lab::new().with_build("call_cost", "gcc -O2 -DLIBRARY -shared -fPIC", "libempty.so");
    let lab = lab.with_build("call_cost", "gcc -O2 -L. -Wl,-rpath,'$ORIGIN',--no-as-needed -lempty", "call_cost");
    let run = |tool: &str| printed(&lab, &format!("{tool} ./call_cost {CALLS}"));
    let [theirs, ours] = interleave(
        ROUNDS,
        [&|| run("uftrace record --force"), &|| if_whole(run("forkline profile -fo run --hook empty"), &lab, 1, CALLS)],
    );
    assert!(lab.sh("uftrace report").ok().stdout.contains(" 5000000 "));
    println!("5 million calls to an empty library function: forkline {ours:.1} ns, uftrace {theirs:.1} ns");
    score.at_least("times cheaper than uftrace", theirs.over(&ours), 4.0);
}

pub fn lock(score: &mut Score) {
    let lab = Lab::new().with_build("thread_cost", "gcc -O2", "thread_cost");
    // glibc leaves out the atomic instructions until a process has a second thread.
    let [threaded, alone] = ["lock-threaded", "lock"].map(|mode| {
        let run = |tool: &str| printed(&lab, &format!("{tool} ./thread_cost {mode} 30000000"));
        interleave(ROUNDS, [&|| run(""), &|| if_whole(run("forkline profile -fo run"), &lab, 1, 0)])
    });
    println!(
        "locking and unlocking a free mutex: untraced {:.2} ns, forkline {:.2} ns; \
         with one thread: {:.2} ns and {:.2} ns",
        threaded[0], threaded[1], alone[0], alone[1]
    );
    score.at_most("times untraced", threaded[1].over(&threaded[0]), 1.2);
    score.at_most("times untraced, with one thread", alone[1].over(&alone[0]), 1.2);
}

pub fn python_call(score: &mut Score) {
    // As many as VizTracer keeps by default.
    const CALLS: u64 = 990_000;
    let (lab, tools) = (Lab::new().with("python_call_cost.py"), std::env::var("FORKLINE_BENCH_ENV").unwrap());
    let run = |tool: &str, function: &str| printed(&lab, &format!("{tool} python_call_cost.py {function} {CALLS}"));
    let python = format!("{tools}/bin/python");
    let [sampled, timed] =
        ["", "--python-functions '*.chosen'"].map(|it| format!("forkline profile -fo run {it} {python}"));
    let viztracer = format!("{tools}/bin/viztracer --quiet -o viz.json");
    let [bare, theirs, ours, default, other] = interleave(
        ROUNDS,
        [
            &|| run(&python, "chosen"),
            &|| run(&viztracer, "chosen"),
            &|| if_whole(run(&timed, "chosen"), &lab, 1, CALLS + 1),
            &|| run(&sampled, "other"),
            &|| if_whole(run(&timed, "other"), &lab, 1, 1),
        ],
    );
    println!(
        "A million calls of an empty function on Python 3.12: untraced {bare:.1} ns, forkline {ours:.1} ns, VizTracer \
         {theirs:.1} ns; of one that no pattern matches: {other:.1} ns, and {default:.1} ns without the option"
    );
    score.at_most("what a timed call adds, over what VizTracer adds", ours.less(&bare).over(&theirs.less(&bare)), 0.5);
    score.at_most("other functions, times their cost without the option", other.over(&default), 1.02);
}

pub fn drain(score: &mut Score) {
    const PROCESSES: u64 = 12;
    const SECONDS: u64 = 2;
    let lab = Lab::new().with_build("crowds", "gcc -O2", "crowds");
    // Returns ranges a second in all, and how often a writer waited.
    let offer = |rate: u64, ranges: u64| {
        let taken = printed(&lab, &format!("forkline profile -fo run ./crowds paced {PROCESSES} {ranges} {rate}"));
        let rate = if_whole((PROCESSES * ranges) as f64 / taken, &lab, PROCESSES as usize + 1, PROCESSES * ranges);
        (rate, lab.open("run").one::<f64>("SELECT count(*) * 1.0 FROM FORKLINE_STALLS"))
    };
    let (paced, waits) = offer(250_000, 250_000 * SECONDS);
    let flat_out = || {
        let taken =
            crate::measure::seconds(&lab, &format!("forkline profile -fo run ./crowds paced {PROCESSES} {RANGES} 0"));
        if_whole((PROCESSES * RANGES) as f64 / taken, &lab, PROCESSES as usize + 1, PROCESSES * RANGES)
    };
    let [saturated] = interleave(3, [&flat_out]);
    println!(
        "12 processes at 250,000 ranges a second each reach {:.2} million a second; flat out, the drain takes {:.1} million",
        paced / 1e6,
        saturated.median() / 1e6
    );
    score.at_most("waits at the steady rate", waits, 0.0);
}
