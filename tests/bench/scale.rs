//! Large trees and long recordings, each at two sizes, under the usual limit of 1,024 descriptors.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::measure::{Score, if_whole, interleave, seconds};
use crate::support::Lab;

/// Ten times the work may take this much more than ten times as long, for noise.
const LEEWAY: f64 = 1.25;

struct Load {
    /// A mode of `crowds`.
    mode: &'static str,
    what: &'static str,
    size: u64,
    /// The processes and the events that the recording must have.
    totals: fn(u64) -> (u64, u64),
}

const LOADS: [Load; 6] = [
    Load { mode: "silent", what: "silent live processes", size: 2_000, totals: |count| (count + 1, 0) },
    Load { mode: "live", what: "live processes", size: 2_000, totals: |count| (count + 1, count) },
    Load { mode: "short", what: "short processes", size: 100_000, totals: |count| (count + 1, count) },
    Load { mode: "threads", what: "live threads", size: 2_000, totals: |count| (1, count) },
    Load { mode: "ranges", what: "ranges", size: 200_000_000, totals: |count| (1, count) },
    Load { mode: "names", what: "distinct names", size: 1_000_000, totals: |count| (1, count) },
];

/// The peaks are of samples.
#[derive(Default)]
struct Usage {
    seconds: f64,
    own_bytes: u64,
    shared_bytes: u64,
}

pub fn from_a_tenth(score: &mut Score) {
    measure_all(score, |size| size / 10);
}

pub fn to_tenfold(score: &mut Score) {
    measure_all(score, |size| size);
}

/// The kernel itself takes more than ten times as long for ten times the live processes, so that is the baseline.
pub fn crowd(score: &mut Score) {
    let (lab, load) = (Lab::new().with_build("crowds", "gcc -O2", "crowds"), &LOADS[1]);
    let untraced = |size| seconds(&lab, &format!("exec ./crowds {} {size}", load.mode));
    let ours = |size| run(&lab, load, size).seconds;
    let [few, many, our_few, our_many] =
        interleave(3, [&|| untraced(2_000), &|| untraced(20_000), &|| ours(2_000), &|| ours(20_000)]);
    println!(
        "2,000 and 20,000 live processes: untraced {few:.2} s and {many:.2} s, \
         forkline {our_few:.2} s and {our_many:.2} s"
    );
    score.at_most("growth, over the untraced growth", our_many.over(&our_few) / many.over(&few), 1.2);
}

fn measure_all(score: &mut Score, smaller: fn(u64) -> u64) {
    let lab = Lab::new().with_build("crowds", "gcc -O2", "crowds");
    println!("each load at one size, and at ten times it");
    for load in &LOADS {
        let sizes = [smaller(load.size), 10 * smaller(load.size)];
        let [small, large] = sizes.map(|size| run(&lab, load, size));
        let megabytes = |usage: &Usage| usage.own_bytes as f64 / 1e6;
        let untraced = sizes.map(|size| seconds(&lab, &format!("exec ./crowds {} {size}", load.mode)));
        println!(
            " {} and {} {}: {:.2} s and {:.2} s (untraced {:.2} s and {:.2} s), {:.0} MB and {:.0} MB",
            sizes[0],
            sizes[1],
            load.what,
            small.seconds,
            large.seconds,
            untraced[0],
            untraced[1],
            megabytes(&small),
            megabytes(&large)
        );
        score.at_most("times as long", large.seconds / small.seconds, 10.0 * LEEWAY);
        score.at_most("MB in the supervisor, besides the rings", megabytes(&large), 128.0);
        if load.mode == "silent" {
            score.at_most("kB of shared memory for each", large.shared_bytes as f64 / sizes[1] as f64 / 1e3, 64.0);
        }
    }
}

fn run(lab: &Lab, load: &Load, size: u64) -> Usage {
    // The default ring has lanes for about 4,000 threads.
    let options = if load.mode == "threads" && size > 4_000 { "--buffer-size 128M" } else { "" };
    let script = format!("ulimit -n 1024; exec forkline profile -fo run {options} ./crowds {} {size}", load.mode);
    let (began, mut usage) = (Instant::now(), Usage::default());
    let mut forkline = lab.command(&script).stderr(Stdio::null()).spawn().unwrap();
    while forkline.try_wait().unwrap().is_none() {
        usage.own_bytes = usage.own_bytes.max(own_bytes(forkline.id()));
        usage.shared_bytes = usage.shared_bytes.max(arena_bytes(forkline.id()));
        std::thread::sleep(Duration::from_millis(2).max(began.elapsed() / 200).min(Duration::from_millis(20)));
    }
    assert!(forkline.wait().unwrap().success(), "{script}");
    let (processes, events) = (load.totals)(size);
    Usage { seconds: if_whole(began.elapsed().as_secs_f64(), lab, processes as usize, events), ..usage }
}

fn own_bytes(pid: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let lines = status.lines().filter(|line| line.starts_with("RssAnon") || line.starts_with("RssFile"));
    lines.filter_map(|line| line.split_whitespace().nth(1)?.parse::<u64>().ok()).sum::<u64>() * 1024
}

fn arena_bytes(pid: u32) -> u64 {
    let mut files = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten().map(|entry| entry.path());
    let arena = files.find(|path| fs::read_link(path).is_ok_and(|to| to.to_string_lossy().contains("forkline-rings")));
    arena.and_then(|path| fs::metadata(path).ok()).map_or(0, |file| file.blocks() * 512)
}
