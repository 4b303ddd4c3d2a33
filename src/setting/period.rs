//! A length of time as people type it.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use schemars::JsonSchema;

/// A length of time with its unit, such as `90s`, `5 min`, `1h 30m` or `7d`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, JsonSchema)]
#[schemars(with = "String")]
pub struct Period(pub Duration);

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a length of time; write a number with its unit, such as 30s, 5m, 12h or 7d")]
pub struct NotAPeriod(String);

impl FromStr for Period {
    type Err = NotAPeriod;

    fn from_str(text: &str) -> Result<Self, NotAPeriod> {
        let parse = || {
            let span: Span = text.trim().to_lowercase().parse().ok()?;
            span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
        };
        if text.trim() == "0" { Ok(Self::default()) } else { parse().map(Self).ok_or_else(|| NotAPeriod(text.into())) }
    }
}

super::deserialize_from_text!(Period);

/// The two largest units, which is all that a reader needs.
impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.0.as_secs();
        let units =
            [(seconds / 86_400, "d"), (seconds / 3600 % 24, "h"), (seconds / 60 % 60, "m"), (seconds % 60, "s")];
        let mut units = units.into_iter().skip_while(|&(count, _)| count == 0);
        match (units.next(), units.next()) {
            (None, _) if self.0.is_zero() => write!(f, "0s"),
            (None, _) => write!(f, "{}ms", self.0.as_millis()),
            (Some((count, unit)), None | Some((0, _))) => write!(f, "{count}{unit}"),
            (Some((count, unit)), Some((rest, smaller))) => write!(f, "{count}{unit} {rest}{smaller}"),
        }
    }
}
