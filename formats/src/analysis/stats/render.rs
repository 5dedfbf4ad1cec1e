//! Tables for a spreadsheet or a script.

use std::io::{self, BufWriter, Write};

use super::row::Cell;
use super::table::Table;
use crate::model::text;

/// Writes CSV: only headers and rows, with an empty line between tables.
pub fn write_csv(tables: Vec<Table>, mut out: impl Write) -> io::Result<()> {
    for (index, table) in tables.into_iter().enumerate() {
        out.write_all(if index == 0 { b"" } else { b"\n" })?;
        let mut writer = csv::Writer::from_writer(&mut out);
        let columns = table.columns_for_scripts();
        let headings = Vec::from_iter(columns.iter().map(|&column| table.headings[column].to_owned()));
        let rows =
            table.into_rows().map(|row| row.map(|row| columns.iter().map(|&at| csv_field(&row.cells[at])).collect()));
        for fields in [Ok(headings)].into_iter().chain(rows) {
            writer.write_record(fields?).map_err(|error| match error.into_kind() {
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
        Cell::Command(command) => csv_field(&Cell::Text(command.whole())),
        Cell::Decimal(number) => format!("{number:.1}"),
        Cell::Megabytes(bytes) => format!("{:.6}", bytes.round() / 1e6),
        Cell::Unknown => String::new(),
        number => number.to_json().to_string(),
    }
}

/// Writes each table as a JSON array with an object for each row. If `keyed`, the arrays are the members of one object,
/// by report name.
pub fn write_json(tables: Vec<Table>, keyed: bool, out: impl Write) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    let comma = |index: usize| if index == 0 { "" } else { "," };
    out.write_all(if keyed { b"{" } else { b"" })?;
    for (index, table) in tables.into_iter().enumerate() {
        if keyed {
            write!(out, "{}\n\"{}\":", comma(index), table.report.name)?;
        }
        write!(out, "[")?;
        let (columns, headings) = (table.columns_for_scripts(), table.headings.clone());
        for (index, row) in table.into_rows().enumerate() {
            let row = row?;
            let members = columns.iter().map(|&at| format!("\"{}\":{}", headings[at], row.cells[at].to_json()));
            write!(out, "{}\n{{{}}}", comma(index), text::printable_json(&members.collect::<Vec<_>>().join(",")))?;
        }
        write!(out, "\n]")?;
    }
    writeln!(out, "{}", if keyed { "\n}" } else { "" })?;
    out.flush()
}
