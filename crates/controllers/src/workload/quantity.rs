//! Resource quantities, such as `500m` and `1Gi`.

use std::num::IntErrorKind;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

/// Larger quantities are read as this many thousandths, 10³³ units. That leaves room to round one up.
const LARGEST: i128 = 10i128.pow(36);

/// A quantity in thousandths, rounded away from zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Millis(pub(crate) i128);

impl Millis {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let Parts { is_negative, digits, twos, tens } = Parts::parse(text)?;
        let size = scaled(digits, twos, tens + 3).map_or(LARGEST, |size| size.min(LARGEST));
        Some(Self(if is_negative { -size } else { size }))
    }

    /// With the largest binary suffix that leaves a whole number, if there is one.
    pub(crate) fn in_binary_units(self) -> String {
        let units = BINARY.iter().zip(1..).map(|(suffix, step)| (suffix, 1000i128 << (10 * step)));
        let fitting = units.filter(|(_, unit)| self.0 != 0 && self.0 % unit == 0).last();
        fitting.map_or_else(|| self.to_string(), |(suffix, unit)| format!("{}{suffix}", self.0 / unit))
    }
}

/// A quantity that is a ratio, and may be finer than a thousandth.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Fraction(pub(crate) f64);

impl TryFrom<String> for Fraction {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let Parts { is_negative, digits, twos, tens } = Parts::parse(&text).ok_or("not a quantity")?;
        let size = scaled(digits, twos, tens + 9).map_or(f64::INFINITY, |nanos| nanos as f64 / 1e9);
        Ok(Self(if is_negative { -size } else { size }))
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

/// `digits` × 2^`twos` × 10^`tens`.
struct Parts {
    is_negative: bool,
    /// `None` if there are too many.
    digits: Option<u128>,
    twos: usize,
    tens: i64,
}

impl Parts {
    fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (number, suffix) = unsigned
            .split_at(unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits = match format!("{whole}{fraction}").parse::<u128>() {
            Err(error) if *error.kind() == IntErrorKind::PosOverflow => None,
            other => Some(other.ok()?),
        };
        let binary = BINARY.iter().position(|unit| *unit == suffix);
        let decimal = DECIMAL.iter().position(|unit| *unit == suffix);
        let (twos, tens) = match (binary, decimal) {
            (Some(step), _) => (10 * (step + 1), 0),
            (_, Some(step)) => (0, 3 * step as i64 - 9),
            _ => (0, suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into()),
        };
        Some(Self { is_negative: text.starts_with('-'), digits, twos, tens: tens - fraction.len() as i64 })
    }
}

/// Rounded up. `None` if it is too large.
fn scaled(digits: Option<u128>, twos: usize, tens: i64) -> Option<i128> {
    let value = digits?.checked_mul(1 << twos)?;
    let scale = u32::try_from(tens.unsigned_abs()).ok().and_then(|power| 10u128.checked_pow(power));
    let value = match value {
        0 => 0,
        _ if tens < 0 => scale.map_or(1, |scale| value.div_ceil(scale)),
        _ => value.checked_mul(scale?)?,
    };
    value.try_into().ok()
}

/// A quantity in billionths, the finest unit that the API server keeps. `None` if it is malformed or huge.
pub(super) fn nanos(text: &str) -> Option<i128> {
    let Parts { is_negative, digits, twos, tens } = Parts::parse(text)?;
    scaled(digits, twos, tens + 9).map(|size| if is_negative { -size } else { size })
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

    /// It stops at zero.
    pub(crate) fn less(self, other: Self) -> Self {
        Self { millis: Millis(self.millis.0.saturating_sub(other.millis.0).max(0)), ..self }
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
        Self { millis: Millis((self.millis.0 + other.millis.0).clamp(-LARGEST, LARGEST)), is_binary }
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
