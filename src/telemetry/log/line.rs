//! The two formats of a line. tracing-subscriber's own have other keys, cut no value, and leave unescaped some of
//! what a terminal acts on.

use std::error::Error;
use std::fmt::{self, Display, Write};
use std::time::Duration;

use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::field::RecordFields;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, FormattedFields};
use tracing_subscriber::registry::LookupSpan;

use super::{OWN_TARGET, Throttle};
use crate::event::Time;
use crate::telemetry::is_active;

/// Longer values are cut, so that no sender can fill the log with one request.
const MAX_VALUE: usize = 2048;

/// A client can make a library warn at will, as with HTTP/2 frames out of turn.
static LIBRARY_WARNINGS: Throttle = Throttle::new(20, Duration::from_secs(10));

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LogFormat {
    Text,
    Json,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> FormatEvent<S, Self> for LogFormat {
    /// The event's fields are followed by those of the spans around it.
    fn format_event(&self, context: &FmtContext<S, Self>, mut out: Writer, event: &Event) -> fmt::Result {
        let level = *event.metadata().level();
        let target = event.metadata().target();
        let is_library = !target.starts_with(OWN_TARGET);
        let held = if is_library && level <= Level::WARN { LIBRARY_WARNINGS.allow() } else { Some(0) };
        let Some(held) = held else { return Ok(()) };
        let (name, coloured) = match level {
            Level::ERROR => ("error", "\x1b[31mERROR\x1b[0m"),
            Level::WARN => ("warn", "\x1b[33m WARN\x1b[0m"),
            Level::INFO => ("info", " INFO"),
            _ => ("debug", "DEBUG"),
        };
        match self {
            Self::Text => write!(out, "{} {coloured}", Time::now())?,
            Self::Json => write!(out, r#"{{"time":"{}","level":"{name}""#, Time::now())?,
        }
        let mut fields = FieldWriter { format: *self, out: out.by_ref() };
        event.record(&mut fields);
        // A record of the `log` crate has its real target in a field.
        if is_library && target != "log" {
            fields.text("target", format_args!("{target}"));
        }
        if held > 0 {
            fields.bare("held", held);
        }
        for span in context.event_scope().into_iter().flatten() {
            out.write_str(span.extensions().get::<FormattedFields<Self>>().map_or("", |fields| fields))?;
        }
        out.write_str(if *self == Self::Json { "}\n" } else { "\n" })
    }
}

impl<'a> FormatFields<'a> for LogFormat {
    fn format_fields<R: RecordFields>(&self, out: Writer<'a>, fields: R) -> fmt::Result {
        fields.record(&mut FieldWriter { format: *self, out });
        Ok(())
    }
}

/// It writes to a string, so its writes cannot fail.
struct FieldWriter<'a> {
    format: LogFormat,
    out: Writer<'a>,
}

impl FieldWriter<'_> {
    fn field(&mut self, name: &str, write_value: impl FnOnce(&mut Writer) -> fmt::Result) {
        let key = match (self.format, name.strip_prefix("log.").unwrap_or(name)) {
            // The `log` crate adds a record's target, which is kept, and its place in the library's source.
            _ if name.starts_with("log.") && name != "log.target" => return,
            (LogFormat::Text, "message") => [" ", "", ""],
            (LogFormat::Text, name) => [" ", name, "="],
            (LogFormat::Json, name) => [",\"", name, "\":"],
        };
        let _ = key.into_iter().try_for_each(|part| self.out.write_str(part)).and_then(|()| write_value(&mut self.out));
    }

    fn bare(&mut self, name: &str, value: impl Display) {
        self.field(name, |out| write!(out, "{value}"));
    }

    fn text(&mut self, name: &str, value: fmt::Arguments) {
        let is_word = |text: String| !text.is_empty() && text.bytes().all(|byte| byte != b' ' && is_plain(byte));
        let is_bare = self.format == LogFormat::Text && (name == "message" || is_word(value.to_string()));
        let quote = if is_bare { "" } else { "\"" };
        self.field(name, |out| {
            out.write_str(quote)?;
            Escaper { out, room: MAX_VALUE }.write_fmt(value).or_else(|_| out.write_char('…'))?;
            out.write_str(quote)
        });
    }
}

