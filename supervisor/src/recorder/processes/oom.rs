//! Whether the kernel's out-of-memory killer can have sent a SIGKILL, from its count of victims on this machine.

use forkline_formats::Time;
use forkline_formats::model::Sender;

const READ_INTERVAL: Time = 1_000_000_000;
/// A victim that is short of memory can take seconds to reach its exit.
const RECENT: Time = 10 * READ_INTERVAL;

pub struct OomWatch {
    read_at: Time,
    /// `None` if the kernel does not count.
    count: Option<u64>,
    /// The time of the latest reading at which the count had grown.
    grew_at: Option<Time>,
}

impl Default for OomWatch {
    /// Takes the first reading, at the start of the time axis.
    fn default() -> Self {
        Self { read_at: 0, count: read_count(), grew_at: None }
    }
}

impl OomWatch {
    pub fn read_if_due(&mut self, now: Time) {
        if now >= self.read_at + READ_INTERVAL {
            self.note(read_count(), now);
        }
    }

    fn note(&mut self, count: Option<u64>, now: Time) {
        if self.count.is_some() && count > self.count {
            self.grew_at = Some(now);
        }
        (self.count, self.read_at) = (count, now);
    }

    /// For a process that was born and was killed at these times, by a SIGKILL whose sender was not seen.
    pub fn judge(&mut self, born: Time, killed: Time, now: Time) -> Sender {
        // One reading serves for all the deaths before it.
        if self.read_at < killed {
            self.note(read_count(), now);
        }
        self.verdict(born, killed)
    }

    fn verdict(&self, born: Time, killed: Time) -> Sender {
        match self.grew_at.filter(|&time| time >= born) {
            Some(time) if time + RECENT >= killed => Sender::LikelyOomKiller,
            None if self.count.is_some() => Sender::NotOomKiller,
            _ => Sender::Unknown,
        }
    }
}

/// Linux has had this count since 4.13. It includes the victims of a cgroup's limit.
fn read_count() -> Option<u64> {
    let text = std::fs::read_to_string("/proc/vmstat").ok()?;
    text.lines().find_map(|line| line.strip_prefix("oom_kill "))?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Time = 1_000_000_000;

    fn verdict(counts: [Option<u64>; 3], born: Time, killed: Time) -> Sender {
        let mut watch = OomWatch { read_at: 0, count: counts[0], grew_at: None };
        watch.note(counts[1], 5 * SECOND);
        watch.note(counts[2], killed);
        watch.verdict(born, killed)
    }

    #[test]
    fn only_a_recent_victim_in_the_life_of_the_process_counts() {
        let early_victim = [Some(3), Some(4), Some(4)];
        assert_eq!(verdict([Some(3), Some(3), Some(4)], SECOND, 60 * SECOND), Sender::LikelyOomKiller);
        assert_eq!(verdict([Some(3); 3], SECOND, 60 * SECOND), Sender::NotOomKiller);
        assert_eq!(verdict(early_victim, SECOND, 60 * SECOND), Sender::Unknown);
        assert_eq!(verdict(early_victim, 6 * SECOND, 7 * SECOND), Sender::NotOomKiller);
        assert_eq!(verdict([None; 3], SECOND, 60 * SECOND), Sender::Unknown);
    }
}
