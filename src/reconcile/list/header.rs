//! Finds a job list's header, and with it the separator and the columns.

use super::{ListError, ListFault, ListPlace, is_decoration, rows, value};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How far down a header may be.
const LINES_SEARCHED: usize = 50;
const MAX_LINE_BYTES: usize = 64 << 10;

const JOB_NAMES: [&str; 6] = ["job", "jobs", "ppayjob", "รหัสงาน", "เลขที่งาน", "หมายเลขงาน"];
/// These name the job only where there is no other column.
const LONE_NAMES: [&str; 3] = ["id", "ids", "metavalue"];
/// The likelier names come first.
const REFERENCE_NAMES: [&[&str]; 3] = [
    &["reference", "ref", "referenceid", "referenceno", "refno", "orderreference", "orderref"],
    &["อ้างอิง", "เลขอ้างอิง", "เลขที่อ้างอิง", "รหัสอ้างอิง", "หมายเลขอ้างอิง"],
    &["order", "orderid", "orderno", "ordernumber", "คำสั่งซื้อ", "เลขที่คำสั่งซื้อ", "หมายเลขคำสั่งซื้อ"],
];

pub struct ColumnHeader {
    pub line: u64,
    /// The lines of text above it.
    pub titles: Vec<u64>,
    pub separator: u8,
    pub width: usize,
    pub job: usize,
    pub reference: Option<usize>,
}

impl ColumnHeader {
    /// The header and the text below it. A title can look like a header, so the line that names
    /// most columns wins.
    pub fn find(text: &str) -> Result<Option<(Self, &str)>, ListError> {
        let mut best: Option<(Self, &str)> = None;
        let mut rest = text;
        let mut titles = Vec::new();
        for (line, number) in text.split_inclusive('\n').zip(1..).take(LINES_SEARCHED) {
            rest = &rest[line.len()..];
            if is_decoration(line) || line.len() > MAX_LINE_BYTES {
                continue;
            }
            for separator in SEPARATORS {
                let Some(Ok(row)) = rows(line, separator).into_records().next() else { continue };
                let names: Vec<_> = row.iter().collect();
                let found = columns(&names).map_err(|fault| ListError::At(ListPlace::Line(number), fault))?;
                let Some((job, reference)) = found else { continue };
                let header = Self { line: number, titles: titles.clone(), separator, width: row.len(), job, reference };
                if best.as_ref().is_none_or(|(best, _)| header.rank() > best.rank()) {
                    best = Some((header, rest));
                }
            }
            titles.push(number);
        }
        Ok(best)
    }

    /// Lists that were joined have their header several times.
    pub fn is_repeated_by(&self, cell: &str) -> bool {
        !cell.contains(|c: char| c.is_ascii_digit()) && names_job(&plain(cell))
    }

    fn rank(&self) -> (bool, usize) {
        (self.reference.is_some(), self.width)
    }
}

pub fn is_separator(c: char) -> bool {
    SEPARATORS.iter().any(|&separator| char::from(separator) == c)
}

/// The job's column and the reference's, if these names have one for the job.
pub fn columns(names: &[&str]) -> Result<Option<(usize, Option<usize>)>, ListFault> {
    let plain: Vec<_> = names.iter().map(|name| plain(name)).collect();
    let only = |what, is_named: &dyn Fn(&str) -> bool| {
        let mut found = (0..names.len()).filter(|&column| is_named(&plain[column]));
        let name = |column: usize| value(names[column]).unwrap_or_default().to_owned();
        match (found.next(), found.next()) {
            (Some(first), Some(second)) => {
                Err(ListFault::TwoColumns { what, first: name(first), second: name(second) })
            }
            (found, _) => Ok(found),
        }
    };
    let alone = plain.iter().filter(|name| !name.is_empty()).count() == 1;
    let Some(job) = only("job id", &|name| names_job(name) || alone && LONE_NAMES.contains(&name))? else {
        return Ok(None);
    };
    let mut references = REFERENCE_NAMES.iter().map(|known| only("reference", &|name| known.contains(&name)));
    Ok(Some((job, references.find_map(Result::transpose).transpose()?)))
}

fn names_job(name: &str) -> bool {
    let is_one_cell = !name.contains(is_separator);
    is_one_cell && (JOB_NAMES.contains(&name) || name.ends_with("jobid") || name.ends_with("jobids"))
}

/// A column's name without case, spacing, punctuation or a remark in brackets.
fn plain(name: &str) -> String {
    let name = value(name).unwrap_or_default();
    let name = name.split_once('(').filter(|_| name.ends_with(')')).map_or(name, |(name, _)| name);
    let counts = |c: &char| is_separator(*c) || !(c.is_whitespace() || c.is_ascii_punctuation());
    name.chars().filter(counts).flat_map(char::to_lowercase).collect()
}
