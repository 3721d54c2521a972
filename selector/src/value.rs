//! What an expression evaluates to, and how two values of different types compare.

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
    String(&'v str),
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
            (Value::String(left), Value::String(right)) => left == right,
            (Value::Boolean(left), Value::Boolean(right)) => left == right,
            (Value::String(left), Value::Boolean(right)) => left.eq_ignore_ascii_case("true") == right,
            (Value::Boolean(_), Value::String(_)) => return Err(Incomparable),
            (_, Value::Null | Value::Boolean(_)) | (Value::Boolean(_), _) => false,
            _ => self.order(right)? == Some(Ordering::Equal),
        }))
    }

    /// Compares as numbers, even two strings.
    pub fn order(self, right: Value) -> Result<Option<Ordering>, Incomparable> {
        let double = |text| java_number::double(text).map(Number::Double).ok_or(Incomparable);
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

    fn read_same_type(self, text: &str) -> Result<Number, Incomparable> {
        match self {
            Number::Int(_) => java_number::long(text).and_then(|long| long.try_into().ok()).map(Number::Int),
            Number::Long(_) => java_number::long(text).map(Number::Long),
            Number::Double(_) => java_number::double(text).map(Number::Double),
        }
        .ok_or(Incomparable)
    }
}
