//! Cron schedules, in the syntax that the API server accepts.
//!
//! A slot is any instant at which the zone's clock shows a matching minute. So a time that a clock change skips does
//! not come that day, and one that it repeats comes twice. The cron crates each decide otherwise on some such point.

use jiff::civil::Date;
use jiff::tz::{AmbiguousOffset, TimeZone, TimeZoneDatabase};
use jiff::{SignedDuration, Timestamp};

/// Beyond the longest wait for any date: 29 February, across a century that has none.
const HORIZON_DAYS: usize = 9 * 366;
const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Invalid {
    #[error("there is no time zone called {0:?}; use an IANA name such as Europe/Berlin")]
    Zone(String),
    #[error("{0:?} is not valid; use five fields, or a word such as @daily")]
    Syntax(String),
}

#[derive(Debug)]
pub(super) struct Schedule {
    pub(super) zone: TimeZone,
    rule: Rule,
}

#[derive(Debug)]
enum Rule {
    Every(SignedDuration),
    Calendar(Calendar),
}

#[derive(Debug)]
struct Calendar {
    minutes: Field,
    hours: Field,
    days: Field,
    months: Field,
    weekdays: Field,
}

#[derive(Clone, Copy, Debug, Default)]
struct Field {
    bits: u64,
    is_star: bool,
}

impl Schedule {
    /// A zone in the text wins over `zone`. With neither, it is the machine's.
    pub(super) fn parse(text: &str, zone: Option<&str>) -> Result<Self, Invalid> {
        Self::parse_in(text, zone, TimeZone::system)
    }

    /// With `local` for the machine's zone.
    pub(super) fn parse_in(
        text: &str,
        zone: Option<&str>,
        local: impl FnOnce() -> TimeZone,
    ) -> Result<Self, Invalid> {
        let syntax = || Invalid::Syntax(text.into());
        let (zone, rule) = match text.strip_prefix("TZ=").or_else(|| text.strip_prefix("CRON_TZ=")) {
            Some(rest) => rest.split_once(' ').map(|(zone, rule)| (Some(zone), rule)).ok_or_else(syntax)?,
            None => (zone, text),
        };
        let zone = match zone {
            None | Some("Local") => local(),
            Some("") => TimeZone::UTC,
            Some(name) => TimeZoneDatabase::bundled().get(name).map_err(|_| Invalid::Zone(name.into()))?,
        };
        Ok(Self { zone, rule: Rule::parse(rule.trim()).ok_or_else(syntax)? })
    }

    /// The slots after `time`, earliest first. It ends only if the date never comes.
    pub(super) fn after(&self, time: Timestamp) -> impl Iterator<Item = Timestamp> {
        std::iter::successors(self.next(time), |slot| self.next(*slot))
    }

    /// Whether `time` can be a slot. Any can under `@every`, which counts from the last.
    pub(super) fn may_have(&self, time: Timestamp) -> bool {
        let before = time.checked_sub(SignedDuration::from_secs(1)).ok();
        matches!(self.rule, Rule::Every(_)) || before.and_then(|before| self.next(before)) == Some(time)
    }

    fn next(&self, time: Timestamp) -> Option<Timestamp> {
        match &self.rule {
            Rule::Every(period) => Timestamp::from_second(time.as_second()).ok()?.checked_add(*period).ok(),
            Rule::Calendar(calendar) => {
                // From the day before, since a clock change may repeat the hour before midnight.
                let first = self.zone.to_datetime(time).date().yesterday().ok();
                let days = std::iter::successors(first, |day| day.tomorrow().ok()).take(HORIZON_DAYS);
                let later = |day| calendar.slots(day, &self.zone).filter(|slot| *slot > time).min();
                days.filter(|day| calendar.has(*day)).filter_map(later).take(2).min()
            }
        }
    }

