//! What reports are made of: their description, the statistics that they share, and the tables that they give.
//! The reports themselves are in [`reports`](super::reports).

pub(super) mod distribution;
mod median;
mod query;
mod render;
mod report;
mod row;
pub(super) mod summary;
mod table;

pub use self::query::Query;
pub(super) use self::query::process_cells;
pub use self::render::{write_columns, write_csv, write_json};
pub use self::report::Report;
pub(crate) use self::report::{ReportScope, Source};
pub use self::row::{Cell, Row};
pub use self::table::{Table, run_all};
