//! Headers that deliveries, alerts and recovery have in common.

use std::time::Duration;

use http::HeaderMap;
use http::header::RETRY_AFTER;

use crate::event::Time;

/// The `User-Agent` of tollhook's own requests.
pub const AGENT: &str = concat!("tollhook/", env!("CARGO_PKG_VERSION"));

/// Seconds, or an HTTP date.
pub fn retry_after(headers: &HeaderMap, now: impl FnOnce() -> Time) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let until_date = || jiff::fmt::rfc2822::parse(text).ok().map(|date| Time::from(date.timestamp()).since(now()));
    text.parse().ok().map(Duration::from_secs).or_else(until_date)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = || Time::from_seconds(1_445_412_390);
        for (text, want) in [
            ("120", Some(120)),
            ("Wed, 21 Oct 2015 07:28:00 GMT", Some(90)),
            ("Wed, 21 Oct 2015 07:00:00 GMT", Some(0)),
            ("-5", None),
            ("soon", None),
        ] {
            let headers = HeaderMap::from_iter([(RETRY_AFTER, text.parse().unwrap())]);
            assert_eq!(retry_after(&headers, now), want.map(Duration::from_secs), "{text}");
        }
    }
}
