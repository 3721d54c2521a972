//! The tree and its evaluation. Chains are lists, so the tree is only as deep as the text nests.
//!
//! Evaluation must skip exactly what Apache skips, since a part that is evaluated can fail the whole.

use std::cmp::Ordering;

use crate::value::{Incomparable, Number, Property, Text, Truth, Value};

#[derive(Clone, Debug)]
pub enum Expr {
    Null,
    Boolean(bool),
    Number(Number),
    String(Box<str>),
    Property(usize),
    Negate(Box<Expr>),
    Not(Box<Expr>),
    All(Vec<Expr>),
    Any(Vec<Expr>),
    /// Each test takes the result of the one before: `a = b IS NULL`.
    Tested(Box<Expr>, Vec<Test>),
}

/// An operator with everything but its left side.
#[derive(Clone, Debug)]
pub enum Test {
    Equal(Expr),
    Order(fn(Ordering) -> bool, Expr),
    Between(Expr, Expr),
    /// Sorted.
    In(Vec<Box<str>>),
    /// Has its own negation, because both forms are false for a missing property.
    Search {
        place: Place,
        needle: Box<str>,
        negated: bool,
    },
    Not,
}

#[derive(Clone, Copy, Debug)]
pub enum Place {
    Anywhere,
    Start,
    End,
}

type Properties<'p, 'a> = &'p [Property<'a>];

impl Expr {
    pub fn then(self, test: Test) -> Expr {
        match (self, test) {
            // Apache finds an empty needle nowhere, negated or not, and does not evaluate the left side.
            (_, Test::Search { needle, .. }) if needle.is_empty() => Expr::Any(Vec::new()),
            (Expr::Tested(subject, mut tests), test) => {
                tests.push(test);
                Expr::Tested(subject, tests)
            }
            (subject, test) => Expr::Tested(Box::new(subject), vec![test]),
        }
    }

    pub fn truth(&self, properties: Properties) -> Result<Truth, Incomparable> {
        self.value(properties).map(truth_of)
    }

    fn value<'v>(&'v self, properties: Properties<'v, '_>) -> Result<Value<'v>, Incomparable> {
        Ok(match self {
            Expr::Null => Value::Null,
            Expr::Boolean(boolean) => Value::Boolean(*boolean),
            Expr::Number(number) => Value::Number(*number),
            Expr::String(text) => Value::String(Text::literal(text)),
            Expr::Property(number) => properties[*number].value(),
            Expr::Negate(operand) => match operand.value(properties)? {
                Value::Number(number) => Value::Number(number.negated()),
                _ => Value::Null,
            },
            Expr::Not(operand) => operand.truth(properties)?.map(|truth| !truth).into(),
            Expr::All(terms) => decided_by(false, terms.iter().map(|term| term.truth(properties)))?.into(),
            Expr::Any(terms) => decided_by(true, terms.iter().map(|term| term.truth(properties)))?.into(),
            Expr::Tested(subject, tests) => {
                let subject = subject.value(properties)?;
                tests.iter().try_fold(subject, |left, test| test.apply(left, properties).map(Value::from))?
            }
        })
    }
}

impl Test {
    fn apply(&self, left: Value, properties: Properties) -> Result<Truth, Incomparable> {
        let ordered = |accepts: fn(Ordering) -> bool, right: &Expr| match left {
            Value::Null => Ok(None),
            _ => Ok(left.order(right.value(properties)?)?.map(accepts)),
        };
        Ok(match (self, left) {
            (Test::Equal(right), _) => left.equals(right.value(properties)?)?,
            (Test::Order(accepts, right), _) => ordered(*accepts, right)?,
            (Test::Between(low, high), _) => {
                let bounds = [(Ordering::is_ge as fn(_) -> _, low), (Ordering::is_le, high)];
                decided_by(false, bounds.into_iter().map(|(accepts, bound)| ordered(accepts, bound)))?
            }
            (Test::In(list), Value::String(Text { text, .. })) => {
                Some(list.binary_search_by(|item| (**item).cmp(text)).is_ok())
            }
            (Test::In(_), _) => None,
            (Test::Search { place, needle, negated }, Value::String(Text { text, .. })) => {
                Some(place.has(text, needle) != *negated)
            }
            (Test::Search { .. }, _) => Some(false),
            (Test::Not, _) => truth_of(left).map(|truth| !truth),
        })
    }
}

impl Place {
    fn has(self, text: &str, needle: &str) -> bool {
        match self {
            Place::Anywhere => text.contains(needle),
            Place::Start => text.starts_with(needle),
            Place::End => text.ends_with(needle),
        }
    }
}

/// A property by itself is never true, even if it says "true".
fn truth_of(value: Value) -> Truth {
    match value {
        Value::Null => None,
        Value::Boolean(boolean) => Some(boolean),
        Value::Number(_) | Value::String(_) => Some(false),
    }
}

/// AND stops at the first false, and OR at the first true.
fn decided_by(decisive: bool, terms: impl Iterator<Item = Result<Truth, Incomparable>>) -> Result<Truth, Incomparable> {
    let mut result = Some(!decisive);
    for term in terms {
        match term? {
            Some(truth) if truth == decisive => return Ok(Some(decisive)),
            Some(_) => {}
            None => result = None,
        }
    }
    Ok(result)
}
