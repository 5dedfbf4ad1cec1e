//! What the trace viewers' formats call things, so that they agree.

use std::borrow::Cow;

use serde_json::Value as Json;

use crate::{Event, Kind, Label};

/// The category of the slices that forkline adds. None of the target's events has it.
pub(super) const OWN_CATEGORY: &str = "forkline";
/// Not null, so that `category != 'forkline'` finds these too.
pub(super) const DEFAULT_DOMAIN: &str = "nvtx";
pub(super) const STALL_NAME: &str = "waiting for forkline: event buffer full";

/// What a domain becomes if it is named like a category that is not NVTX's.
const RENAMED_DOMAINS: [&str; 15] = [
    "nvtx:forkline",
    "nvtx:cuda.runtime",
    "nvtx:cuda.driver",
    "nvtx:cuda.kernel",
    "nvtx:cuda.memcpy",
    "nvtx:cuda.memset",
    "nvtx:cuda.sync",
    "nvtx:osrt",
    "nvtx:call",
    "nvtx:opengl.call",
    "nvtx:opengl.frame",
    "nvtx:opengl.group",
    "nvtx:opengl.gpu_frame",
    "nvtx:opengl.gpu_group",
    "nvtx:python",
];

pub(super) fn category(label: &Label) -> &str {
    if let Some((_, category)) = label.kind.row() {
        return category;
    }
    match (label.kind, label.domain.as_str()) {
        (Kind::CudaRuntime, _) => "cuda.runtime",
        (Kind::CudaDriver, _) => "cuda.driver",
        (Kind::Kernel, _) => "cuda.kernel",
        (Kind::Memcpy, _) => "cuda.memcpy",
        (Kind::Memset, _) => "cuda.memset",
        (Kind::CudaSync, _) => "cuda.sync",
        (_, "") => DEFAULT_DOMAIN,
        (_, domain) => {
            RENAMED_DOMAINS.into_iter().find(|it| it.strip_prefix("nvtx:") == Some(domain)).unwrap_or(domain)
        }
    }
}

/// The row beside its thread that a label's events go to, unless they go to the thread's own.
pub(super) fn row(label: &Label) -> Option<Cow<'_, str>> {
    let Some((row, _)) = label.kind.row() else {
        return (!label.domain.is_empty()).then(|| label.domain.as_str().into());
    };
    // Each OpenGL context has its own groups and its own queue on the GPU, so only its own events nest.
    Some(match label.gl_context() {
        Some(context @ 2..) if label.kind != Kind::GlFrame => format!("{row}, context {context}").into(),
        _ => row.into(),
    })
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

/// Each number in a structured sample has a series of its own, named by its path from the counter's name.
pub(super) fn field_samples(event: &Event, counter: impl FnOnce() -> String) -> impl Iterator<Item = (String, f64)> {
    let fields = event.fields.as_deref().and_then(|fields| serde_json::from_str(fields).ok());
    let mut pending = Vec::from_iter(fields.map(|fields| (counter(), fields)));
    std::iter::from_fn(move || {
        loop {
            let (path, json) = pending.pop()?;
            match json {
                Json::Object(all) => pending.extend(all.into_iter().map(|(key, it)| (format!("{path}.{key}"), it))),
                Json::Array(all) => pending.extend((0..).zip(all).map(|(at, it)| (format!("{path}[{at}]"), it))),
                Json::Number(number) => return Some((path, number.as_f64()?)),
                _ => {}
            }
        }
    })
}
