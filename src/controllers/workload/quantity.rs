//! Resource quantities, such as `500m` and `1Gi`.

/// A quantity in billionths, the finest unit that the API server keeps. `None` if it is malformed or huge.
pub(super) fn nanos(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (number, suffix) =
        unsigned.split_at(unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].iter().position(|unit| *unit == suffix);
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].iter().position(|unit| *unit == suffix);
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
