//! Puts the sampler's measurements on the timelines.

use forkline_formats::{Kind, ProcessId, Time, Value};
use forkline_tracer::proc::{self, Dir};

use super::Roster;

impl Roster {
    pub(super) fn take_samples(&mut self) {
        while let Some(sample) = self.sampler.next() {
            let Some(process) = self.journal.tree().get(sample.id) else { continue };
            let is_of_this_program = process.images.last().is_some_and(|image| image.time < sample.time);
            let is_latest = self.live[&sample.id].examined_at < sample.time;
            if let Some(examination) = sample.examination.filter(|_| is_of_this_program && is_latest) {
                self.examined(sample.id, sample.time, &examination);
            }
            if !self.is_sampling {
                continue;
            }
            let cpu = sample.cpu.map(|(since, percent)| (Kind::CpuUsage, since, Value::F32(percent)));
            for (kind, time, value) in
                cpu.into_iter().chain(sample.rss_bytes.map(|bytes| (Kind::Rss, sample.time, Value::U64(bytes))))
            {
                self.timeline(sample.id).sample(kind, time, value);
                self.get(sample.id).last_sampled = Some(sample.time);
            }
        }
    }

    pub(super) fn examine_from_outside(&mut self, id: ProcessId, time: Time) {
        if !self.unwatchable.contains_key(&id) {
            let (pid, dir) = (self.pid_of(id), Dir::of(self.pid_of(id)));
            self.examined(id, time, &proc::examine(pid, &dir, &dir.status().unwrap_or_default()));
        }
    }

    pub(super) fn count_cpu_from_now(&mut self, id: ProcessId) {
        if !self.unwatchable.contains_key(&id) {
            let (pid, used) = (self.pid_of(id), proc::cpu_time(self.pid_of(id)).unwrap_or_default());
            self.sampler.add(id, pid, self.clock.now(), used);
            (self.get(id).cpu_before, self.get(id).last_sampled) = (used, None);
        }
    }

    /// A viewer holds a counter's last value for ever, so that of an ended process is 0.
    pub(super) fn stop_sampling(&mut self, id: ProcessId, time: Time, has_ended: bool) {
        self.sampler.remove(id);
        self.python.iter().for_each(|python| python.remove(id));
        if !has_ended {
            self.examine_from_outside(id, time);
        } else if let Some(last_sampled) = self.get(id).last_sampled {
            self.timeline(id).sample(Kind::CpuUsage, time.max(last_sampled), Value::F32(0.0));
            self.timeline(id).sample(Kind::Rss, time.max(last_sampled), Value::U64(0));
        }
    }
}
