//! Reads the shop's list of open jobs, as a person, a spreadsheet or an SQL client wrote it.

mod header;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};

use serde_json::value::RawValue;

use crate::sql::Rows;
use header::ColumnHeader;

pub const MAX_LIST_BYTES: usize = 16 << 20;
/// A run over this many still fits a sidecar's memory.
pub const MAX_JOBS: usize = 150_000;
const MAX_CELL_BYTES: usize = 1000;

/// A job for which the shop awaits a final webhook.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListedJob {
    pub id: String,
    pub reference: Option<String>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct JobList {
    /// Each job once, in the list's order.
    pub jobs: Vec<ListedJob>,
    /// The lines that hold text but no job: titles, and orders without a job id.
    pub ignored: Vec<u64>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ListError {
    #[error("the job list is larger than 16 MiB or {MAX_JOBS} jobs; split it")]
    TooLarge,
    #[error("the job list is not text; save a workbook as CSV first")]
    NotText,
    #[error("the job list is a web page, not a list")]
    WebPage,
    #[error(
        "the job list is empty, which may mean that its query failed; a list with no open job still needs its header, job_id"
    )]
    Empty,
    #[error("no row of the job list has a job id; check the column, and leave out the orders that have none")]
    NoIds,
    #[error("the query has several columns, and none is named job_id; write `SELECT … AS job_id, … AS reference`")]
    NoJobColumn,
    #[error(r#"the job list is not a JSON array of job ids, or of objects such as {{"job_id": "…"}}: {0}"#)]
    Json(String),
    #[error("{0} of the job list {1}")]
    At(ListPlace, ListFault),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ListPlace {
    #[error("line {0}")]
    Line(u64),
    #[error("item {0}")]
    Item(u64),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ListFault {
    #[error("has several columns, and no header says which is the job id; add one, such as job_id,reference")]
    NoHeader,
    #[error("has two columns that could be the {what}, {first:?} and {second:?}; rename or remove one")]
    TwoColumns { what: &'static str, first: String, second: String },
    #[error("has more cells than the header; put quotes around a value that holds the separator")]
    ExtraCells,
    #[error("opens a quote that is never closed")]
    OpenQuote,
    #[error("has no job id; write one id a line, or columns under a header such as job_id,reference")]
    NoJob,
    #[error("has {0:?}, which cannot be a job id")]
    NotAnId(String),
    #[error("has {0:?}, a job id that a spreadsheet has rounded; export the column as text")]
    Rounded(String),
    #[error("has a value of more than {MAX_CELL_BYTES} bytes, which is no job id or reference")]
    TooLong,
    #[error("gives job {job:?} the reference {second:?}, after {first:?}; keep one")]
    TwoReferences { job: String, first: String, second: String },
}

impl JobList {
    /// On a thread of its own, since a long list would hold up the shop's pages.
    pub async fn read(bytes: impl AsRef<[u8]> + Send + 'static) -> Result<Self, ListError> {
        tokio::task::spawn_blocking(move || Self::parse(bytes.as_ref())).await.unwrap_or(Err(ListError::NotText))
    }

    /// A query that fails gives an error and no rows, so here an empty list means that nothing is open.
    pub fn from_rows(Rows { columns, rows, .. }: Rows) -> Result<Self, ListError> {
        if rows.len() > MAX_JOBS {
            return Err(ListError::TooLarge);
        }
        let names: Vec<_> = columns.iter().map(String::as_str).collect();
        let named = header::columns(&names).map_err(|fault| ListError::At(ListPlace::Item(1), fault))?;
        let (job, reference) = named.or((names.len() <= 1).then_some((0, None))).ok_or(ListError::NoJobColumn)?;
        let mut parser = ListParser::default();
        for (row, number) in rows.into_iter().zip(1..) {
            let cell = |column: usize| value(row.get(column)?.as_deref()?);
            match cell(job) {
                Some(id) => parser.add(ListPlace::Item(number), id, reference.and_then(cell))?,
                None => parser.list.ignored.push(number),
            }
        }
        Ok(parser.list)
    }

    /// What is not Unicode is taken for Windows-874, which a Thai Excel writes as plain "CSV".
    pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, ListError> {
        if bytes.len() > MAX_LIST_BYTES {
            return Err(ListError::TooLarge);
        }
        let text = match encoding_rs::UTF_8.decode(bytes) {
            (text, _, false) => text,
            _ => encoding_rs::WINDOWS_874.decode(bytes).0,
        };
        if text.contains('\0') { Err(ListError::NotText) } else { Ok(text) }
    }

    fn parse(bytes: &[u8]) -> Result<Self, ListError> {
        let text = Self::decode(bytes)?.replace("\r\n", "\n").replace('\r', "\n");
        let mut reader = ListParser::default();
        match trim(&text).chars().next() {
            Some('<') => return Err(ListError::WebPage),
            Some('[' | '{') => reader.json(trim(&text))?,
            _ => match ColumnHeader::find(&text)? {
                Some((header, rows)) => reader.table(&header, rows)?,
                None => reader.bare_ids(&text)?,
            },
        }
        Ok(reader.list)
    }

    pub fn remark(&self) -> Option<String> {
        match self.ignored[..] {
            [] => None,
            [only] => Some(format!("line {only} of the job list names no job, and was left out")),
            [first, ref rest @ ..] => {
                Some(format!("line {first} of the job list and {} more name no job, and were left out", rest.len()))
            }
        }
    }
}

#[derive(Default)]
struct ListParser {
    list: JobList,
    positions: HashMap<String, usize>,
}

impl ListParser {
    fn table(&mut self, header: &ColumnHeader, text: &str) -> Result<(), ListError> {
        self.list.ignored.clone_from(&header.titles);
        let mut rows = rows(text, header.separator);
        let mut row = csv::StringRecord::new();
        let mut line = header.line + 1;
        let mut start = 0;
        while rows.read_record(&mut row).map_err(|_| ListError::NotText)? {
            let end = rows.position().byte() as usize;
            let written = text[start..end].trim_start_matches('\n');
            let here = line + (end - start - written.len()) as u64;
            (line, start) = (here + written.matches('\n').count() as u64, end);
            let at = |fault| ListError::At(ListPlace::Line(here), fault);

            // A lone quote would swallow the rows after it.
            if written.trim_end().contains('\n') && written.matches('"').count() % 2 == 1 {
                return Err(at(ListFault::OpenQuote));
            }
            if is_decoration(written) || row.get(header.job).is_some_and(|cell| header.is_repeated_by(cell)) {
                continue;
            }
            if row.iter().skip(header.width).any(|cell| value(cell).is_some()) {
                return Err(at(ListFault::ExtraCells));
            }
            let cell = |column| row.get(column).and_then(value);
            match cell(header.job).filter(|id| !is_total(id)) {
                Some(id) => self.add(ListPlace::Line(here), id, header.reference.and_then(cell))?,
                None => self.list.ignored.push(here),
            }
        }
        let has_rows = self.list.ignored.len() > header.titles.len();
        if has_rows && self.list.jobs.is_empty() { Err(ListError::NoIds) } else { Ok(()) }
    }

    fn bare_ids(&mut self, text: &str) -> Result<(), ListError> {
        for (line, number) in text.lines().zip(1..).filter(|(line, _)| !is_decoration(line)) {
            let cell = trim(trim(line).trim_matches(header::is_separator)).trim_matches('"');
            let first_cell = cell.split(header::is_separator).next().unwrap_or_default().trim_end();
            let is_title = self.list.jobs.is_empty() && (first_cell.contains(' ') || !first_cell.is_ascii());
            match value(cell).filter(|id| !is_total(id)) {
                Some(id) if !is_title && id.contains(header::is_separator) => {
                    return Err(ListError::At(ListPlace::Line(number), ListFault::NoHeader));
                }
                Some(id) if !is_title => self.add(ListPlace::Line(number), id, None)?,
                _ => self.list.ignored.push(number),
            }
        }
        match (self.list.jobs.first(), self.list.ignored.last()) {
            (Some(_), _) => Ok(()),
            (None, None) => Err(ListError::Empty),
            (None, Some(&line)) => Err(ListError::At(ListPlace::Line(line), ListFault::NoJob)),
        }
    }

    fn json(&mut self, text: &str) -> Result<(), ListError> {
        let items: Vec<&RawValue> = serde_json::from_str(text).map_err(|error| ListError::Json(error.to_string()))?;
        for (item, place) in items.into_iter().zip((1..).map(ListPlace::Item)) {
            let fields: BTreeMap<String, &RawValue> =
                serde_json::from_str(item.get()).unwrap_or_else(|_| [("job".into(), item)].into());
            let (names, cells): (Vec<_>, Vec<_>) = fields.iter().map(|(name, raw)| (&**name, scalar(raw))).unzip();
            let columns = header::columns(&names).map_err(|fault| ListError::At(place, fault))?;
            let found = columns.and_then(|(job, reference)| Some((value(&cells[job])?, reference)));
            let (id, reference) = found.ok_or(ListError::At(place, ListFault::NoJob))?;
            self.add(place, id, reference.and_then(|column| value(&cells[column])))?;
        }
        Ok(())
    }

    fn add(&mut self, place: ListPlace, id: &str, reference: Option<&str>) -> Result<(), ListError> {
        let at = |fault| ListError::At(place, fault);
        check_cells(id, reference).map_err(at)?;
        match self.positions.entry(id.into()) {
            Entry::Vacant(_) if self.list.jobs.len() == MAX_JOBS => return Err(ListError::TooLarge),
            Entry::Vacant(position) => {
                position.insert(self.list.jobs.len());
                self.list.jobs.push(ListedJob { id: id.into(), reference: reference.map(Into::into) });
            }
            Entry::Occupied(position) => match (&mut self.list.jobs[*position.get()].reference, reference) {
                (Some(first), Some(second)) if first != second => {
                    return Err(at(ListFault::TwoReferences {
                        job: id.into(),
                        first: first.clone(),
                        second: second.into(),
                    }));
                }
                (known @ None, _) => *known = reference.map(Into::into),
                _ => {}
            },
        }
        Ok(())
    }
}

fn check_cells(id: &str, reference: Option<&str>) -> Result<(), ListFault> {
    let is_rounded = id.to_lowercase().contains("e+") && id.replace(',', ".").parse::<f64>().is_ok();
    if id.len().max(reference.map_or(0, str::len)) > MAX_CELL_BYTES {
        Err(ListFault::TooLong)
    } else if is_rounded {
        Err(ListFault::Rounded(id.into()))
    } else if id.contains(char::is_control) || !id.contains(char::is_alphanumeric) {
        // This also keeps `..` out of the lookup's path.
        Err(ListFault::NotAnId(id.into()))
    } else {
        Ok(())
    }
}

fn rows(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

/// Also drops the invisible characters that come along when text is pasted or files are joined.
fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'..='\u{200f}' | '\u{1a}'))
}

/// None for an empty cell, as SQL clients write it too.
fn value(cell: &str) -> Option<&str> {
    let cell = trim(cell);
    // Quotes that follow a space, and `="…"`, by which an export keeps a spreadsheet from making a number of it.
    let quoted = cell.strip_prefix('=').unwrap_or(cell).strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    Some(quoted.unwrap_or(cell)).filter(|cell| !matches!(*cell, "" | "NULL" | "null" | "\\N" | "-"))
}

/// A number keeps its digits.
fn scalar(raw: &RawValue) -> String {
    serde_json::from_str(raw.get()).unwrap_or_else(|_| raw.get().into())
}

fn is_total(cell: &str) -> bool {
    let word = cell.split([' ', ':']).next().unwrap_or_default();
    ["total", "grand", "รวม", "รวมทั้งหมด", "ยอดรวม"].iter().any(|total| word.eq_ignore_ascii_case(total))
}

/// An empty row, a comment, a table's rule, or the count that `psql` or `mysql` ends with.
fn is_decoration(line: &str) -> bool {
    let line = trim(line);
    let count = line.trim_start_matches('(').split_once(' ').filter(|(count, _)| count.parse::<u64>().is_ok());
    line.chars().all(|c| header::is_separator(c) || c.is_whitespace() || "-+=:`\"".contains(c))
        || line.starts_with("# ")
        || count.is_some_and(|(_, rest)| rest.starts_with("row"))
}
