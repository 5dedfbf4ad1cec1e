//! What following a tree costs.

use std::time::{Duration, Instant};

use crate::measure::{Score, if_whole, interleave, seconds};
use crate::support::Lab;

pub fn fork_exec(score: &mut Score) {
    const LOOP: &str = "sh -c 'i=0; while [ $i -lt 1000 ]; do /bin/true; i=$((i+1)); done'";
    let lab = Lab::new().with_build("bare_tracer", "gcc -O2", "bare_tracer");
    let run = |tool: &str| seconds(&lab, &format!("exec {tool} {LOOP}"));
    let record = |options: &str| if_whole(run(&format!("forkline profile -fo run {options}")), &lab, 1001, 0);
    let strace = || run("strace -f --seccomp-bpf -e trace=process -o /dev/null");
    let [untraced, ours, strace, unhooked, bare] =
        interleave(15, [&|| run(""), &|| record(""), &strace, &|| record("-t none"), &|| run("./bare_tracer")]);
    println!(
        "a shell loop of 1,000 fork+exec: untraced {untraced:.3} s, forkline {ours:.3} s, strace {strace:.3} s; \
         {:.2} times untraced with no hooks, and {:.2} under a tracer that only resumes",
        unhooked.over(&untraced),
        bare.over(&untraced)
    );
    score.at_most("times untraced", ours.over(&untraced), 1.3);
    score.at_most("times strace", ours.over(&strace), 1.0);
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
