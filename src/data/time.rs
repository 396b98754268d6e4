//! The ways in which programs store a time.

use std::sync::LazyLock;

use bson::Bson;
use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::fmt::rfc2822;
use jiff::tz::Offset;
use regex::{Captures, Regex};

use crate::mongo::value::number;

pub const DAY: i64 = 86_400_000;
/// As ISO 8601 and as HTTP write it.
pub const IN_TEXT: &str = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?|[A-Z][a-z]{2}, \d\d [A-Z][a-z]{2} \d{4} \d\d:\d\d:\d\d (?:GMT|[+-]\d{4})";

/// In milliseconds since 1970. Text without a zone is taken for UTC, which keeps the distances right.
pub fn millis(value: &Bson) -> Option<i64> {
    match value {
        Bson::DateTime(date) => Some(date.timestamp_millis()),
        Bson::Timestamp(stamp) => Some(i64::from(stamp.time) * 1000),
        Bson::String(text) => of_text(text),
        Bson::Decimal128(decimal) => of_text(&decimal.to_string()),
        _ => of_count(number(value)?),
    }
}

pub fn of_text(text: &str) -> Option<i64> {
    if let Ok(count) = text.parse() {
        return of_count(count);
    }
    let without_zone = || Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    let of_http = || rfc2822::DateTimeParser::new().parse_timestamp(text).ok();
    let has_time_of_day = text.len() < 40 && text.contains(':');
    let time = has_time_of_day.then(|| text.parse::<Timestamp>().ok().or_else(without_zone).or_else(of_http))??;
    Some(time.as_millisecond())
}

fn of_count(count: f64) -> Option<i64> {
    let (units, at_1970) = scale(count)?;
    Some(((count - at_1970) / units * 1000.0) as i64)
}

/// The units in a second, and the count at the start of 1970. They are those of seconds, milli-, micro- or nanoseconds,
/// or of the ticks of .NET: whichever puts it between the years 2001 and 2286.
fn scale(count: f64) -> Option<(f64, f64)> {
    const TICKS: (f64, f64) = (1e7, 621_355_968e9);
    let scales = [(1.0, 0.0), (1e3, 0.0), (1e6, 0.0), (1e9, 0.0), TICKS];
    scales.into_iter().find(|(units, at_1970)| (1e9..1e10).contains(&((count - at_1970) / units)))
}

/// The value with each time in it one day earlier, if it has any. A number counts only if it is about now, since it may
/// be an amount or an id.
pub fn a_day_earlier(value: &Bson) -> Option<Bson> {
    static TIME: LazyLock<Regex> = LazyLock::new(|| Regex::new(IN_TEXT).expect("a valid pattern"));
    let a_day = |count: f64| {
        let ahead = of_count(count)? - Timestamp::now().as_millisecond();
        Some(scale(count)?.0 * 86_400.0).filter(|_| (-DAY..400 * DAY).contains(&ahead))
    };
    let in_text = |time: &str| match time[..10].parse::<Date>() {
        Ok(date) => Some(format!("{}{}", date.yesterday().ok()?, &time[10..])),
        Err(_) => {
            Some(format!("{}{}", rfc2822::parse(time).ok()?.yesterday().ok()?.strftime("%a, %d %b %Y"), &time[16..]))
        }
    };
    Some(match *value {
        Bson::DateTime(date) => bson::DateTime::from_millis(date.timestamp_millis().checked_sub(DAY)?).into(),
        Bson::Int32(count) => (count - a_day(count.into())? as i32).into(),
        Bson::Int64(count) => (count - a_day(count as f64)? as i64).into(),
        Bson::Double(count) => (count - a_day(count)?).into(),
        Bson::String(ref text) if let Ok(count) = text.parse::<i64>() => {
            (count - a_day(count as f64)? as i64).to_string().into()
        }
        Bson::String(ref text) if TIME.is_match(text) => TIME
            .replace_all(text, |time: &Captures| in_text(&time[0]).unwrap_or(time[0].to_owned()))
            .into_owned()
            .into(),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_moves_by_a_day_in_its_own_encoding_and_an_amount_stays() {
        let now = Timestamp::now();
        let times: [Bson; 7] = [
            bson::DateTime::now().into(),
            now.to_string().into(),
            now.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string().into(),
            (now.as_second() as f64).into(),
            now.as_millisecond().to_string().into(),
            now.as_microsecond().into(),
            (621_355_968_000_000_000 + now.as_second() * 10_000_000 + 5000).into(),
        ];
        for time in times {
            let moved = a_day_earlier(&time).unwrap();
            assert_eq!(
                (moved.element_type(), millis(&moved).unwrap() + DAY),
                (time.element_type(), millis(&time).unwrap())
            );
        }
        assert_eq!(
            [1000.into(), 1_000_000_000.into(), "soon".into()].map(|value| a_day_earlier(&value)),
            [None, None, None]
        );
    }
}
