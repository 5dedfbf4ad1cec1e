//! One wait of one thread, whether a hook timed it or a sample found it.

use std::sync::{Arc, LazyLock};

use crate::model::{Event, ObjectKind, Outcome, Process, Time, Value, WaitObject, Waker};

static GIL: LazyLock<Arc<WaitObject>> = LazyLock::new(|| WaitObject::new(ObjectKind::Gil, 0).into());
static GPU: LazyLock<Arc<WaitObject>> = LazyLock::new(|| WaitObject::new(ObjectKind::Gpu, 0).into());

/// How a wait is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Evidence {
    /// A hook saw it end, and said what it was on.
    Hook,
    /// A hook timed it, but only the function's name says what it was on: it never returned, or an earlier version
    /// recorded it.
    Name,
    /// A sample found the thread blocked. Its times are those of samples, and it may stand for several waits.
    Sample,
}

#[derive(Clone, Debug)]
pub(crate) struct ThreadWait {
    pub start: Time,
    pub end: Time,
    pub object: Arc<WaitObject>,
    pub waker: Option<Waker>,
    pub outcome: Outcome,
    pub evidence: Evidence,
    /// It lasted until its thread or the recording ended.
    pub is_unfinished: bool,
}

impl ThreadWait {
    /// `by_name` is [`kind_of_call`]'s answer for the event's function.
    pub fn of_call(process: &Process, event: &Event, by_name: &Arc<WaitObject>) -> Self {
        let &Event { start, end, unfinished: is_unfinished, .. } = event;
        let (object, waker, outcome, evidence) = match event.detail.wait() {
            Some(wait) => (wait.object.clone(), wait.waker, wait.outcome, Evidence::Hook),
            None => {
                let (object, outcome) = from_result(by_name, event.value);
                (object, None, outcome, Evidence::Name)
            }
        };
        let is_gil = matches!(object.kind, ObjectKind::Condition | ObjectKind::Mutex)
            && process.gils.iter().any(|gil| gil.contains(&object.id));
        Self { start, end, object: if is_gil { GIL.clone() } else { object }, waker, outcome, evidence, is_unfinished }
    }

    pub fn on_gpu(start: Time, end: Time) -> Self {
        let (outcome, evidence) = (Outcome::Returned, Evidence::Hook);
        Self { start, end, object: GPU.clone(), waker: None, outcome, evidence, is_unfinished: false }
    }

    pub fn duration(&self) -> u64 {
        self.end - self.start
    }

    /// Whether only the clock ended it, or could have.
    pub fn is_sleep(&self) -> bool {
        let is_on_clock = self.outcome == Outcome::TimedOut || self.object.kind == ObjectKind::Timer;
        is_on_clock && self.waker.is_none() && self.object.kind != ObjectKind::Gil
    }

    /// Whether whoever ends it matters only while it lasts. What a lock's holder did before that is beside the point.
    pub fn is_for_lock(&self) -> bool {
        use ObjectKind::{FileLock, Gil, Lock, Mutex};
        self.object.is_for_room || matches!(self.object.kind, Mutex | Lock | FileLock | Gil)
    }
}

/// What a call's result says of a wait that has no other record.
fn from_result(object: &Arc<WaitObject>, result: Option<Value>) -> (Arc<WaitObject>, Outcome) {
    const ETIMEDOUT: i64 = 110;
    match (object.kind, result) {
        (ObjectKind::Child, Some(Value::I64(pid @ 1..))) => {
            (WaitObject::new(ObjectKind::Child, pid as u64).into(), Outcome::Returned)
        }
        (ObjectKind::Descriptors, Some(Value::I64(0)))
        | (ObjectKind::Semaphore, Some(Value::I64(-1)))
        | (ObjectKind::Condition | ObjectKind::Mutex, Some(Value::I64(ETIMEDOUT))) => {
            (object.clone(), Outcome::TimedOut)
        }
        (ObjectKind::Descriptors, Some(Value::I64(-1))) => (object.clone(), Outcome::Interrupted),
        _ => (object.clone(), Outcome::Returned),
    }
}

/// What a blocking function waits on, as far as its name says.
pub(super) fn kind_of_call(name: &str) -> ObjectKind {
    let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    match name {
        "wait" | "waitpid" | "waitid" | "wait3" | "wait4" | "system" | "pclose" => ObjectKind::Child,
        "pause" | "sigsuspend" | "sigwait" | "sigwaitinfo" | "sigtimedwait" => ObjectKind::Signal,
        "flock" | "lockf" | "fcntl" => ObjectKind::FileLock,
        "futex" => ObjectKind::Futex,
        "getaddrinfo" => ObjectKind::Lookup,
        _ if has(&["sleep"]) => ObjectKind::Timer,
        _ if has(&["join"]) => ObjectKind::Thread,
        _ if has(&["poll", "select"]) => ObjectKind::Descriptors,
        _ if has(&["mutex", "mtx", "rwlock"]) => ObjectKind::Mutex,
        _ if has(&["cond", "cnd", "barrier"]) => ObjectKind::Condition,
        _ if has(&["sem"]) => ObjectKind::Semaphore,
        _ if has(&["open", "creat", "sync", "pread", "pwrite", "copy_file"]) => ObjectKind::File,
        _ => ObjectKind::Unknown,
    }
}
