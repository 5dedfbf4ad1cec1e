//! OpenGL frames and debug groups, on the CPU and on the GPU.

use crate::analysis::stats::summary::{Measure, Summary};
use crate::analysis::stats::{Report, ReportScope, Source};
use crate::model::{Kind, Label};

pub(super) const REPORT: Report = Report {
    name: "opengl_frame_sum",
    title: "CPU and GPU time of OpenGL frames and debug groups",
    tab: "Frames",
    if_empty: "Record a program that uses OpenGL, with opengl in -t, as by default.",
    details: Summary::DETAILS,
    scope: ReportScope::OtherEvents,
    source: Source::Summary(Summary {
        kinds: &[Kind::GlFrame, Kind::GlGroup, Kind::GlGpuFrame, Kind::GlGpuGroup],
        measure: Measure::Time { count: "Instances" },
        key_columns: &["Side", "Kind", "Name"],
        key: side_kind_and_name,
    }),
};

fn side_kind_and_name(label: &Label) -> Vec<String> {
    let side = if matches!(label.kind, Kind::GlGpuFrame | Kind::GlGpuGroup) { "GPU" } else { "CPU" };
    let kind = if matches!(label.kind, Kind::GlFrame | Kind::GlGpuFrame) { "Frame" } else { "Group" };
    vec![side.to_owned(), kind.to_owned(), label.name.clone()]
}
