//! How figures are taken and judged.

use std::fmt;
use std::time::Instant;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use serde::Deserialize;

use crate::support::Lab;

/// One figure from each round. It shows as its median.
pub struct Series<T = f64>(Vec<T>);

impl<T> Series<T> {
    pub fn map(&self, figure: impl Fn(&T) -> f64) -> Series {
        Series(self.0.iter().map(figure).collect())
    }
}

impl Series {
    pub fn median(&self) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[sorted.len() / 2]
    }

    pub fn less(&self, baseline: &Self) -> Self {
        Self(self.0.iter().zip(&baseline.0).map(|(ours, theirs)| ours - theirs).collect())
    }

    /// The median of each round's own ratio, which a machine whose speed drifts disturbs least.
    pub fn over(&self, baseline: &Self) -> f64 {
        Self(self.0.iter().zip(&baseline.0).map(|(ours, theirs)| ours / theirs).collect()).median()
    }
}

impl fmt::Display for Series {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.median().fmt(formatter)
    }
}

/// Each round takes every measurement once, and begins with another, so that order favours none.
pub fn interleave<T, const N: usize>(rounds: usize, measurements: [&dyn Fn() -> T; N]) -> [Series<T>; N] {
    let mut all = [const { Series(Vec::new()) }; N];
    for index in (0..rounds).flat_map(|round| (round..round + N).map(|index| index % N)) {
        all[index].0.push(measurements[index]());
    }
    all
}

#[derive(Default)]
pub struct Score {
    misses: usize,
}

impl Score {
    pub fn at_most(&mut self, what: &str, figure: f64, limit: f64) {
        self.judge(what, figure, &format!("at most {limit}"), figure <= limit);
    }

    pub fn at_least(&mut self, what: &str, figure: f64, limit: f64) {
        self.judge(what, figure, &format!("at least {limit}"), figure >= limit);
    }

    fn judge(&mut self, what: &str, figure: f64, target: &str, holds: bool) {
        println!("  {what:<58}{figure:>9.3}   {target:<14}{}", if holds { "holds" } else { "MISSED" });
        self.misses += usize::from(!holds);
    }

    pub fn has_misses(&self) -> bool {
        self.misses > 0
    }
}

/// What one run of a script took, in seconds.
pub struct Run {
    pub wall: f64,
    /// Of the script and of all that it waited for.
    pub cpu: f64,
    stdout: Vec<u8>,
}

impl Run {
    pub fn of(lab: &Lab, script: &str) -> Self {
        let (began, cpu_before) = (Instant::now(), cpu_of_children());
        let output = lab.command(script).output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        Self { wall: began.elapsed().as_secs_f64(), cpu: cpu_of_children() - cpu_before, stdout: output.stdout }
    }

    /// The percentage of a core that a tool took, around a program that prints its own CPU time.
    pub fn tool_percent(&self) -> f64 {
        let output = String::from_utf8_lossy(&self.stdout);
        let own: f64 = output.lines().find_map(|line| line.parse().ok()).unwrap();
        100.0 * (self.cpu - own) / self.wall
    }
}

fn cpu_of_children() -> f64 {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
    (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6
}

pub fn seconds(lab: &Lab, script: &str) -> f64 {
    Run::of(lab, script).wall
}

/// The number that the script prints.
pub fn printed(lab: &Lab, script: &str) -> f64 {
    lab.sh(script).ok().stdout.trim().parse().unwrap()
}

/// What run.forkline holds.
#[derive(Debug, PartialEq)]
pub struct Totals {
    pub processes: usize,
    pub events: u64,
    pub lost: u64,
}

impl Totals {
    pub fn of(lab: &Lab) -> Self {
        #[derive(Deserialize)]
        struct Explanation {
            processes: Vec<Process>,
        }
        #[derive(Deserialize)]
        struct Process {
            events: u64,
            lost: u64,
        }
        let json = lab.command("forkline explain --json run").output().unwrap().stdout;
        let Explanation { processes } = serde_json::from_slice(&json).unwrap();
        let (events, lost) = (processes.iter().map(|it| it.events).sum(), processes.iter().map(|it| it.lost).sum());
        Self { processes: processes.len(), events, lost }
    }
}

/// A figure counts only if nothing is missing.
pub fn if_whole<T>(figure: T, lab: &Lab, processes: usize, events: u64) -> T {
    assert_eq!(Totals::of(lab), Totals { processes, events, lost: 0 });
    figure
}

pub fn recording_bytes(lab: &Lab) -> f64 {
    lab.path("run.forkline").metadata().unwrap().len() as f64
}
