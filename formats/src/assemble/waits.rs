//! What a blocking call's record says that it waited on.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::ops::Range;
use std::sync::Arc;

use forkline_wire::wait::Summary;
use forkline_wire::{Decoded, TimeSource};

use super::timebase::Timebase;
use crate::model::privacy::mask_path;
use crate::model::{Detail, ObjectKind, Time, Wait, WaitObject, Waker};

const MAX_RECENT: usize = 8;

/// Decodes one process's waits. One on a recent object allocates nothing.
#[derive(Default)]
pub(super) struct Waits {
    /// Each with its name as the records have it.
    recent: Vec<(Box<[u8]>, Arc<WaitObject>)>,
    /// The latest wait, whose box the next one reuses.
    latest: Detail,
}

impl Waits {
    /// The detail of the call that lasted for `span`, or `None` if the record is malformed.
    pub fn detail(&mut self, record: &Decoded, span: Range<Time>, timebase: &mut impl Timebase) -> Option<&Detail> {
        let summary = Summary::decode(record.fields)?;
        let object = self.object(&summary, record.label.text().bytes.get(..summary.name_len.into())?);
        // The waker's words come from a table that every process can write to, so a bad one spoils only the link.
        let woken_at = match summary.woken_at {
            0 => Some(span.end),
            tick => timebase.convert(TimeSource::Ticks, tick),
        };
        let waker = woken_at
            .filter(|_| summary.waker != 0)
            .map(|time| Waker { tid: summary.waker, latency_ns: span.end.saturating_sub(time.max(span.start)) });
        let wait = Wait { object, outcome: summary.outcome, waker };
        match &mut self.latest {
            Detail::Wait(latest) => **latest = wait,
            other => *other = Detail::Wait(Box::new(wait)),
        }
        Some(&self.latest)
    }

    fn object(&mut self, summary: &Summary, raw_name: &[u8]) -> Arc<WaitObject> {
        let Summary { kind, id, is_for_room, .. } = *summary;
        let known = self.recent.iter().rev().find(|(name, object)| {
            (object.id, object.kind, object.is_for_room) == (id, kind, is_for_room) && **name == *raw_name
        });
        if let Some((_, object)) = known {
            return object.clone();
        }
        let name = if summary.is_address { address_text(raw_name).unwrap_or_default() } else { text(kind, raw_name) };
        let object = Arc::new(WaitObject { kind, id, name, is_for_room });
        if self.recent.len() == MAX_RECENT {
            self.recent.remove(0);
        }
        self.recent.push((raw_name.into(), object.clone()));
        object
    }
}

/// A program may pass a URL, or its user and password, where a host belongs.
fn text(kind: ObjectKind, bytes: &[u8]) -> String {
    let name = mask_path(bytes);
    match name.rsplit_once('@') {
        Some((_, host)) if kind == ObjectKind::Lookup && !name.contains("://") => format!("***@{host}"),
        _ => name,
    }
}

/// Writes a `sockaddr` as [`WaitObject::name`] does.
fn address_text(address: &[u8]) -> Option<String> {
    const UNIX: u16 = 1;
    const INET: u16 = 2;
    const INET6: u16 = 10;
    let (family, rest) = address.split_first_chunk()?;
    let ip = match (u16::from_ne_bytes(*family), rest) {
        (UNIX, [0, name @ ..]) => return Some(format!("@{}", String::from_utf8_lossy(name))),
        (UNIX, path) => return Some(String::from_utf8_lossy(path.split(|&byte| byte == 0).next()?).into_owned()),
        (INET, _) => IpAddr::from(*rest.get(2..)?.first_chunk::<4>()?),
        (INET6, _) => Ipv6Addr::from(*rest.get(6..)?.first_chunk::<16>()?).to_canonical(),
        _ => return None,
    };
    Some(SocketAddr::new(ip, u16::from_be_bytes(*rest.first_chunk()?)).to_string())
}
