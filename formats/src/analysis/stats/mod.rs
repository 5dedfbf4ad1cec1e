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

pub(super) use self::query::Owner;
pub use self::query::{GroupBy, Query};
pub(super) use self::render::csv_field;
pub use self::render::{write_columns, write_csv, write_json};
pub use self::report::Report;
pub(crate) use self::report::{OwnerColumns, ReportScope, Source};
pub(super) use self::row::outside_the_top;
pub use self::row::{Cell, Row};
pub use self::table::{Table, run_all};