impl Visit for FieldWriter<'_> {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.text(field.name(), format_args!("{value}"));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.text(field.name(), format_args!("{value:?}"));
    }

    fn record_error(&mut self, field: &Field, error: &(dyn Error + 'static)) {
        self.record_str(field, &Vec::from_iter(anyhow::Chain::new(error).map(ToString::to_string)).join(": "));
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.bare(field.name(), value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.bare(field.name(), value);
    }

    fn record_u128(&mut self, field: &Field, value: u128) {
        self.bare(field.name(), value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        if value.is_finite() { self.bare(field.name(), value) } else { self.bare(field.name(), "null") }
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.bare(field.name(), value);
    }
}

/// Applies JSON's escapes, also to what JSON allows but a terminal would act on. Fails once `room` bytes are used.
struct Escaper<'a, W> {
    out: &'a mut W,
    room: usize,
}

impl<W: Write> Write for Escaper<'_, W> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let shown = &text[..text.floor_char_boundary(self.room)];
        self.room -= shown.len();
        // Without an early exit, the compiler checks many bytes at a time.
        if shown.bytes().fold(true, |plain, byte| plain & is_plain(byte)) {
            self.out.write_str(shown)?;
        } else {
            shown.chars().try_for_each(|character| match character {
                '"' | '\\' => write!(self.out, "\\{character}"),
                '\n' => self.out.write_str("\\n"),
                _ if is_active(character) => write!(self.out, "\\u{:04x}", u32::from(character)),
                _ => self.out.write_char(character),
            })?;
        }
        if shown.len() < text.len() { Err(fmt::Error) } else { Ok(()) }
    }
}

fn is_plain(byte: u8) -> bool {
    (b' '..=b'~').contains(&byte) & (byte != b'"') & (byte != b'\\')
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Seek};

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::Value;
    use tracing::level_filters::LevelFilter;

    use super::*;
    use crate::telemetry::log::subscriber;

    /// What `emit` logs, with the time cut off the front in text.
    fn logged(format: LogFormat, emit: impl FnOnce()) -> String {
        let mut file = tempfile::tempfile().unwrap();
        tracing::subscriber::with_default(subscriber(format, LevelFilter::INFO, file.try_clone().unwrap()), emit);
        let mut lines = String::new();
        file.rewind().and_then(|()| file.read_to_string(&mut lines)).unwrap();
        lines[if format == LogFormat::Text { "2027-01-01T00:00:00.000Z ".len() } else { 0 }..].into()
    }

    #[test]
    fn text_quotes_only_what_needs_it_and_cannot_steer_a_terminal() {
        let line = logged(LogFormat::Text, || {
            tracing::info!(route = "ppay", status = 200, key = "a b\n\x1b[2J\u{202e}", name = "ร้าน", "an event");
        });
        assert_eq!(line, " INFO an event route=ppay status=200 key=\"a b\\n\\u001b[2J\\u202e\" name=\"ร้าน\"\n");
    }

    #[test]
    fn json_keeps_types_and_gives_an_errors_causes() {
        let error = anyhow::anyhow!("refused").context("cannot connect");
        let line = logged(LogFormat::Json, || {
            tracing::warn!(
                skew = -3,
                ok = true,
                ratio = f64::NAN,
                none = None::<u64>,
                error = &*error as &dyn Error,
                "hm"
            );
            tracing::debug!("too quiet");
            tracing::info!(target: "a_library", "not ours");
        });
        let want =
            r#"Z","level":"warn","message":"hm","skew":-3,"ok":true,"ratio":null,"error":"cannot connect: refused"}"#;
        assert!(line.trim_end().ends_with(want), "{line}");
    }

    #[test]
    fn a_librarys_warning_names_it_and_a_span_adds_its_fields() {
        let line = logged(LogFormat::Json, || {
            tracing::info_span!("outer", route = "a\nb").in_scope(|| tracing::warn!(target: "a_library", "hm"));
        });
        assert!(line.ends_with("\"message\":\"hm\",\"target\":\"a_library\",\"route\":\"a\\nb\"}\n"), "{line}");
    }

    #[test]
    fn a_long_value_is_cut_between_characters() {
        let line: Value = logged(LogFormat::Json, || tracing::info!(value = "ก".repeat(5000))).parse().unwrap();
        assert_eq!(line["value"], "ก".repeat(MAX_VALUE / 3) + "…");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_text_reads_back_from_one_escaped_line(value in prop::collection::vec(any::<char>(), 0..40)) {
            let value = String::from_iter(value);
            let line = logged(LogFormat::Json, || tracing::info!(value, "{value}"));
            prop_assert!(!line.strip_suffix('\n').unwrap().contains(is_active));
            let fields: Value = line.parse().unwrap();
            prop_assert_eq!((fields["value"].as_str(), fields["message"].as_str()), (Some(&*value), Some(&*value)));
        }
    }
}
