//! The things that are compared, and what is added up for each.

use std::ops::AddAssign;
use std::rc::Rc;

/// What an item is. The time of one kind's items is part of that of the kinds after it, roughly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Kind {
    Kernel,
    Call,
    /// CPU time in a function of the user's, and in the libraries that it called.
    Function,
    /// The same for time in which the thread was blocked.
    Wait,
    Range,
    /// The runs of a program on one file.
    Command,
    Program,
    Job,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Kernel => "kernel",
            Self::Call => "call",
            Self::Function => "function",
            Self::Wait => "wait",
            Self::Range => "range",
            Self::Command => "command",
            Self::Program => "program",
            Self::Job => "job",
        }
    }

    /// Whether it comes from samples, and so has no count.
    pub fn is_sampled(self) -> bool {
        matches!(self, Self::Function | Self::Wait)
    }
}

/// What an item is known by. It has no pid, line, address or folder, since those differ from run to run.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Key {
    pub kind: Kind,
    pub name: String,
    /// A function's file or module, a range's domain, or a command's program.
    pub place: String,
}

impl Key {
    pub fn new(kind: Kind, name: &str, place: &str) -> Self {
        Self { kind, name: name.to_owned(), place: place.to_owned() }
    }
}

/// Times are in nanoseconds.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Amount {
    pub count: u64,
    /// The time that is compared. It leaves out `queued`.
    pub time: f64,
    /// Time in which the thread was ready to run and had no CPU.
    pub queued: f64,
    /// The part of `time` that depends on the speed of the CPU.
    pub cpu: f64,
    /// The part of `time` that may have been spent waiting for another thread.
    pub waiting: f64,
    /// The part of `time` for which the critical path was blocked here.
    pub on_path: f64,
    /// `time` less `waiting`, and `cpu`, without those of nested ranges or calls.
    pub own: f64,
    pub own_cpu: f64,
    /// The sum of the squares of the instances' durations.
    pub squares: f64,
    /// The variance of `time` that comes from sampling.
    pub variance: f64,
    /// By how much `time` may be off for any other reason.
    pub slack: f64,
    /// A bit for each 64th of the recording in which it ran.
    pub slices: u64,
}

impl Amount {
    pub fn of_cpu(ns: f64) -> Self {
        Self { time: ns, cpu: ns, own: ns, own_cpu: ns, ..Self::default() }
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.time += other.time;
        self.queued += other.queued;
        self.cpu += other.cpu;
        self.waiting += other.waiting;
        self.on_path += other.on_path;
        self.own += other.own;
        self.own_cpu += other.own_cpu;
        self.squares += other.squares;
        self.variance += other.variance;
        self.slack += other.slack;
        self.slices |= other.slices;
    }
}

#[derive(Clone, Default)]
pub(super) struct Item {
    pub amount: Amount,
    pub function: Option<Box<Function>>,
}

/// What only a sampled item has.
#[derive(Clone)]
pub(super) struct Function {
    /// A program that it was sampled in.
    pub program: Rc<str>,
    /// The line at which it begins, if it is Python's.
    pub python_line: Option<u32>,
    /// Its time in each library function that it called.
    pub callees: Vec<(String, f64)>,
}

impl Function {
    const MAX_CALLEES: usize = 16;

    /// When there is no room, the callee takes the place of a smaller one.
    pub fn add_callee(&mut self, name: String, ns: f64) {
        if let Some((_, known)) = self.callees.iter_mut().find(|(known, _)| *known == name) {
            *known += ns;
            return;
        }
        self.callees.push((name, ns));
        if self.callees.len() > Self::MAX_CALLEES {
            self.callees.sort_by(|a, b| b.1.total_cmp(&a.1));
            self.callees.pop();
        }
    }

    pub fn time_in(&self, callee: &str) -> f64 {
        self.callees.iter().find(|(name, _)| name == callee).map_or(0.0, |&(_, ns)| ns)
    }
}

impl From<Amount> for Item {
    fn from(amount: Amount) -> Self {
        Self { amount, function: None }
    }
}

impl AddAssign for Item {
    fn add_assign(&mut self, other: Self) {
        self.amount += other.amount;
        match (&mut self.function, other.function) {
            (Some(known), Some(other)) => {
                for (name, ns) in other.callees {
                    known.add_callee(name, ns);
                }
            }
            (known @ None, other) => *known = other,
            (Some(_), None) => {}
        }
    }
}
