//! Reads every thread of some processes once, with the sampler's own parts. Nothing is stopped.

mod identity;
pub mod model;
mod process;
mod programs;
mod thread;

use std::cell::LazyCell;
use std::time::{Duration, Instant};

use forkline_shm_ring::links::Links;
use forkline_tracer::Pid;
use rustc_hash::FxHashMap;

use self::model::{Dump, Ender, Wait};
use self::process::ProcessReader;
use self::programs::Programs;
use crate::sources::cpu::PerfAccess;
use crate::sources::native::{Modules, Symbolizer};
use crate::sources::waits::{ThreadWait, WaitGraph};

/// How long running threads have to give a CPU sample, and how often they are looked at meanwhile.
const SAMPLING_TIME: Duration = Duration::from_millis(150);
const SAMPLING_STEP: Duration = Duration::from_millis(3);

/// What the reading of all processes shares.
struct Tools {
    modules: Modules,
    programs: Programs,
    /// Finding that out is slow, and only a running thread needs it.
    perf: LazyCell<PerfAccess>,
}

/// `links` knows who holds semaphores.
pub fn read(pids: &[Pid], links: Option<Links>) -> Dump {
    let mut tools =
        Tools { modules: Modules::default(), programs: Programs::default(), perf: LazyCell::new(PerfAccess::check) };
    let mut processes = Vec::from_iter(pids.iter().map(|&pid| ProcessReader::new(pid, &mut tools)));
    let mut deadline = None;
    loop {
        let is_last = deadline.is_some_and(|deadline| Instant::now() >= deadline);
        let unfinished: usize = processes.iter_mut().map(|process| process.look(&mut tools, is_last)).sum();
        if unfinished == 0 {
            break;
        }
        deadline.get_or_insert(Instant::now() + SAMPLING_TIME);
        std::thread::sleep(SAMPLING_STEP);
    }
    let WaitGraph { waits, deadlocks } = WaitGraph::read(pids, links);
    let mut waits = FxHashMap::from_iter(waits.into_iter().map(|wait| (wait.tid, describe(wait))));
    for process in &mut processes {
        process.add_waits(&mut waits);
    }
    let mut symbolizer = Symbolizer::default();
    Dump { processes: processes.into_iter().map(|process| process.finish(&mut symbolizer)).collect(), deadlocks }
}

fn describe(ThreadWait { blocked, enders, may_end_from_outside, .. }: ThreadWait) -> Wait {
    let mut enders =
        Vec::from_iter(enders.into_iter().map(|(pid, tid)| Ender { pid: number(pid), tid: tid.map(number) }));
    enders.sort_unstable();
    Wait { objects: blocked.objects, is_timed: blocked.is_timed, holder: blocked.holder, enders, may_end_from_outside }
}

fn number(id: Pid) -> u32 {
    id.as_raw() as u32
}
