//! Formats an event as one line, straight into a buffer that is used again.

use std::error::Error;
use std::fmt::{self, Write};

use tracing::field::{Field, Visit};
use tracing::{Event, Level};

use crate::event::Time;
use crate::telemetry::escaped::is_active;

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

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use parking_lot::Mutex;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::Value;
    use tracing::level_filters::LevelFilter;

    use super::*;
    use crate::telemetry::log::Log;

    /// What `emit` logs, with the time cut off the front in text.
    fn logged(format: Format, emit: impl FnOnce()) -> String {
        let lines = Arc::new(Mutex::new(String::new()));
        let kept = lines.clone();
        let output = move |line: &str| kept.lock().push_str(line);
        tracing::subscriber::with_default(Log { format, level: LevelFilter::INFO, output }, emit);
        let lines = lines.lock();
        lines[if format == Format::Text { "2027-01-01T00:00:00.000Z ".len() } else { 0 }..].into()
    }

    #[test]
    fn text_quotes_only_what_needs_it_and_cannot_steer_a_terminal() {
        let line = logged(Format::Text, || {
            tracing::info!(route = "ppay", status = 200, key = "a b\n\x1b[2J\u{202e}", name = "ร้าน", "an event");
        });
        assert_eq!(line, " INFO an event route=ppay status=200 key=\"a b\\n\\u001b[2J\\u202e\" name=\"ร้าน\"\n");
    }

    #[test]
    fn json_keeps_types_and_gives_an_errors_causes() {
        let error = anyhow::anyhow!("refused").context("cannot connect");
        let line = logged(Format::Json, || {
            tracing::warn!(
                skew = -3,
                ok = true,
                ratio = f64::NAN,
                none = None::<u64>,
                error = &*error as &dyn Error,
                "hm"
            );
            tracing::debug!("too quiet");
            tracing::error!(target: "a_library", "not ours");
        });
        let want =
            r#"Z","level":"warn","message":"hm","skew":-3,"ok":true,"ratio":null,"error":"cannot connect: refused"}"#;
        assert!(line.trim_end().ends_with(want), "{line}");
    }

    #[test]
    fn a_long_value_is_cut_between_characters() {
        let line: Value = logged(Format::Json, || tracing::info!(value = "ก".repeat(5000))).parse().unwrap();
        assert_eq!(line["value"], "ก".repeat(MAX_VALUE / 3) + "…");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_text_reads_back_from_one_inert_line(value in prop::collection::vec(any::<char>(), 0..40)) {
            let value = String::from_iter(value);
            let line = logged(Format::Json, || tracing::info!(value, "{value}"));
            prop_assert!(!line.strip_suffix('\n').unwrap().contains(is_active));
            let fields: Value = line.parse().unwrap();
            prop_assert_eq!((fields["value"].as_str(), fields["message"].as_str()), (Some(&*value), Some(&*value)));
        }
    }
}
