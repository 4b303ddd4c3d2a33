//! CSV that a spreadsheet shows as text.

use crate::telemetry::Escaped;

/// The start of a file. Without its byte order mark, Excel misreads Thai.
pub fn header(names: &[&str]) -> Vec<u8> {
    ["\u{feff}".as_bytes(), &row(names)].concat()
}

/// One line, whose cells are [`Escaped`] and never formulas.
pub fn row(cells: &[impl AsRef<str>]) -> Vec<u8> {
    let mut line = csv::Writer::from_writer(Vec::new());
    line.write_record(cells.iter().map(|cell| spreadsheet_text(cell.as_ref()))).expect("memory takes any write");
    line.into_inner().expect("memory takes any write")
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
