//! Asks the forkline that is tracing a process to detach from it.
//!
//! The request is a queued signal that carries the pid. So there is no socket to find or to clean up, and the kernel
//! decides who may ask.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use forkline_tracer::Pid;
use forkline_tracer::proc::Dir;
use nix::errno::Errno;
use procfs::process::Status;

use crate::cli::Release;
use crate::failure::say;
use crate::recorder::arenas::is_arena;
use crate::signals::release;

const TIMEOUT: Duration = Duration::from_secs(10);
/// A traced thread may start another after it is listed and before it is read, so one clean listing proves only that
/// the release has begun. A second covers the threads of that moment, and a third their children, which never run
/// traced.
const LISTINGS: usize = 3;

pub fn run(&Release { pid }: &Release) -> Result<ExitCode> {
    let dir = Dir::of(Pid::from_raw(pid));
    let status = dir.status().map_err(|_| anyhow!("there is no process {pid}"))?;
    let Some(tracer) = status.pid_field("TracerPid") else { bail!("process {pid} is not being traced") };
    ensure!(is_forkline(tracer)?, "process {pid} is being traced by process {tracer}, which is not forkline");
    // Both may be in a PID namespace below ours, as when the run is in a container.
    let depth = Dir::of(tracer).status()?.pids().count();
    let known_as = status.pids().nth(depth.saturating_sub(1)).map_or(pid, Pid::as_raw);
    // SAFETY: the value is a number, which nobody uses as a pointer.
    Errno::result(unsafe {
        libc::sigqueue(tracer.as_raw(), release::signal(), libc::sigval { sival_ptr: known_as as _ })
    })
    .with_context(|| format!("cannot signal forkline (pid {tracer}); run this as its user"))?;
    let asked = Instant::now();
    while (0..LISTINGS).any(|_| has_traced_thread(&dir, status.number("TracerPid"))) {
        ensure!(
            asked.elapsed() < TIMEOUT,
            "forkline (pid {tracer}) has not let go yet; it or the process may be stopped or stuck"
        );
        std::thread::sleep(Duration::from_millis(2));
    }
    say(format_args!("released process {pid}; its events are still being recorded"));
    Ok(ExitCode::SUCCESS)
}

/// A forkline is known by its arena. Any other tracer would die of the release signal.
fn is_forkline(tracer: Pid) -> Result<bool> {
    let files = Dir::of(tracer).process().and_then(|process| process.fd());
    let files =
        files.map_err(|_| anyhow!("cannot look at its tracer (pid {tracer}); run this as that process's user"))?;
    Ok(files.flatten().any(|file| is_arena(&file)))
}

fn has_traced_thread(dir: &Dir, tracer: Option<u64>) -> bool {
    let threads = dir.process().and_then(|process| process.tasks()).into_iter().flatten().flatten();
    let mut statuses = threads.filter_map(|thread| thread.status().ok());
    // A leader that has exited cannot be detached. Any other zombie is about to be reaped.
    let is_exited_leader = |status: &Status| status.pid == status.tgid && status.state.starts_with('Z');
    statuses.any(|status| Some(status.tracerpid as u64) == tracer && !is_exited_leader(&status))
}
