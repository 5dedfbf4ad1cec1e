//! What reports are made of: their description, the statistics that they share, and the tables that they give.
//! The reports themselves are in [`reports`](super::reports).

mod columns;
pub(super) mod distribution;
mod median;
mod query;
pub(super) mod ranking;
mod render;
mod report;
mod row;
pub(super) mod shards;
pub(crate) mod summary;
mod table;

pub use self::columns::{Extent, write_columns};
pub(super) use self::columns::{top_rows, write_brief};
pub(super) use self::query::Owner;
pub use self::query::{GroupBy, Query};
pub(super) use self::render::csv_field;
pub use self::render::{write_csv, write_json};
pub use self::report::Report;
pub(crate) use self::report::{OwnerColumns, ReportScope, Source};
pub(super) use self::row::outside_the_top;
pub use self::row::{Cell, Row};
pub(crate) use self::table::Rows;
pub use self::table::{Table, run_all};
