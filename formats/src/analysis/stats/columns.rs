//! Tables for people: the rows that matter most, in readable units, in aligned columns that fit a terminal.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::io::{self, BufWriter, Write};

use super::row::Row;
use super::table::Table;
use crate::analysis::kernel_name;
use crate::model::text;

const TOP_ROWS: usize = 20;
/// One long name must not widen a column in the middle of every row.
const MAX_INNER_CHARS: usize = 60;
/// A column of text is never cut to less than this.
const MIN_TEXT_CHARS: usize = 12;
/// The other columns give way until the last has this much room.
const LAST_COLUMN_CHARS: usize = 30;
/// Kernel names are cut to this even in a pipe.
const MAX_KERNEL_CHARS: usize = 120;
const MAX_INDENT: usize = 12;
const GAP: usize = 2;

/// How much of a table to show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// The rows that matter most.
    Top,
    /// Every row.
    All,
}

/// Writes each table under its title. Lines are made to fit `max_width`, if that is given.
pub fn write_columns(tables: Vec<Table>, extent: Extent, out: impl Write, max_width: Option<usize>) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    for (index, mut table) in tables.into_iter().enumerate() {
        writeln!(out, "{}{} ({})\n", if index == 0 { "" } else { "\n" }, table.report.title, table.report.name)?;
        let rest = table.take_rest();
        let rows = if extent == Extent::All { Vec::from_iter(&table.rows) } else { top_rows(&table, TOP_ROWS) };
        if table.len == 0 {
            writeln!(out, "  (nothing to report) {}", table.report.if_empty)?;
            continue;
        }
        let layout = Layout::new(&table, &rows, false, max_width);
        layout.write(&rows, &mut out)?;
        if extent == Extent::All {
            for row in rest {
                layout.write_row(&row?, &mut out)?;
            }
        } else if rows.len() < table.len {
            let hidden = text::counted((table.len - rows.len()) as u64, "more row");
            writeln!(out, "  (and {hidden}, which --all lists)")?;
        }
    }
    out.flush()
}

/// Writes a few rows and the main columns, right under the title.
pub(crate) fn write_brief(table: &Table, max_rows: usize, out: &mut impl Write, width: usize) -> io::Result<()> {
    let rows = top_rows(table, max_rows);
    let part = format!(", {} of {} rows", rows.len(), text::grouped(table.len as u64));
    let title =
        format!("{} ({}{})", table.report.title, table.report.name, if rows.len() < table.len { &part } else { "" });
    writeln!(out, "{}", text::shorten(&title, width))?;
    Layout::new(table, &rows, true, Some(width)).write(&rows, out)
}

/// The heaviest rows in the table's order, with the user's own code first.
pub(crate) fn top_rows<'a>(table: &'a Table, count: usize) -> Vec<&'a Row> {
    let has_major = table.rows.iter().any(|row| !row.is_minor);
    let mut rows = Vec::from_iter(table.rows.iter().enumerate().filter(|(_, row)| !(row.is_minor && has_major)));
    rows.sort_by_key(|(_, row)| Reverse(row.weight));
    rows.truncate(count);
    rows.sort_by_key(|&(index, row)| (row.is_library, index));
    rows.into_iter().map(|(_, row)| row).collect()
}

/// The columns that are shown, each with its width. The last is not padded, and its width is a limit.
struct Layout<'a> {
    table: &'a Table<'a>,
    columns: Vec<(usize, usize)>,
}

impl<'a> Layout<'a> {
    /// The report's details are left out if `is_brief`, or if there is no room for them.
    fn new(table: &'a Table, rows: &[&Row], is_brief: bool, max_width: Option<usize>) -> Self {
        let headings = table.headings_for_people();
        let widest = |column: usize| {
            let cells = rows.iter().map(|row| cell(table, row, column, MAX_INNER_CHARS).chars().count());
            (column, cells.fold(headings[column].len(), usize::max))
        };
        let mut columns = Vec::from_iter((0..headings.len()).map(widest));
        let limit = max_width.unwrap_or(usize::MAX);
        let (last, last_width) = columns.pop().expect("a table has columns");
        let used = |columns: &[(usize, usize)]| columns.iter().map(|(_, width)| GAP + width).sum::<usize>() + GAP;
        let excess = |columns: &[_]| (used(columns) + last_width.min(LAST_COLUMN_CHARS)).saturating_sub(limit);
        for detail in table.report.details {
            if is_brief || excess(&columns) > 0 {
                columns.retain(|&(column, _)| table.headings[column] != *detail);
            }
        }
        while excess(&columns) > 0 {
            let texts = columns.iter_mut().filter(|(column, width)| table.is_text(*column) && *width > MIN_TEXT_CHARS);
            let Some((_, width)) = texts.max_by_key(|(_, width)| *width) else { break };
            *width -= 1;
        }
        let room = limit.saturating_sub(used(&columns)).max(MIN_TEXT_CHARS);
        columns.push((last, if table.is_text(last) { room } else { last_width }));
        Self { table, columns }
    }

    fn write(&self, rows: &[&Row], out: &mut impl Write) -> io::Result<()> {
        let headings = self.table.headings_for_people();
        self.write_line(out, |column, _| headings[column].to_owned())?;
        for row in rows {
            self.write_row(row, out)?;
        }
        Ok(())
    }

    fn write_row(&self, row: &Row, out: &mut impl Write) -> io::Result<()> {
        self.write_line(out, |column, width| cell(self.table, row, column, width))
    }

    fn write_line(&self, out: &mut impl Write, cell: impl Fn(usize, usize) -> String) -> io::Result<()> {
        let mut line = String::new();
        for &(column, width) in &self.columns {
            let cell = cell(column, width);
            line += &match self.table.is_text(column) {
                true if column + 1 == self.table.headings.len() => format!("  {cell}"),
                true => format!("  {cell:<width$}"),
                false => format!("  {cell:>width$}"),
            };
        }
        writeln!(out, "{}", line.trim_end())
    }
}

/// Text is cut to `width`, and a number never.
fn cell(table: &Table, row: &Row, column: usize, width: usize) -> String {
    let words = table.cell_for_people(row, column);
    let shown = match table.is_text(column) {
        _ if row.kernel_column == Some(column) => kernel_name::fit(&words, width.min(MAX_KERNEL_CHARS)),
        true if column + 1 == table.headings.len() => {
            Cow::Owned(text::shorten_label(&("  ".repeat(row.depth.min(MAX_INDENT)) + &words), width).into_owned())
        }
        true => text::shorten_label(&words, width),
        false => return words,
    };
    shown.into_owned()
}
