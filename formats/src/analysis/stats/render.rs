//! Tables for a terminal, a spreadsheet or a script.

use std::io::{self, BufWriter, Write};

use super::row::{Cell, Row};
use super::table::Table;
use crate::analysis::kernel_name;
use crate::model::text;

/// One long name must not widen a column in the middle of every row.
const MAX_INNER_CHARS: usize = 60;
const MIN_LAST_CHARS: usize = 30;
/// Kernel names are cut to this even in a pipe, where other names are whole.
const MAX_KERNEL_CHARS: usize = 120;
const MAX_INDENT: usize = 12;

/// Writes aligned columns for people. The last column is cut to fit `max_width`, if that is given.
pub fn write_columns(tables: &[Table], out: impl Write, max_width: Option<usize>) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    for (index, table) in tables.iter().enumerate() {
        writeln!(out, "{}{} ({})\n", if index == 0 { "" } else { "\n" }, table.report.title, table.report.name)?;
        match table.rows.len() {
            0 => writeln!(out, "  (nothing to report)")?,
            _ => write_table(table, &mut out, max_width)?,
        }
    }
    out.flush()
}

fn write_table(table: &Table, out: &mut impl Write, max_width: Option<usize>) -> io::Result<()> {
    let last = table.headings.len() - 1;
    let shown = |row: &Row, room: usize| -> Vec<String> {
        let cell = |(column, cell): (usize, &Cell)| {
            let (words, room) = (cell.for_people(), if column == last { room } else { MAX_INNER_CHARS });
            if row.kernel_column == Some(column) {
                return kernel_name::fit(&words, room.clamp(MAX_INNER_CHARS, MAX_KERNEL_CHARS)).into_owned();
            }
            let indent = "  ".repeat(if column == last { row.depth.min(MAX_INDENT) } else { 0 });
            text::shorten(&(indent + &words), room).into_owned()
        };
        row.cells.iter().enumerate().map(cell).collect()
    };
    let headings: Vec<_> = table.headings_for_people().into_iter().map(str::to_owned).collect();
    let lines = |room| {
        let rows = table.rows.iter().filter(|row| !row.is_minor);
        [headings.clone()].into_iter().chain(rows.map(move |row| shown(row, room)))
    };
    let mut widths = vec![0; last + 1];
    for line in lines(MIN_LAST_CHARS) {
        for (width, cell) in widths.iter_mut().zip(&line) {
            *width = cell.chars().count().max(*width);
        }
    }
    let used = widths[..last].iter().map(|width| width + 2).sum::<usize>() + 2;
    let room = max_width.map_or(usize::MAX, |width| width.saturating_sub(used).max(MIN_LAST_CHARS));
    for line in lines(room) {
        for (column, (cell, &width)) in line.iter().zip(&widths).enumerate() {
            match table.is_text(column) {
                true if column == last => write!(out, "  {cell}")?,
                true => write!(out, "  {cell:<width$}")?,
                false => write!(out, "  {cell:>width$}")?,
            }
        }
        writeln!(out)?;
    }
    match table.rows.iter().filter(|row| row.is_minor).count() {
        0 => Ok(()),
        hidden => writeln!(out, "  (and {}, which -f csv lists)", text::counted(hidden as u64, "minor row")),
    }
}

/// Writes CSV: only headers and rows, with an empty line between tables.
pub fn write_csv(tables: &[Table], mut out: impl Write) -> io::Result<()> {
    for (index, table) in tables.iter().enumerate() {
        out.write_all(if index == 0 { b"" } else { b"\n" })?;
        let mut writer = csv::Writer::from_writer(&mut out);
        let columns = table.columns_for_scripts();
        let headings = Vec::from_iter(columns.iter().map(|&column| table.headings[column].to_owned()));
        let rows = table.rows.iter().map(|row| columns.iter().map(|&column| csv_field(&row.cells[column])).collect());
        for fields in [headings].into_iter().chain(rows) {
            writer.write_record(fields).map_err(|error| match error.into_kind() {
                csv::ErrorKind::Io(error) => error,
                other => io::Error::other(format!("{other:?}")),
            })?;
        }
        writer.flush()?;
    }
    Ok(())
}

pub(crate) fn csv_field(cell: &Cell) -> String {
    match cell {
        Cell::Text(words) => {
            // CSV can carry a line break. Other control characters are escaped, since they could reach a terminal.
            let escaped = words.split('\n').map(text::printable).collect::<Vec<_>>().join("\n");
            let is_formula = escaped.trim_start().starts_with(['=', '+', '-', '@']);
            if is_formula { format!("'{escaped}") } else { escaped }
        }
        Cell::Decimal(number) => format!("{number:.1}"),
        Cell::Megabytes(bytes) => format!("{:.6}", bytes.round() / 1e6),
        Cell::Unknown => String::new(),
        number => number.to_json().to_string(),
    }
}

/// Writes each table as a JSON array with an object for each row. If `keyed`, the arrays are the members of one object,
/// by report name.
pub fn write_json(tables: &[Table], keyed: bool, out: impl Write) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    let comma = |index: usize| if index == 0 { "" } else { "," };
    out.write_all(if keyed { b"{" } else { b"" })?;
    for (index, table) in tables.iter().enumerate() {
        if keyed {
            write!(out, "{}\n\"{}\":", comma(index), table.report.name)?;
        }
        write!(out, "[")?;
        let columns = table.columns_for_scripts();
        for (index, row) in table.rows.iter().enumerate() {
            let members = columns.iter().map(|&at| format!("\"{}\":{}", table.headings[at], row.cells[at].to_json()));
            write!(out, "{}\n{{{}}}", comma(index), text::printable_json(&members.collect::<Vec<_>>().join(",")))?;
        }
        write!(out, "\n]")?;
    }
    writeln!(out, "{}", if keyed { "\n}" } else { "" })?;
    out.flush()
}
