//! The longest waits, each with what it was on and who ended it.

use std::cmp::Reverse;
use std::io;

use super::json::{Records, display_text};
use super::processes::ProcessList;
use crate::analysis::Selection;
use crate::analysis::waits::{self, Ending, ThreadId, ThreadWait, Threads};
use crate::file::Recording;
use crate::model::{ProcessId, text};

pub(super) const BYTES: usize = 1_200_000;
const MAX_WAITS: usize = 20_000;

const FIELDS: &[&str] =
    &["process", "tid", "start", "duration", "object", "link", "wakerProcess", "wakerTid", "wakeTime"];

pub(super) struct Waits {
    pub json: String,
    pub tids: Vec<(ProcessId, u32)>,
}

impl Waits {
    pub fn gather(
        recording: &Recording,
        selection: &Selection,
        shown: &ProcessList,
        omissions: &mut Vec<String>,
    ) -> io::Result<Self> {
        let (parts, mut longest, mut count) = (Threads::of_each_part(recording), Vec::new(), 0);
        let keep_longest = |all: &mut Vec<(&Threads, ThreadId, ThreadWait, Ending)>| {
            all.sort_by_key(|(_, _, wait, _)| Reverse(wait.end - wait.start));
            all.truncate(MAX_WAITS);
        };
        for threads in &parts {
            waits::for_each(threads, selection, |waiter, wait, ending| {
                if ending != Ending::NoWait && shown.has(threads.process(waiter).id) {
                    longest.push((threads, waiter, wait.clone(), ending));
                    count += 1;
                }
                if longest.len() >= 2 * MAX_WAITS {
                    keep_longest(&mut longest);
                }
                io::Result::Ok(())
            })?;
        }
        keep_longest(&mut longest);
        let (mut records, mut tids, mut kept) = (Records::new(FIELDS, BYTES), Vec::new(), 0);
        for (threads, waiter, wait, ending) in longest {
            let ids = |thread| (threads.process(thread).id, threads.life(thread).thread.tid);
            let link = if let Ending::Woken(link) = ending { Some(link) } else { None };
            let (waker_process, waker_tid) = link.map(|link| ids(link.thread)).filter(|&(id, _)| shown.has(id)).unzip();
            let (object, (process, tid)) = (display_text(&wait.object.to_string()), ids(waiter));
            let record = (
                process,
                tid,
                wait.start,
                wait.end - wait.start,
                object,
                ending.name(),
                waker_process,
                waker_tid,
                link.map(|it| it.time),
            );
            if records.push(&record).is_none() {
                break;
            }
            tids.extend([(process, tid)].into_iter().chain(waker_process.zip(waker_tid)));
            kept += 1;
        }
        if kept < count {
            omissions.push(format!(
                "It says who ended the longest {} of {} waits.",
                text::grouped(kept),
                text::grouped(count)
            ));
        }
        Ok(Self { json: records.finish(), tids })
    }
}
