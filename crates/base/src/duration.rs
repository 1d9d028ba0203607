//! Durations as Kubernetes' users write them.

use std::time::Duration;

/// `None` for a negative one too.
pub fn parse(text: &str) -> Option<Duration> {
    Some(Duration::from_nanos(nanoseconds(text)?.try_into().ok()?))
}

/// A Go duration: numbers with units, in any order, each with an optional fraction.
pub fn nanoseconds(text: &str) -> Option<i64> {
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if rest.is_empty() || rest == "0" {
        return (rest == "0").then_some(0);
    }
    let numeric = |character: char| character.is_ascii_digit() || character == '.';
    let mut total = 0_i64;
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(|character| !numeric(character))?);
        let (unit, tail) = tail.split_at(tail.find(numeric).unwrap_or(tail.len()));
        let scale = match unit {
            "ns" => 1.,
            "us" | "\u{b5}s" | "\u{3bc}s" => 1e3,
            "ms" => 1e6,
            "s" => 1e9,
            "m" => 60e9,
            "h" => 3600e9,
            _ => return None,
        };
        let part = (number.parse::<f64>().ok()? * scale).round();
        total = total.checked_add((part < i64::MAX as f64).then_some(part as i64)?)?;
        rest = tail;
    }
    Some(sign * total)
}

/// For people: rounded down, such as `45s` or `3h5m`.
pub fn brief(duration: Duration) -> String {
    match duration.as_secs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h{}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d{}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

/// A duration as Go prints it, except that one under a second is still in seconds.
pub fn to_go(duration: Duration) -> String {
    let (hours, minutes) = (duration.as_secs() / 3600, duration.as_secs() / 60 % 60);
    let seconds = Duration::new(duration.as_secs() % 60, duration.subsec_nanos()).as_secs_f64();
    match (hours, minutes) {
        (0, 0) => format!("{seconds}s"),
        (0, _) => format!("{minutes}m{seconds}s"),
        _ => format!("{hours}h{minutes}m{seconds}s"),
    }
}
