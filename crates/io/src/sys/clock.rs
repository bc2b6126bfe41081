//! The wall clock, as the records spell it.

use rook_core::observe::gateway::Moment;
use std::time::SystemTime;

/// Milliseconds since 1970.
pub fn now_ms() -> u64 {
    SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}

/// RFC 3339, from milliseconds since 1970.
pub fn timestamp(millis: u64) -> String {
    format!("{:.3}", jiff::Timestamp::from_millisecond(millis as i64).unwrap_or_default())
}

/// The present, with this machine's zone.
pub(crate) fn moment() -> Moment {
    let now = jiff::ZonedDateTime::now();
    Moment { seconds: now.timestamp().as_second(), offset_seconds: now.offset().seconds() }
}
