//! CSV that a spreadsheet shows as text.

use std::io::{self, Write};

use crate::telemetry::Escaped;

/// CSV whose cells are [`Escaped`] and never formulas.
pub struct Csv<W: Write>(csv::Writer<W>);

impl<W: Write> Csv<W> {
    /// Starts with a byte order mark, without which Excel misreads Thai.
    pub fn new(mut out: W, header: &[&str]) -> io::Result<Self> {
        out.write_all("\u{feff}".as_bytes())?;
        let mut csv = Self::continuing(out);
        csv.row(header)?;
        Ok(csv)
    }

    /// For more rows of a file that has its header.
    pub fn continuing(out: W) -> Self {
        Self(csv::Writer::from_writer(out))
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item: AsRef<str>>) -> io::Result<()> {
        Ok(self.0.write_record(cells.into_iter().map(|cell| spreadsheet_text(cell.as_ref())))?)
    }

    pub fn finish(self) -> io::Result<W> {
        self.0.into_inner().map_err(csv::IntoInnerError::into_error)
    }
}

/// Where the list separator is a semicolon, a spreadsheet starts a new cell after one.
fn spreadsheet_text(cell: &str) -> String {
    let guarded = |part: &str| {
        let start = part.trim_start_matches(|character: char| character.is_whitespace() || character == '"');
        let is_formula = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        if is_formula { format!("'{part}") } else { part.to_owned() }
    };
    Escaped(cell).to_string().split(';').map(guarded).collect::<Vec<_>>().join(";")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_is_a_formula() {
        let cases = [
            ("=1+1", "'=1+1"),
            (" @SUM(A1)", "' @SUM(A1)"),
            ("-2+3", "'-2+3"),
            ("\t=1", r"\t=1"),
            ("x;=1+1", "x;'=1+1"),
            ("order-5012", "order-5012"),
        ];
        for (cell, want) in cases {
            assert_eq!(spreadsheet_text(cell), want);
        }
    }
}
