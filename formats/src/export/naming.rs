//! What the trace viewers' formats call things, so that they agree.

use crate::{Kind, Label};

/// The category of the slices that forkline adds. None of the target's events has it.
pub(super) const OWN_CATEGORY: &str = "forkline";
/// Not null, so that `category != 'forkline'` finds these too.
pub(super) const DEFAULT_DOMAIN: &str = "nvtx";
pub(super) const STALL_NAME: &str = "waiting for forkline: event buffer full";

pub(super) fn category(label: &Label) -> &str {
    match label.domain.as_str() {
        "" => DEFAULT_DOMAIN,
        OWN_CATEGORY => "nvtx:forkline",
        domain => domain,
    }
}

/// For a label whose events are samples.
pub(super) fn counter(label: &Label) -> String {
    match (label.kind, label.domain.as_str()) {
        (Kind::CpuUsage, _) => "CPU (%)".to_owned(),
        (Kind::Rss, _) => "RSS (bytes)".to_owned(),
        (_, "") => label.name.clone(),
        (_, domain) => format!("{domain}:{}", label.name),
    }
}
