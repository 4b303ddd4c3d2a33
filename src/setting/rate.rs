//! How often something may happen.

use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;

use super::Period;

/// A number of attempts in a length of time, such as `10/s`, `300/m` or `1/5s`. A bare number is per second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, JsonSchema)]
#[schemars(with = "String", extend("type" = ["string", "number"]))]
pub struct Rate {
    /// The time from one attempt to the next.
    pub gap: Duration,
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (count, per) = text.split_once('/').unwrap_or((text, "s"));
            let Period(per) = per.parse().or_else(|_| format!("1{}", per.trim()).parse()).ok()?;
            let gap = Duration::try_from_secs_f64(per.as_secs_f64() / count.trim().parse::<f64>().ok()?).ok()?;
            (Duration::from_nanos(1)..=Duration::from_hours(24)).contains(&gap).then_some(Self { gap })
        };
        parse().ok_or_else(|| format!("`{text}` is not a rate; write one such as 10/s or 300/m, and at least 1/d"))
    }
}

super::deserialize_from_text!(Rate);
