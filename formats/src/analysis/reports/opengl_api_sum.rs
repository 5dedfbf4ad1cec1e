//! The CPU's time in OpenGL calls.

use crate::analysis::stats::summary::Summary;
use crate::analysis::stats::{Report, ReportScope, Source};
use crate::model::Kind;

pub(super) const REPORT: Report = Report {
    name: "opengl_api_sum",
    title: "Time in each OpenGL call",
    tab: "OpenGL calls",
    if_empty: "Record a program that uses OpenGL, with opengl in -t, as by default.",
    details: Summary::DETAILS,
    scope: ReportScope::OtherEvents,
    source: Source::Summary(Summary::of_calls(&[Kind::GlCall])),
};
