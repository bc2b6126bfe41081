//! Whether two dates or times in requests each stand for the moment of their own request.

use jiff::Timestamp;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};

/// A prompt may have been written this long before it was sent.
const EARLIER_SECONDS: i64 = 600;
const LATER_SECONDS: i64 = 60;

const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

/// The minutes east of UTC of the zones that are no whole hours from it.
const ODD_ZONES: [i32; 9] = [-210, -150, 210, 270, 330, 345, 390, 570, 630];

/// When a request was made, with the zone of the machine.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Moment {
    /// Since 1970.
    pub seconds: i64,
    pub offset_seconds: i32,
}

/// The patterns for a date with any time after it, for a time alone, and for seconds since 1970.
pub(super) fn pattern() -> String {
    let month = format!(r"(?i-u:(?:{})[a-z]{{0,6}})\.?", MONTHS.join("|"));
    let weekday = r"(?:(?i-u:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}),? )?";
    let day = "[0-9]{1,2}(?:st|nd|rd|th)?";
    let time =
        r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?(?:[ \x{202f}]?[AaPp][Mm])?(?:Z| ?[+-][0-9]{2}:?[0-9]{2})?";
    let in_digits = "[0-9]{4}[-/][0-9]{2}[-/][0-9]{2}|[0-9]{1,2}[./][0-9]{1,2}[./][0-9]{4}";
    let date = format!("{weekday}(?:{in_digits}|{month} {day},? [0-9]{{4}}|{day} {month},? [0-9]{{4}})");
    let day_after = r"(?:,? \(?(?i-u:(?:mon|tues|wednes|thurs|fri|satur|sun)day))?";
    format!(r"{date}{day_after}(?:\)?(?:T|,? | at ){time})?|{time}|[12][0-9]{{9}}(?:[0-9]{{3}}|\.[0-9]+)?")
}

/// The part of a match that is its date, which may be empty.
pub(super) fn date_in(written: &str) -> &str {
    let Some((before, _)) = written.split_once(':') else { return written };
    before.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches(" at ").trim_end_matches(['T', ' ', ','])
}

/// An agent tells the time in its machine's zone, or in one zone wherever it runs.
pub(super) fn are_both_current((recorded, then): (&str, Moment), (live, now): (&str, Moment)) -> bool {
    let fixed = (-12..=14).map(|hours| hours * 60).chain(ODD_ZONES).map(|minutes| (minutes * 60, minutes * 60));
    let mut zones = [(then.offset_seconds, now.offset_seconds)].into_iter().chain(fixed);
    form(recorded) == form(live)
        && zones.any(|(one, other)| is_current(recorded, then.seconds, one) && is_current(live, now.seconds, other))
}

/// Whether it has a time of day, and how its date is written, with one mark for each number and each word.
fn form(written: &str) -> (bool, Vec<char>) {
    let mark = |c: char| {
        if c.is_ascii_digit() {
            '0'
        } else if c.is_alphabetic() {
            'a'
        } else {
            c
        }
    };
    let mut marks: Vec<_> = date_in(written).chars().map(mark).collect();
    marks.dedup();
    (written.contains(':'), marks)
}

