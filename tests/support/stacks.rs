//! The folded stacks of run.forkline.

use super::lab::Lab;

/// Each stack, with its microseconds.
#[derive(Debug)]
pub struct Stacks(pub Vec<(String, f64)>);

impl Stacks {
    /// There are none before the recording exists.
    pub fn of(lab: &Lab) -> Self {
        let line = |line: &str| line.rsplit_once(' ').map(|(stack, count)| (stack.to_owned(), count.parse().unwrap()));
        Self(lab.sh("forkline export -t folded -o - run").stdout.lines().filter_map(line).collect())
    }

    pub fn filter(&self, is_wanted: impl Fn(&str) -> bool) -> Self {
        Self(self.0.iter().filter(|(stack, _)| is_wanted(stack)).cloned().collect())
    }

    pub fn with(&self, text: &str) -> Self {
        self.filter(|stack| stack.contains(text))
    }

    /// Those of time on a CPU.
    pub fn running(&self) -> Self {
        self.filter(|stack| !stack.ends_with("[waiting]") && !stack.ends_with("[queued]"))
    }

    pub fn total(&self) -> f64 {
        self.0.iter().map(|(_, microseconds)| microseconds).sum()
    }
}
