//! Resource quantities, such as `500m` and `1Gi`.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

/// A quantity in thousandths, rounded away from zero. It is read within 64 bits, so that sums cannot overflow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Millis(pub(crate) i128);

impl Millis {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let nanos = nanos(text)?;
        let size = nanos.unsigned_abs().div_ceil(1_000_000).try_into().unwrap_or(i64::MAX);
        Some(Self(nanos.signum() * i128::from(size)))
    }

    /// With the largest binary suffix that leaves a whole number, if there is one.
    pub(crate) fn in_binary_units(self) -> String {
        let units = BINARY.iter().zip(1..).map(|(suffix, step)| (suffix, 1000i128 << (10 * step)));
        let fitting = units.filter(|(_, unit)| self.0 != 0 && self.0 % unit == 0).last();
        fitting.map_or_else(|| self.to_string(), |(suffix, unit)| format!("{}{suffix}", self.0 / unit))
    }
}

/// As the API server spells it: a whole number, with the largest suffix that leaves one.
impl std::fmt::Display for Millis {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (mut number, mut suffix) = (self.0, "m");
        for larger in &DECIMAL[3..] {
            if number % 1000 != 0 || (number == 0 && suffix.is_empty()) {
                break;
            }
            (number, suffix) = (number / 1000, larger);
        }
        write!(f, "{number}{suffix}")
    }
}

impl Serialize for Millis {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Millis {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text = match serde_json::Value::deserialize(from)? {
            serde_json::Value::String(text) => text,
            number => number.to_string(),
        };
        Self::parse(&text).ok_or_else(|| D::Error::custom("not a quantity"))
    }
}

/// A quantity in billionths, the finest unit that the API server keeps. `None` if it is malformed or huge.
pub(super) fn nanos(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (number, suffix) =
        unsigned.split_at(unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let binary = BINARY.iter().position(|unit| *unit == suffix);
    let decimal = DECIMAL.iter().position(|unit| *unit == suffix);
    let (twos, tens) = match (binary, decimal) {
        (Some(step), _) => (10 * (step + 1), 9),
        (_, Some(step)) => (0, 3 * step as i64),
        _ => (0, 9 + i64::from(suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?)),
    };
    let tens = tens - fraction.len() as i64;
    let (value, scale) =
        (digits.checked_mul(1 << twos)?, 10u128.checked_pow(tens.unsigned_abs().try_into().ok()?)?);
    let value =
        i128::try_from(if tens < 0 { value.div_ceil(scale) } else { value.checked_mul(scale)? }).ok()?;
    Some(if text.starts_with('-') { -value } else { value })
}

/// An amount that keeps the kind of unit of its first part, as a user would expect of `1Gi` and `1Gi`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sum {
    pub(crate) millis: Millis,
    pub(crate) is_binary: bool,
}

impl Sum {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        Some(Self { millis: Millis::parse(text)?, is_binary: text.ends_with('i') })
    }

    pub(crate) fn count(things: usize) -> Self {
        Self { millis: Millis(things as i128 * 1000), is_binary: false }
    }

    pub(crate) fn max(self, other: Self) -> Self {
        if other.millis.0 > self.millis.0 { other } else { self }
    }
}

impl PartialEq for Sum {
    fn eq(&self, other: &Self) -> bool {
        self.millis == other.millis
    }
}

impl std::ops::Add for Sum {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let is_binary = if self.millis.0 == 0 { other.is_binary } else { self.is_binary };
        Self { millis: Millis(self.millis.0 + other.millis.0), is_binary }
    }
}

impl std::iter::Sum for Sum {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), std::ops::Add::add)
    }
}

impl Serialize for Sum {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if self.is_binary { self.millis.in_binary_units().serialize(to) } else { self.millis.serialize(to) }
    }
}

impl<'de> Deserialize<'de> for Sum {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Ok(Self::parse(&String::deserialize(from)?).unwrap_or_default())
    }
}