fn is_current(written: &str, now: i64, offset: i32) -> bool {
    let earliest = now - EARLIER_SECONDS;
    if let Some(seconds) =
        written.get(..10).and_then(|digits| digits.parse().ok()).filter(|_| written.starts_with(['1', '2']))
    {
        return (earliest..=now + LATER_SECONDS).contains(&seconds);
    }
    let numbers = |text: &str| -> Vec<i64> {
        text.split(|c: char| !c.is_ascii_digit()).filter_map(|own| own.parse().ok()).collect()
    };
    let date = date_in(written).to_lowercase();
    let clock = written[date.len()..].to_lowercase();
    let is_the_time = match numbers(&clock)[..] {
        [hour, minute, ..] => {
            let is_of_twelve = clock.contains("am") || clock.contains("pm");
            let hour = if is_of_twelve { hour % 12 + 12 * i64::from(clock.contains("pm")) } else { hour };
            let since_earliest = (hour * 3600 + minute * 60 - earliest - i64::from(offset)).rem_euclid(86_400);
            since_earliest <= EARLIER_SECONDS + LATER_SECONDS
        }
        _ => true,
    };
    let mut stated = numbers(&date);
    stated.extend((1..).zip(MONTHS).find(|(_, month)| date.contains(month)).map(|(number, _)| number));
    stated.sort_unstable();
    let is_the_day = |seconds: i64| {
        let day = Offset::UTC.to_datetime(Timestamp::from_second(seconds + i64::from(offset)).unwrap_or_default());
        let mut parts = [day.day().into(), day.month().into(), i64::from(day.year())];
        parts.sort_unstable();
        stated == parts
    };
    is_the_time && (date.is_empty() || is_the_day(now) || is_the_day(earliest))
}

impl From<Moment> for String {
    fn from(moment: Moment) -> Self {
        let offset = Offset::from_seconds(moment.offset_seconds).unwrap_or(Offset::UTC);
        Timestamp::from_second(moment.seconds).unwrap_or_default().display_with_offset(offset).to_string()
    }
}

impl TryFrom<String> for Moment {
    type Error = jiff::Error;

    fn try_from(written: String) -> Result<Self, Self::Error> {
        let offset = jiff::fmt::temporal::Pieces::parse(&written)?.to_numeric_offset().unwrap_or(Offset::UTC);
        Ok(Self { seconds: written.parse::<Timestamp>()?.as_second(), offset_seconds: offset.seconds() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_present_may_differ() {
        let then = Moment::try_from("2026-03-04T15:20:00+01:00".to_owned()).unwrap();
        let now = Moment::try_from("2026-05-09T09:05:30Z".to_owned()).unwrap();
        assert_eq!(Moment::try_from(String::from(then)).unwrap(), then);
        let whole = regex::Regex::new(&format!("^(?:{})$", pattern())).unwrap();
        for (recorded, live, may_differ) in [
            ("2026-03-04", "2026-05-09", true),
            ("2026-03-04 15:19:58.123", "2026-05-09 09:05:29.5", true),
            ("2026-03-04T14:20:00Z", "2026-05-09T09:05:30Z", true),
            ("Wednesday, March 4, 2026 at 9:20 AM", "Saturday, May 9, 2026 at 4:05 AM", true),
            ("04.03.2026", "09.05.2026", true),
            ("3:20 PM", "9:05 AM", true),
            ("1772634000", "1778317530", true),
            ("2026-03-04", "2026-05-12", false),
            ("2025-01-01", "2026-05-09", false),
            ("2026-03-04 10:00", "2026-05-09 11:00", false),
            ("1772634000", "1772634001", false),
        ] {
            assert!(whole.is_match(recorded) && whole.is_match(live), "{recorded}");
            assert_eq!(are_both_current((recorded, then), (live, now)), may_differ, "{recorded} and {live}");
        }
    }

    #[test]
    fn a_date_must_keep_its_form_and_may_be_followed_by_its_weekday() {
        let at = |written: &str| Moment::try_from(written.to_owned()).unwrap();
        let then = ("2027-01-02", at("2027-01-02T12:00:00+00:00"));
        let now = at("2027-01-05T12:00:00+00:00");
        assert!(are_both_current(then, ("2027-01-05", now)));
        assert!(
            !are_both_current(then, ("January 05, 2027", now))
                && !are_both_current(then, (&now.seconds.to_string(), now))
        );
        let found = regex::Regex::new(&pattern()).unwrap().find("Today 2027-01-05 (Tuesday).").unwrap().as_str();
        assert!(are_both_current(("2027-01-02 (Saturday", then.1), (found, now)), "{found}");
    }
}
