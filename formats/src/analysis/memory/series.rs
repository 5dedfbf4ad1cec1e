//! One process's samples of RSS and PSS.

use std::io;

use crate::file::Recording;
use crate::model::{Kind, Origin, Process, Time};

/// A longer series loses the lower of each two neighbours.
const MAX_POINTS: usize = 1 << 18;
/// More than any machine has, and little enough that sums cannot overflow.
const MAX_BYTES: f64 = (1_u64 << 46) as f64;

/// Times and bytes, in order. Each holds until the next.
#[derive(Default)]
pub(super) struct Series {
    pub points: Vec<(Time, u64)>,
}

#[derive(Default)]
pub(super) struct Usage {
    pub rss: Series,
    pub pss: Series,
}

impl Usage {
    pub fn read(recording: &Recording, process: &Process, to: Time) -> io::Result<Self> {
        // Until its exec, what a vfork child shows is its parent's memory.
        let from = match process.birth.origin {
            Origin::Vfork => process.execs().next().map_or(Time::MAX, |image| image.time),
            _ => 0,
        };
        let mut usage = Self::default();
        recording.read_window(process, 0..=to, |batch| {
            for event in batch.events.iter().filter(|event| event.start >= from) {
                let bytes = || event.value.map_or(0, |value| value.as_f64().min(MAX_BYTES) as u64);
                match batch.label(event).kind {
                    // An RSS of 0 only marks the exit.
                    Kind::Rss if bytes() > 0 => usage.rss.push(event.start, bytes()),
                    Kind::Pss => usage.pss.push(event.start, bytes()),
                    _ => {}
                }
            }
            io::Result::Ok(())
        })?;
        Ok(usage)
    }

    /// Without what came before `time`, apart from the values that held then.
    pub fn since(mut self, time: Time) -> Self {
        for Series { points } in [&mut self.rss, &mut self.pss] {
            points.drain(..points.partition_point(|&(at, _)| at <= time).saturating_sub(1));
            if let Some((at, _)) = points.first_mut() {
                *at = time.max(*at);
            }
        }
        self
    }
}

impl Series {
    fn push(&mut self, time: Time, bytes: u64) {
        self.points.push((time.max(self.points.last().map_or(0, |&(last, _)| last)), bytes));
        if self.points.len() >= MAX_POINTS {
            let higher = |pair: &[(Time, u64)]| pair.iter().copied().max_by_key(|&(_, bytes)| bytes);
            self.points = self.points.chunks(2).filter_map(higher).collect();
        }
    }

    /// The first of the highest points.
    pub fn peak(&self) -> Option<(Time, u64)> {
        self.points.iter().rev().copied().max_by_key(|&(_, bytes)| bytes).filter(|&(_, bytes)| bytes > 0)
    }

    /// The higher of the samples on either side of `time`.
    pub fn around(&self, time: Time) -> Option<u64> {
        let earlier = self.points.partition_point(|&(at, _)| at <= time).saturating_sub(1);
        self.points[earlier..].iter().take(2).map(|&(_, bytes)| bytes).max()
    }
}
