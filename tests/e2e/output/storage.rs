//! Files that grow, fill up, stall or are damaged, and rings that are overwritten.

use std::fs::File;

use nix::sys::signal::Signal::{SIGINT, SIGTERM};

use crate::signals::endings::wait_for_ranges;
use crate::support::{Job, Lab, skip_unless};

const READERS: [&str; 5] =
    ["tree", "explain", "explain --json", "export -t sqlite -o out.sqlite", "export -t perfetto -o out.pftrace"];

#[track_caller]
fn every_command_warns(lab: &Lab, name: &str, warning: &str) {
    for command in READERS {
        let stderr = lab.sh(&format!("forkline {command} {name}")).ok().stderr;
        assert!(stderr.contains(warning), "{command}: {stderr}");
    }
}

#[test]
fn every_command_reads_a_growing_file() {
    let lab = Lab::new().with("on-demand");
    let mut job = lab.start("exec forkline profile -o run ./on-demand");
    job.send("10\n");
    wait_for_ranges(&lab, 11);
    job.send(&"100\n".repeat(200));
    every_command_warns(&lab, "run", "still being written");
    job.finish().ok();
    assert_eq!(lab.open("run").one::<i64>("SELECT count(*) FROM ranges"), 20_011);
}

#[test]
fn a_cut_or_damaged_file_gives_the_rest_and_a_warning() {
    let lab = Lab::new().with("on-demand");
    let mut job = lab.start("exec forkline profile -o run ./on-demand");
    for chunks in 1..=3 {
        job.send("2000\n");
        wait_for_ranges(&lab, chunks * 2000 + 1);
    }
    job.finish().ok();
    let mut bytes = std::fs::read(lab.path("run.forkline")).unwrap();
    let middle = bytes.len() / 2;
    std::fs::write(lab.path("cut.forkline"), &bytes[..middle]).unwrap();
    bytes[middle] ^= 1;
    std::fs::write(lab.path("damaged.forkline"), &bytes).unwrap();
    every_command_warns(&lab, "cut", "cut short");
    every_command_warns(&lab, "damaged", "is damaged");
    let [cut, damaged] = ["cut", "damaged"].map(|name| lab.open(name).one::<i64>("SELECT count(*) FROM ranges"));
    assert!(0 < cut && cut < damaged && damaged < 6001, "{cut} {damaged}");
}

#[track_caller]
fn check_only_the_recording_stops(mut job: Job, emitted: u32, cause: &str) {
    job.send(&format!("{}\n", 400_000 - emitted));
    let finished = job.finish().ok();
    assert_eq!(finished.stdout, "400000\n");
    let [message] = Vec::from_iter(finished.stderr.lines())[..] else { panic!("{finished:#?}") };
    assert!(message.contains("stopped recording") && message.contains(cause), "{message}");
}

/// A few ranges go to the file first, because a single chunk of the flood can be larger than all the room there is.
#[track_caller]
fn check_what_was_written_is_kept(lab: &Lab, script: &str, cause: &str) {
    let mut job = lab.start(script);
    job.send("1000\n");
    assert_eq!(job.line(), "1000");
    wait_for_ranges(lab, 1001);
    check_only_the_recording_stops(job, 1000, cause);
    assert!(lab.open("run").one::<i64>("SELECT count(*) FROM ranges") >= 1000);
}

#[test]
fn a_full_disk_stops_the_recording_and_not_the_job() {
    let lab = Lab::new().with("on-demand");
    let mount = "mkdir -p disk; mount -t tmpfs -o size=512k none disk";
    skip_unless!(lab.sh(&format!("unshare -rm sh -c '{mount}'")).status.success(), "cannot mount in a user namespace");
    let show_outside = "ln -s /proc/$$/cwd/disk/run.forkline .";
    let record = "forkline profile -o disk/run ./on-demand && rm run.forkline && cp disk/* .";
    let script = format!("unshare -rm sh -c '{mount}; {show_outside}; {record}'");
    check_what_was_written_is_kept(&lab, &script, "No space left");
}

