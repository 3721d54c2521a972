//! What an expression evaluates to, and how two values of different types compare.

use std::cell::OnceCell;
use std::cmp::Ordering;

use crate::java_number;

/// Java would throw here. That ends the evaluation, and the message does not match.
#[derive(Debug, PartialEq, Eq)]
pub struct Incomparable;

/// SQL's three truth values: `None` is unknown.
pub type Truth = Option<bool>;

#[derive(Clone, Copy)]
pub enum Value<'v> {
    Null,
    Boolean(bool),
    Number(Number),
    String(Text<'v>),
}

#[derive(Clone, Copy)]
pub struct Text<'v> {
    pub text: &'v str,
    readings: Option<&'v Readings>,
}

/// A property of the message at hand.
pub struct Property<'a> {
    text: Option<&'a str>,
    readings: Readings,
}

/// Kept, because a selector can compare 32 KiB of digits with thousands of numbers.
#[derive(Default)]
struct Readings {
    long: OnceCell<Option<i64>>,
    double: OnceCell<Option<f64>>,
}

impl<'a> Property<'a> {
    pub fn new(text: Option<&'a str>) -> Self {
        Self { text, readings: Readings::default() }
    }

    pub fn value(&self) -> Value<'_> {
        self.text.map_or(Value::Null, |text| Value::String(Text { text, readings: Some(&self.readings) }))
    }
}

impl<'v> Text<'v> {
    pub fn literal(text: &'v str) -> Self {
        Self { text, readings: None }
    }

    fn long(self) -> Option<i64> {
        let read = || java_number::long(self.text);
        self.readings.map_or_else(read, |readings| *readings.long.get_or_init(read))
    }

    fn double(self) -> Option<f64> {
        let read = || java_number::double(self.text);
        self.readings.map_or_else(read, |readings| *readings.double.get_or_init(read))
    }
}

/// The width matters, because a string is read as the type of the number that it meets.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    Int(i32),
    Long(i64),
    Double(f64),
}

impl From<Truth> for Value<'_> {
    fn from(truth: Truth) -> Self {
        truth.map_or(Value::Null, Value::Boolean)
    }
}

impl Value<'_> {
    /// Not symmetric, as in Apache: see the cases of null, and of a boolean with a string.
    pub fn equals(self, right: Value) -> Result<Truth, Incomparable> {
        Ok(Some(match (self, right) {
            (Value::Null, Value::Null) => true,
            (Value::Null, _) => return Ok(None),
            (Value::String(left), Value::String(right)) => left.text == right.text,
            (Value::Boolean(left), Value::Boolean(right)) => left == right,
            (Value::String(left), Value::Boolean(right)) => left.text.eq_ignore_ascii_case("true") == right,
            (Value::Boolean(_), Value::String(_)) => return Err(Incomparable),
            (_, Value::Null | Value::Boolean(_)) | (Value::Boolean(_), _) => false,
            _ => self.order(right)? == Some(Ordering::Equal),
        }))
    }

    /// Compares as numbers, even two strings.
    pub fn order(self, right: Value) -> Result<Option<Ordering>, Incomparable> {
        let double = |text: Text| text.double().map(Number::Double).ok_or(Incomparable);
        let (left, right) = match (self, right) {
            (Value::Null, _) | (_, Value::Null) => return Ok(None),
            (Value::Number(left), Value::Number(right)) => (left, right),
            (Value::String(left), Value::Number(right)) => (right.read_same_type(left)?, right),
            (Value::Number(left), Value::String(right)) => (left, left.read_same_type(right)?),
            (Value::String(left), Value::String(right)) => (double(left)?, double(right)?),
            (Value::Boolean(_), _) | (_, Value::Boolean(_)) => return Err(Incomparable),
        };
        Ok(Some(left.order(right)))
    }
}

impl Number {
    pub fn negated(self) -> Number {
        match self {
            Number::Int(number) => Number::Int(number.wrapping_neg()),
            Number::Long(number) => Number::Long(number.wrapping_neg()),
            Number::Double(number) => Number::Double(-number),
        }
    }

    /// As Java's `compareTo`: -0.0 is below 0.0, and NaN equals itself and is above everything else.
    pub fn order(self, right: Number) -> Ordering {
        match (self.as_integer(), right.as_integer()) {
            (Some(left), Some(right)) => left.cmp(&right),
            _ => self.as_double().total_cmp(&right.as_double()),
        }
    }

    fn as_integer(self) -> Option<i64> {
        match self {
            Number::Int(number) => Some(number.into()),
            Number::Long(number) => Some(number),
            Number::Double(_) => None,
        }
    }

    fn as_double(self) -> f64 {
        match self {
            Number::Int(number) => number.into(),
            Number::Long(number) => number as f64,
            Number::Double(number) => number,
        }
    }

    fn read_same_type(self, text: Text) -> Result<Number, Incomparable> {
        match self {
            Number::Int(_) => text.long().and_then(|long| long.try_into().ok()).map(Number::Int),
            Number::Long(_) => text.long().map(Number::Long),
            Number::Double(_) => text.double().map(Number::Double),
        }
        .ok_or(Incomparable)
    }
}
