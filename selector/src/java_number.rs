//! Strings to numbers by the rules of Java 17's `Long.valueOf` and `Double.valueOf`, which are not Rust's.

/// The zero of each script whose digits fit in one UTF-16 unit. Java's integers take them all.
const ZEROS: [u32; 37] = [
    0x0030, 0x0660, 0x06F0, 0x07C0, 0x0966, 0x09E6, 0x0A66, 0x0AE6, 0x0B66, 0x0BE6, 0x0C66, 0x0CE6, 0x0D66, 0x0DE6,
    0x0E50, 0x0ED0, 0x0F20, 0x1040, 0x1090, 0x17E0, 0x1810, 0x1946, 0x19D0, 0x1A80, 0x1A90, 0x1B50, 0x1BB0, 0x1C40,
    0x1C50, 0xA620, 0xA8D0, 0xA900, 0xA9D0, 0xA9F0, 0xAA50, 0xABF0, 0xFF10,
];

/// Spelled out because `f64::NAN` promises no sign, and the sign decides where it sorts.
const POSITIVE_NAN: f64 = f64::from_bits(0x7FF8 << 48);
const FRACTION_BITS: i64 = 52;
/// The smallest double is two to this power.
const MIN_EXPONENT: i64 = -1074;
const MAX_EXPONENT: i64 = 1023;

pub fn long(text: &str) -> Option<i64> {
    let (sign, digits) = split_sign(text);
    if digits.is_empty() {
        return None;
    }
    digits.chars().try_fold(0_i64, |total, character| {
        let digit = ZEROS.iter().map(|zero| u32::from(character).wrapping_sub(*zero)).find(|digit| *digit < 10)?;
        total.checked_mul(10)?.checked_add(i64::from(sign) * i64::from(digit))
    })
}

pub fn double(text: &str) -> Option<f64> {
    let (sign, text) = split_sign(text.trim_matches(|character| character <= ' '));
    let digits = text.strip_suffix(['f', 'F', 'd', 'D']).unwrap_or(text);
    let magnitude = match digits.as_bytes() {
        _ if text == "NaN" => return Some(POSITIVE_NAN),
        _ if text == "Infinity" => f64::INFINITY,
        [b'0', b'x' | b'X', ..] => hex_double(&digits[2..])?,
        [b'0'..=b'9' | b'.', ..] => digits.parse().ok()?,
        _ => return None,
    };
    Some(f64::from(sign) * magnitude)
}

fn split_sign(text: &str) -> (i8, &str) {
    match text.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    }
}

/// Reads the `1.8p3` of `0x1.8p3`.
fn hex_double(text: &str) -> Option<f64> {
    let (digits, power) = text.split_once(['p', 'P'])?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let (power_sign, power) = split_sign(power);
    if power.is_empty() || (whole.is_empty() && fraction.is_empty()) {
        return None;
    }
    let power =
        power.chars().try_fold(0_u32, |total, c| Some(total.saturating_mul(10).saturating_add(c.to_digit(10)?)))?;
    let mut exponent = i64::from(power_sign) * i64::from(power) - 4 * fraction.len() as i64;
    let mut mantissa = 0_u64;
    for character in whole.chars().chain(fraction.chars()) {
        let digit = u64::from(character.to_digit(16)?);
        if mantissa.leading_zeros() >= 4 {
            mantissa = mantissa << 4 | digit;
        } else {
            // A digit this far down can only break a tie in rounding.
            mantissa |= u64::from(digit != 0);
            exponent += 4;
        }
    }
    Some(nearest_double(mantissa, exponent))
}

/// `mantissa` times two to the `exponent`, with ties going to even.
fn nearest_double(mantissa: u64, exponent: i64) -> f64 {
    let Some(top_bit) = mantissa.checked_ilog2() else { return 0.0 };
    let top_exponent = exponent + i64::from(top_bit);
    if top_exponent > MAX_EXPONENT {
        return f64::INFINITY;
    } else if top_exponent < MIN_EXPONENT - 1 {
        return 0.0;
    }
    let last_exponent = (top_exponent - FRACTION_BITS).max(MIN_EXPONENT);
    // The upper half holds the bits that a double has room for.
    let aligned = u128::from(mantissa) << (64 + exponent - last_exponent);
    let (kept, dropped) = ((aligned >> 64) as u64, aligned as u64);
    let rounded = kept + u64::from((dropped, kept & 1) > (1 << 63, 0));
    // Adding carries the leading bit, and any overflow from rounding, into the exponent field.
    f64::from_bits((((last_exponent - MIN_EXPONENT) as u64) << FRACTION_BITS) + rounded)
}
