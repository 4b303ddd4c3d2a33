//! Formats an event as one line, straight into a buffer that is used again.

use std::error::Error;
use std::fmt::{self, Write};

use tracing::field::{Field, Visit};
use tracing::{Event, Level};

use crate::event::Time;
use crate::telemetry::inert::is_active;

/// Longer values are cut, so that no sender can fill the log with one request.
const MAX_VALUE: usize = 2048;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
}

#[derive(Default)]
pub struct Writer {
    line: String,
    value: String,
    /// The last time that was written, and its text.
    stamp: (Option<Time>, String),
}

impl Writer {
    pub const fn new() -> Self {
        Self { line: String::new(), value: String::new(), stamp: (None, String::new()) }
    }

    pub fn line(&mut self, format: Format, now: Time, event: &Event<'_>) -> &str {
        if self.stamp.0 != Some(now) {
            self.stamp = (Some(now), now.to_string());
        }
        let (name, coloured) = match *event.metadata().level() {
            Level::ERROR => ("error", "\x1b[31mERROR\x1b[0m"),
            Level::WARN => ("warn", "\x1b[33m WARN\x1b[0m"),
            Level::INFO => ("info", " INFO"),
            _ => ("debug", "DEBUG"),
        };
        self.line.clear();
        match format {
            Format::Text => self.line.extend([&self.stamp.1, " ", coloured]),
            Format::Json => self.line.extend(["{\"time\":\"", &self.stamp.1, "\",\"level\":\"", name, "\""]),
        }
        event.record(&mut Fields { format, line: &mut self.line, value: &mut self.value });
        self.line.push_str(if format == Format::Json { "}\n" } else { "\n" });
        &self.line
    }
}

struct Fields<'a> {
    format: Format,
    line: &'a mut String,
    value: &'a mut String,
}

impl Fields<'_> {
    fn name(&mut self, field: &Field) {
        match (self.format, field.name()) {
            (Format::Text, "message") => self.line.push(' '),
            (Format::Text, name) => self.line.extend([" ", name, "="]),
            (Format::Json, name) => self.line.extend([",\"", name, "\":"]),
        }
    }

    fn bare(&mut self, field: &Field, value: impl fmt::Display) {
        self.name(field);
        let _ = write!(self.line, "{value}");
    }

    fn formatted(&mut self, field: &Field, write: impl FnOnce(&mut String) -> fmt::Result) {
        let mut value = std::mem::take(self.value);
        value.clear();
        let _ = write(&mut value);
        self.record_str(field, &value);
        *self.value = value;
    }
}

impl Visit for Fields<'_> {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.name(field);
        let is_word = || !value.is_empty() && value.bytes().all(|byte| byte != b' ' && is_plain(byte));
        let quote = if self.format == Format::Text && (field.name() == "message" || is_word()) { "" } else { "\"" };
        let shown = &value[..value.floor_char_boundary(MAX_VALUE)];
        self.line.push_str(quote);
        escape(shown, self.line);
        self.line.extend([if shown.len() < value.len() { "…" } else { "" }, quote]);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.formatted(field, |text| write!(text, "{value:?}"));
    }

    fn record_error(&mut self, field: &Field, error: &(dyn Error + 'static)) {
        self.formatted(field, |text| {
            write!(text, "{error}")?;
            anyhow::Chain::new(error).skip(1).try_for_each(|cause| write!(text, ": {cause}"))
        });
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.bare(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.bare(field, value);
    }

    fn record_u128(&mut self, field: &Field, value: u128) {
        self.bare(field, value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        if value.is_finite() { self.bare(field, value) } else { self.bare(field, "null") }
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.bare(field, value);
    }
}

fn is_plain(byte: u8) -> bool {
    (b' '..=b'~').contains(&byte) & (byte != b'"') & (byte != b'\\')
}

/// JSON's escapes, applied also to what JSON allows but a terminal would act on.
fn escape(text: &str, line: &mut String) {
    // Without an early exit, the compiler checks many bytes at a time.
    if text.bytes().fold(true, |plain, byte| plain & is_plain(byte)) {
        return line.push_str(text);
    }
    for character in text.chars() {
        match character {
            '"' | '\\' => line.extend(['\\', character]),
            '\n' => line.push_str("\\n"),
            _ if is_active(character) => _ = write!(line, "\\u{:04x}", u32::from(character)),
            _ => line.push(character),
        }
    }
}
