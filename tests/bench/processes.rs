//! What following a tree costs.

use std::time::{Duration, Instant};

use crate::measure::{Run, Score, if_whole, interleave, printed};
use crate::support::Lab;

const STRACE: &str = "strace -f --seccomp-bpf -e trace=process -o /dev/null";

pub fn fork_exec(score: &mut Score) {
    const LOOP: &str = "sh -c 'i=0; while [ $i -lt 1000 ]; do /bin/true; i=$((i+1)); done'";
    let lab = Lab::new().with_build("bare_tracer", "gcc -O2", "bare_tracer");
    let run = |tool: &str| Run::of(&lab, &format!("exec {tool} {LOOP}"));
    let record = |options: &str| if_whole(run(&format!("forkline profile -fo run {options}")), &lab, 1001, 0);
    let strace = || run(STRACE);
    let runs = interleave(15, [&|| run(""), &|| record(""), &strace, &|| record("-t none"), &|| run("./bare_tracer")]);
    let [untraced, ours, strace, unhooked, bare] = runs.each_ref().map(|runs| runs.map(|run| run.wall));
    let [untraced_cpu, our_cpu, strace_cpu, ..] = runs.each_ref().map(|runs| runs.map(|run| run.cpu));
    println!(
        "a shell loop of 1,000 fork+exec: untraced {untraced:.3} s, forkline {ours:.3} s, strace {strace:.3} s; \
         {:.2} times untraced with no hooks, and {:.2} under a tracer that only resumes",
        unhooked.over(&untraced),
        bare.over(&untraced)
    );
    println!("  strace uses {:.2} times the untraced CPU time", strace_cpu.over(&untraced_cpu));
    score.at_most("times untraced", ours.over(&untraced), 1.3);
    score.at_most("times strace", ours.over(&strace), 1.0);
    score.at_most("times the untraced CPU time", our_cpu.over(&untraced_cpu), 1.6);
}

pub fn timer(score: &mut Score) {
    let lab = Lab::new().with("timer_ticks");
    let percent = |tool: &str| Run::of(&lab, &format!("exec {tool} ./timer_ticks 3000")).tool_percent();
    let [ours, strace] =
        interleave(5, [&|| if_whole(percent("forkline profile -fo run"), &lab, 1, 0), &|| percent(STRACE)]);
    println!("a sleeping program with a 1 kHz timer: forkline takes {ours:.1}% of a core, strace {strace:.1}%");
    score.at_most("percent of a core", ours.median(), 5.0);
}

pub fn threads(score: &mut Score) {
    let lab = Lab::new().with_build("thread_cost", "gcc -O2", "thread_cost");
    let lab = lab.with_build("bare_tracer", "gcc -O2", "bare_tracer");
    let run = |tool: &str| printed(&lab, &format!("{tool} ./thread_cost create 5000")) / 1e3;
    let ours = || if_whole(run("forkline profile -fo run"), &lab, 1, 0);
    let [untraced, ours, strace, bare] =
        interleave(15, [&|| run(""), &ours, &|| run(STRACE), &|| run("./bare_tracer")]);
    println!(
        "creating and joining a thread: untraced {untraced:.1} µs, forkline {ours:.1} µs, strace {strace:.1} µs, \
         and {bare:.1} µs under a tracer that only resumes"
    );
    score.at_most("times untraced", ours.over(&untraced), 1.8);
}

pub fn start(score: &mut Score) {
    let lab = Lab::new();
    let milliseconds = |program: &str, arguments: &str| {
        let (mut command, began) = (lab.program(program), Instant::now());
        assert!(command.args(arguments.split(' ')).output().unwrap().status.success());
        began.elapsed().as_secs_f64() * 1e3
    };
    let [ours, theirs] = interleave(
        101,
        [&|| if_whole(milliseconds("forkline", "profile -fo run true"), &lab, 1, 0), &|| {
            milliseconds("uftrace", "record --force /bin/true")
        }],
    );
    println!("recording `true`, from start to exit: forkline {ours:.2} ms, uftrace {theirs:.2} ms");
    score.at_most("times uftrace", ours.over(&theirs), 0.5);
}

pub fn idle(score: &mut Score) {
    let [hundred, thousand] = [100, 1000].map(percent_of_a_core_beside);
    println!("the supervisor beside an idle tree");
    score.at_most("percent of a core, with 100 processes", hundred, 1.0);
    score.at_most("percent of a core, with 1,000", thousand, 2.0);
}

fn percent_of_a_core_beside(processes: usize) -> f64 {
    const WATCHED: Duration = Duration::from_secs(5);
    let (lab, script) =
        (Lab::new(), format!("exec 3<&0; for i in $(seq {processes}); do cat <&3 & done; echo up; wait"));
    let job = lab.start(&format!("exec forkline profile -fo run sh -c '{script}'"));
    assert_eq!(job.line(), "up");
    let cpu_time = || Duration::from(nix::time::clock_getcpuclockid(job.pid()).unwrap().now().unwrap());
    // The first look at each process reads more than later ones do.
    std::thread::sleep(2 * WATCHED);
    let before = cpu_time();
    std::thread::sleep(WATCHED);
    let percent = 100.0 * (cpu_time() - before).div_duration_f64(WATCHED);
    job.finish().ok();
    if_whole(percent, &lab, processes + 2, 0)
}