#[test]
fn an_output_that_takes_nothing_stops_the_recording_and_not_the_job() {
    let script = "ln -s /dev/full run.forkline; forkline profile -fo run ./on-demand";
    let lab = Lab::new().with("on-demand");
    check_only_the_recording_stops(lab.start(script), 0, "No space left");
}

#[test]
fn a_file_size_limit_stops_the_recording_and_not_the_job() {
    let lab = Lab::new().with("on-demand");
    check_what_was_written_is_kept(&lab, "ulimit -f 2000; forkline profile -o run ./on-demand", "File too large");
}

/// Returns once the job has emitted far more than the ring, the queue and the FIFO can hold.
fn stall(lab: &Lab, arguments: &str) -> (Job, File) {
    lab.sh("mkfifo pipe.forkline").ok();
    let mut job = lab.start(&format!("exec forkline profile -fo pipe --buffer-size 64K {arguments}"));
    let pipe = File::open(lab.path("pipe.forkline")).unwrap();
    job.send("1000000\n");
    assert_eq!(job.line(), "1000000");
    (job, pipe)
}

#[test]
fn a_stalled_output_does_not_hang_the_job_and_losses_are_counted() {
    let lab = Lab::new().with("on-demand");
    let (job, mut pipe) = stall(&lab, "./on-demand");
    let mut copy = File::create(lab.path("run.forkline")).unwrap();
    let copier = std::thread::spawn(move || std::io::copy(&mut pipe, &mut copy).unwrap());
    job.finish().ok();
    copier.join().unwrap();
    let recorded = lab.open("run");
    let (kept, lost) = (recorded.one::<i64>("SELECT count(*) FROM ranges"), recorded.lost() as i64);
    assert!(lost > 0 && kept + lost >= 1_000_001, "{kept} {lost}");
    assert_eq!(recorded.findings("events-dropped").len(), 1);
}

#[test]
fn a_stalled_save_holds_up_nobody_and_can_be_abandoned() {
    let lab = Lab::new().with("on-demand");
    let root = "sh -c 'head -1 | ./on-demand; exec 3<&0; while read word; do /bin/echo $word; done <&3 &'";
    let (mut job, _pipe) = stall(&lab, &format!("--wait primary {root}"));
    assert!(job.error_line().contains("to take more data"));
    job.send("forked\n");
    assert_eq!(job.line(), "forked");
    job.signal(SIGINT);
    assert!(job.wait().success());
}

#[test]
fn a_signal_ends_the_wait_for_a_fifos_reader() {
    let lab = Lab::new();
    let job = lab.start("mkfifo run.forkline; exec forkline profile -fo run echo ran");
    crate::support::wait_until("forkline opens the FIFO", || {
        let call = std::fs::read_to_string(format!("/proc/{}/syscall", job.pid())).unwrap_or_default();
        let children = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", job.pid()));
        call.starts_with(&format!("{} ", libc::SYS_openat)) && children.map_or(true, |pids| !pids.is_empty())
    });
    job.signal(SIGTERM);
    assert_eq!(job.finish().stdout, "");
}

#[test]
fn a_target_that_scribbles_on_its_ring_harms_only_its_own_timeline() {
    let lab = Lab::new().with("scribble");
    for filler in ["0", "1", "65", "255", "random"] {
        let (finished, recorded) = lab.profile(&format!("./scribble {filler}"));
        assert!(finished.ok().stderr.contains("ring-corrupt"), "{filler}");
        assert_eq!(recorded.one::<i64>("SELECT count(*) FROM ranges WHERE name = 'parent'"), 1000);
        assert_eq!((recorded.processes.len(), recorded.findings("ring-corrupt").len()), (2, 1), "{filler}");
        let child = &recorded.processes[1];
        assert!(child["events"].as_u64().unwrap() <= 1000 && recorded.lost() <= 2000, "{filler}: {child}");
    }
}
