//! Flag values, read as Go's pflag reads them.

use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use crate::duration::nanoseconds;

/// What is wrong with a value, and what to write instead.
pub type Fix = String;

/// The type of a flag's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Bool,
    Int,
    Float,
    Duration,
    Text,
    /// Comma-separated, and repeats add up.
    List,
}

/// Every value that one flag was given, in order. For all but lists, the last one counts.
#[derive(Clone, Copy)]
pub struct Given<'a>(pub &'a [String]);

impl<'a> Given<'a> {
    /// Checks every value, including those that a later one overrides.
    pub fn validate(self, kind: Kind) -> Result<(), Fix> {
        self.0.chunks(1).map(Given).try_for_each(|one| match kind {
            Kind::Bool => one.bool().map(drop),
            Kind::Int => one.int(i32::MIN..=i32::MAX).map(drop),
            Kind::Float => one.float().map(drop),
            Kind::Duration => one.signed_duration().map(drop),
            Kind::Text => Ok(()),
            Kind::List => one.list().map(drop),
        })
    }

    pub fn text(self) -> &'a str {
        self.0.last().map_or("", String::as_str)
    }

    pub fn optional(self) -> Option<String> {
        Some(self.text().to_owned()).filter(|text| !text.is_empty())
    }

    pub fn path(self) -> Option<PathBuf> {
        self.optional().map(PathBuf::from)
    }

    pub fn invalid(self, fix: impl Display) -> Fix {
        invalid(self.text(), fix)
    }

    pub fn bool(self) -> Result<bool, Fix> {
        boolean(self.text())
    }

    pub fn int<T>(self, range: std::ops::RangeInclusive<T>) -> Result<T, Fix>
    where
        T: TryFrom<i64> + PartialOrd + Display,
    {
        integer(self.text())
            .and_then(|number| T::try_from(number).ok())
            .filter(|number| range.contains(number))
            .ok_or_else(|| {
                self.invalid(format!("use a whole number from {} to {}", range.start(), range.end()))
            })
    }

    pub fn float(self) -> Result<f64, Fix> {
        let number = self.text().parse().ok().filter(|number: &f64| number.is_finite());
        number.ok_or_else(|| self.invalid("use a number such as 20 or 0.5"))
    }

    pub fn duration(self) -> Result<Duration, Fix> {
        let nanoseconds = u64::try_from(self.signed_duration()?);
        nanoseconds.map(Duration::from_nanos).map_err(|_| self.invalid("use a duration that is not negative"))
    }

    /// A duration above zero.
    pub fn period(self) -> Result<Duration, Fix> {
        Some(self.duration()?)
            .filter(|time| !time.is_zero())
            .ok_or_else(|| self.invalid("use a duration above zero"))
    }

    pub fn one_of(self, allowed: &[&str], fix: &str) -> Result<(), Fix> {
        if allowed.contains(&self.text()) { Ok(()) } else { Err(self.invalid(fix)) }
    }

    fn signed_duration(self) -> Result<i64, Fix> {
        nanoseconds(self.text())
            .ok_or_else(|| self.invalid("use a duration with units, such as 500ms or 1h30m"))
    }

    pub fn list(self) -> Result<Vec<String>, Fix> {
        let records = self.0.iter().filter(|value| !value.is_empty());
        let lists = records.map(|value| fields(value).ok_or_else(|| invalid(value, "close every quote")));
        Ok(lists.collect::<Result<Vec<_>, _>>()?.concat())
    }

    pub fn parsed_list<T: FromStr<Err: Display>>(self) -> Result<Vec<T>, Fix> {
        self.list()?.iter().map(|item| item.parse().map_err(|fix| invalid(item, fix))).collect()
    }
}

pub fn invalid(value: &str, fix: impl Display) -> Fix {
    format!("{value:?} is not valid; {fix}")
}

pub fn boolean(text: &str) -> Result<bool, Fix> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
        _ => Err(invalid(text, "use true or false")),
    }
}

fn signed(text: &str) -> (i64, &str) {
    text.strip_prefix('-').map_or((1, text.strip_prefix('+').unwrap_or(text)), |rest| (-1, rest))
}

/// A Go integer literal, so a leading zero means octal.
fn integer(text: &str) -> Option<i64> {
    let (sign, text) = signed(text);
    if text.split('_').any(str::is_empty) || text.contains(['+', '-']) {
        return None;
    }
    let text = text.replace('_', "").to_ascii_lowercase();
    let prefixed = [("0x", 16), ("0o", 8), ("0b", 2)].into_iter();
    let prefixed = prefixed.filter_map(|(prefix, radix)| Some((text.strip_prefix(prefix)?, radix))).next();
    let (digits, radix) = prefixed.unwrap_or((&text, if text.starts_with('0') { 8 } else { 10 }));
    Some(sign * i64::from_str_radix(digits, radix).ok()?)
}

/// One CSV record: quotes protect commas, and a doubled quote stands for one.
pub fn fields(record: &str) -> Option<Vec<String>> {
    let (mut fields, mut field, mut quoted) = (Vec::new(), String::new(), false);
    let mut characters = record.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '"' if quoted && characters.next_if_eq(&'"').is_some() => field.push('"'),
            '"' => quoted = !quoted,
            ',' if !quoted => fields.push(std::mem::take(&mut field)),
            _ => field.push(character),
        }
    }
    fields.push(field);
    (!quoted).then_some(fields)
}
