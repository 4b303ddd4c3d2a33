//! Points in time, as people type them.

use jiff::Timestamp;
use jiff::civil::{self, DateTime};
use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;

use crate::event::Time;
use crate::setting::Period;

/// Later years are most likely of the Buddhist era, as Thai calendars show them.
const LAST_YEAR: i16 = 2400;

#[derive(Debug, thiserror::Error)]
pub enum TimeError {
    #[error(
        "`{0}` is not a time; write how long ago (2h, 7d), today, yesterday, 14:30, 2027-01-31, 2027-01-31 14:30, or RFC 3339"
    )]
    Unreadable(String),
    #[error("the year {0} looks like a Buddhist-era year; write {common}", common = .0 - 543)]
    BuddhistEra(i16),
}

/// A date stands for its first moment. Without an offset, a time is read in `zone`.
pub fn parse_time(text: &str, zone: &TimeZone, now: Time) -> Result<Time, TimeError> {
    let text = text.trim();
    let today = zone.to_datetime(now.timestamp()).date();
    let local = |time: DateTime| zone.to_timestamp(time).ok().map(Time::from);
    let time = match text.to_lowercase().as_str() {
        "now" => Some(now),
        "today" => local(today.into()),
        "yesterday" => today.yesterday().ok().and_then(|day| local(day.into())),
        words => {
            // Listings print a space before the offset.
            let dated = text.replace(" +", "+").replace(" -", "-").replace('/', "-");
            match Pieces::parse(&dated) {
                Ok(pieces) if pieces.date().year() > LAST_YEAR => {
                    return Err(TimeError::BuddhistEra(pieces.date().year()));
                }
                Ok(pieces) if pieces.offset().is_some() => dated.parse::<Timestamp>().ok().map(Time::from),
                Ok(pieces) => local(pieces.date().to_datetime(pieces.time().unwrap_or_default())),
                Err(_) if text.contains(':') => {
                    format!("{text:0>5}").parse::<civil::Time>().ok().and_then(|time| local(today.to_datetime(time)))
                }
                Err(_) => words.trim_end_matches("ago").parse::<Period>().ok().map(|period| now - period.0),
            }
        }
    };
    time.ok_or_else(|| TimeError::Unreadable(text.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_bangkok(text: &str) -> Result<String, String> {
        let now = "2027-01-31T20:00:00Z".parse::<Timestamp>().unwrap().into();
        let time = parse_time(text, &TimeZone::get("Asia/Bangkok").unwrap(), now);
        time.map(|time| time.timestamp().to_string()).map_err(|error| error.to_string())
    }

    #[test]
    fn times_are_read_as_people_type_them() {
        let cases = [
            ("2h", "2027-01-31T18:00:00Z"),
            ("2 hours ago", "2027-01-31T18:00:00Z"),
            ("7d", "2027-01-24T20:00:00Z"),
            ("Today", "2027-01-31T17:00:00Z"),
            ("yesterday", "2027-01-30T17:00:00Z"),
            ("2:30", "2027-01-31T19:30:00Z"),
            ("02:30:15", "2027-01-31T19:30:15Z"),
            (" 2027-01-15 ", "2027-01-14T17:00:00Z"),
            ("2027/01/15", "2027-01-14T17:00:00Z"),
            ("2027-01-15 14:30", "2027-01-15T07:30:00Z"),
            ("2027-01-15T14:30", "2027-01-15T07:30:00Z"),
            ("2027-01-15T14:30:00Z", "2027-01-15T14:30:00Z"),
            ("2027-01-15 14:30:00 -05:00", "2027-01-15T19:30:00Z"),
        ];
        for (text, want) in cases {
            assert_eq!(in_bangkok(text).as_deref(), Ok(want), "{text}");
        }
    }

    #[test]
    fn what_is_ambiguous_is_refused() {
        for text in ["01/02/2027", "2", "", "soon", "2027-02-30", "25:00"] {
            assert!(in_bangkok(text).unwrap_err().contains("is not a time"), "{text}");
        }
        assert!(in_bangkok("2570-01-15").unwrap_err().ends_with("write 2027"));
    }
}