    /// The last slot that is after `since` and not after `now`. Its cost does not depend on how many there are.
    pub(super) fn latest(&self, since: Timestamp, now: Timestamp) -> Option<Timestamp> {
        let slot = match &self.rule {
            Rule::Every(period) => {
                let passed = now.as_second() - since.as_second();
                Timestamp::from_second(now.as_second() - passed % period.as_secs())
                    .ok()
                    .filter(|_| passed > 0)
            }
            Rule::Calendar(calendar) => {
                let last = self.zone.to_datetime(now).date().tomorrow().ok();
                let days = std::iter::successors(last, |day| day.yesterday().ok()).take(HORIZON_DAYS);
                let earlier = |day| calendar.slots(day, &self.zone).filter(|slot| *slot <= now).max();
                days.filter(|day| calendar.has(*day)).filter_map(earlier).take(2).max()
            }
        };
        slot.filter(|slot| *slot > since)
    }
}

impl Rule {
    fn parse(text: &str) -> Option<Self> {
        if let Some(period) = text.strip_prefix("@every ") {
            let seconds = regent_base::duration::nanoseconds(period)? / 1_000_000_000;
            return Some(Self::Every(SignedDuration::from_secs(seconds.max(1))));
        }
        let text = match text {
            "@yearly" | "@annually" => "0 0 1 1 *",
            "@monthly" => "0 0 1 * *",
            "@weekly" => "0 0 * * 0",
            "@daily" | "@midnight" => "0 0 * * *",
            "@hourly" => "0 * * * *",
            fields => fields,
        };
        let [minutes, hours, days, months, weekdays] =
            Vec::from_iter(text.split_whitespace()).try_into().ok()?;
        Some(Self::Calendar(Calendar {
            minutes: Field::parse(minutes, (0, 59), &[])?,
            hours: Field::parse(hours, (0, 23), &[])?,
            days: Field::parse(days, (1, 31), &[])?,
            months: Field::parse(months, (1, 12), &MONTHS)?,
            weekdays: Field::parse(weekdays, (0, 6), &WEEKDAYS)?,
        }))
    }
}

impl Calendar {
    /// As in every cron: if both day fields are restricted, either will do.
    fn has(&self, day: Date) -> bool {
        let matches = [self.days.has(day.day()), self.weekdays.has(day.weekday().to_sunday_zero_offset())];
        let needed = if self.days.is_star || self.weekdays.is_star { 2 } else { 1 };
        self.months.has(day.month()) && matches.into_iter().filter(|it| *it).count() >= needed
    }

    fn slots(&self, day: Date, zone: &TimeZone) -> impl Iterator<Item = Timestamp> {
        let minutes =
            move |hour| (0..60).filter(|it| self.minutes.has(*it)).map(move |it| day.at(hour, it, 0, 0));
        (0..24).filter(|hour| self.hours.has(*hour)).flat_map(minutes).flat_map(|time| {
            let offsets = match zone.to_ambiguous_timestamp(time).offset() {
                AmbiguousOffset::Unambiguous { offset } => [Some(offset), None],
                AmbiguousOffset::Fold { before, after } => [Some(before), Some(after)],
                AmbiguousOffset::Gap { .. } => [None, None],
            };
            offsets.into_iter().filter_map(move |offset| offset?.to_timestamp(time).ok())
        })
    }
}

impl Field {
    /// `names` stand for the values from `min` on.
    fn parse(text: &str, (min, max): (usize, usize), names: &[&str]) -> Option<Self> {
        let value = |word: &str| {
            let named = names.iter().position(|name| name.eq_ignore_ascii_case(word));
            named.map(|place| min + place).or_else(|| word.parse().ok())
        };
        text.split(',').filter(|item| !item.is_empty()).try_fold(Self::default(), |field, item| {
            let (range, step) = match item.split_once('/') {
                Some((range, step)) => (range, Some(step.parse::<usize>().ok().filter(|step| *step > 0)?)),
                None => (item, None),
            };
            let is_star = matches!(range.split('-').next(), Some("*" | "?"));
            let (first, last) = match range.split_once('-') {
                _ if is_star => (min, max),
                Some((first, last)) => (value(first)?, value(last)?),
                None => (value(range)?, step.map_or(value(range)?, |_| max)),
            };
            let step = step.unwrap_or(1);
            (min <= first && first <= last && last <= max).then(|| Self {
                bits: (first..=last).step_by(step).fold(field.bits, |bits, value| bits | 1 << value),
                is_star: field.is_star || (is_star && step == 1),
            })
        })
    }

    fn has(self, value: i8) -> bool {
        self.bits >> value & 1 == 1
    }
}
