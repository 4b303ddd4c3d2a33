//! What commands print. Data goes to stdout; progress and remarks go to stderr.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use comfy_table::{Table, presets};
use indicatif::{ProgressBar, ProgressStyle};
use jiff::tz::TimeZone;
use serde::Serialize;

use crate::event::Time;
use crate::setting::Period;
use crate::telemetry::{Escaped, is_active};

/// What a shell reports for a command whose reader, such as `head`, has left.
const READER_LEFT: i32 = 141;

/// Prints bytes as they are.
pub fn raw(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(READER_LEFT),
        result => Ok(result?),
    }
}

/// Prints one line, made [`Escaped`].
pub fn line(text: impl AsRef<str>) -> Result<()> {
    raw(format!("{}\n", Escaped(text.as_ref())).as_bytes())
}

/// Says something to the person, beside the data.
pub fn remark(text: impl AsRef<str>) {
    // With stderr gone there is nobody left to tell.
    let _ = writeln!(io::stderr(), "{}", Escaped(text.as_ref()));
}

/// Prints a value as one line of JSON.
pub fn json(value: &impl Serialize) -> Result<()> {
    raw(json_line(value)?.as_bytes())
}

pub fn json_lines(values: &[impl Serialize]) -> Result<()> {
    raw(values.iter().map(json_line).collect::<Result<String>>()?.as_bytes())
}

/// JSON allows some characters bare that a terminal would act on.
fn json_line(value: &impl Serialize) -> Result<String> {
    let mut line = String::new();
    for character in serde_json::to_string(value)?.chars() {
        if is_active(character) {
            line.push_str(&format!("\\u{:04x}", u32::from(character)));
        } else {
            line.push(character);
        }
    }
    Ok(line + "\n")
}

/// Prints aligned columns of [`Escaped`] cells, under a header unless that is empty.
pub fn table<R: IntoIterator<Item: AsRef<str>>>(header: &[&str], rows: impl IntoIterator<Item = R>) -> Result<()> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    if !header.is_empty() {
        table.set_header(header);
    }
    for row in rows {
        table.add_row(row.into_iter().map(|cell| Escaped(cell.as_ref()).to_string()));
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    raw(format!("{}\n", table.trim_fmt()).as_bytes())
}

/// Progress without a known end. Like [`bar`], it is drawn only on a terminal, and cleared when dropped.
pub fn spinner(message: impl Into<String>) -> ProgressBar {
    progress(ProgressBar::new_spinner(), "{spinner} {msg} ({elapsed})", message.into())
}

pub fn bar(total: u64, message: impl Into<String>) -> ProgressBar {
    progress(ProgressBar::new(total), "{msg} {wide_bar} {human_pos}/{human_len} ({eta} left)", message.into())
}

fn progress(bar: ProgressBar, template: &str, message: String) -> ProgressBar {
    bar.set_style(ProgressStyle::with_template(template).expect("the templates are constants"));
    bar.set_message(message);
    bar.enable_steady_tick(Duration::from_millis(120));
    bar
}

pub fn time(time: Time, zone: &TimeZone) -> String {
    time.timestamp().to_zoned_datetime(zone.clone()).strftime("%F %T %:z").to_string()
}

/// How long ago, such as `3h 5m`.
pub fn age(time: Time, now: Time) -> String {
    Period(Duration::from_secs(now.since(time).as_secs())).to_string()
}

/// `1 event`, `2 events`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_escapes_what_a_terminal_would_act_on_and_reads_back_the_same() {
        let text = "a\u{1b}[2J\u{9b}31m\u{7f}\u{202e}ไทย";
        let line = json_line(&text).unwrap();
        assert_eq!(line, "\"a\\u001b[2J\\u009b31m\\u007f\\u202eไทย\"\n");
        assert_eq!(serde_json::from_str::<String>(&line).unwrap(), text);
    }
}
