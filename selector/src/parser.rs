//! Tokens to a tree, by recursive descent, with the type checks that Apache makes while it parses.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use crate::error::{Cause, Fault};
use crate::expr::{Expr, Place, Test};
use crate::lexer::{Kind, Lexer, Token};
use crate::value::Number;
use crate::{MAX_NESTING, MAX_TEXT_BYTES, Names};

pub fn parse(text: &str) -> Result<(Expr, Names), Fault> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(Cause::TooLong.at(MAX_TEXT_BYTES));
    }
    let mut lexer = Lexer::new(text);
    let next = lexer.next_token()?;
    let mut parser = Parser { lexer, next, depth: 0, names: BTreeMap::new() };
    // Like Apache, this ignores whatever follows a complete condition.
    let tree = condition(parser.disjunction()?, next.offset)?;
    Ok((tree, parser.names.into_iter().map(|(name, number)| (name.into(), number)).collect()))
}

struct Parser<'t> {
    lexer: Lexer<'t>,
    next: Token<'t>,
    depth: usize,
    names: BTreeMap<&'t str, usize>,
}

type Rule<'t> = fn(&mut Parser<'t>) -> Result<Expr, Fault>;

impl<'t> Parser<'t> {
    fn disjunction(&mut self) -> Result<Expr, Fault> {
        self.chain(Kind::Or, Self::conjunction, Expr::Any)
    }

    fn conjunction(&mut self) -> Result<Expr, Fault> {
        self.chain(Kind::And, Self::equality, Expr::All)
    }

    fn chain(&mut self, operator: Kind, term: Rule<'t>, join: fn(Vec<Expr>) -> Expr) -> Result<Expr, Fault> {
        let start = self.next.offset;
        let first = term(self)?;
        if self.next.kind != operator {
            return Ok(first);
        }
        let mut terms = vec![condition(first, start)?];
        while self.accept(operator)? {
            let start = self.next.offset;
            terms.push(condition(term(self)?, start)?);
        }
        Ok(join(terms))
    }

    fn equality(&mut self) -> Result<Expr, Fault> {
        let start = self.next.offset;
        let mut left = self.comparison()?;
        while let Kind::Is | Kind::Equal | Kind::NotEqual = self.next.kind {
            let operator = self.advance()?.kind;
            let (negated, right) = if operator == Kind::Is {
                let negated = self.accept(Kind::Not)?;
                self.expect(Kind::Null, "NULL")?;
                (negated, Expr::Null)
            } else {
                let right = self.comparison()?;
                check_equatable(&left, &right).map_err(|cause| cause.at(start))?;
                (operator == Kind::NotEqual, right)
            };
            left = left.then(Test::Equal(right));
            if negated {
                left = left.then(Test::Not);
            }
        }
        Ok(left)
    }

    fn comparison(&mut self) -> Result<Expr, Fault> {
        let start = self.next.offset;
        let mut left = self.unary()?;
        loop {
            let negated = self.accept(Kind::Not)?;
            let test = match self.next.kind {
                Kind::Contains => self.search(Place::Anywhere, negated)?,
                Kind::StartsWith => self.search(Place::Start, negated)?,
                Kind::EndsWith => self.search(Place::End, negated)?,
                Kind::Between => self.bounds(negated)?,
                Kind::In if matches!(left, Expr::Property(_)) => self.list()?,
                Kind::In => return Err(Cause::Expected("a property before IN").at(start)),
                _ if negated => return Err(self.expected("BETWEEN, IN, CONTAINS, STARTSWITH or ENDSWITH")),
                Kind::Less => self.order(Ordering::is_lt)?,
                Kind::LessOrEqual => self.order(Ordering::is_le)?,
                Kind::Greater => self.order(Ordering::is_gt)?,
                Kind::GreaterOrEqual => self.order(Ordering::is_ge)?,
                _ => return Ok(left),
            };
            left = match test {
                Test::Order(..) | Test::Between(..) => orderable(left, start)?,
                _ => left,
            };
            left = match test {
                Test::Between(..) | Test::In(_) if negated => left.then(test).then(Test::Not),
                _ => left.then(test),
            };
        }
    }

    fn order(&mut self, accepts: fn(Ordering) -> bool) -> Result<Test, Fault> {
        self.advance()?;
        Ok(Test::Order(accepts, self.bound()?))
    }

    fn bounds(&mut self, negated: bool) -> Result<Test, Fault> {
        let start = self.advance()?.offset;
        let low = self.bound()?;
        self.expect(Kind::And, "AND")?;
        let high = self.bound()?;
        match (&low, &high) {
            (Expr::Number(low), Expr::Number(high)) if !negated && low.order(*high).is_gt() => {
                Err(Cause::ReversedBounds.at(start))
            }
            _ => Ok(Test::Between(low, high)),
        }
    }

    fn bound(&mut self) -> Result<Expr, Fault> {
        let start = self.next.offset;
        orderable(self.unary()?, start)
    }

    fn search(&mut self, place: Place, negated: bool) -> Result<Test, Fault> {
        self.advance()?;
        Ok(Test::Search { place, needle: self.string()?, negated })
    }

    fn list(&mut self) -> Result<Test, Fault> {
        self.advance()?;
        self.expect(Kind::Open, "an opening parenthesis")?;
        let mut list = vec![self.string()?];
        while self.accept(Kind::Comma)? {
            list.push(self.string()?);
        }
        self.expect(Kind::Close, "a comma or a closing parenthesis")?;
        list.sort_unstable();
        Ok(Test::In(list))
    }

    fn unary(&mut self) -> Result<Expr, Fault> {
        let Token { kind, text, offset } = self.next;
        let leaf = match kind {
            Kind::Plus => return self.nested(Self::unary),
            Kind::Minus => return Ok(Expr::Negate(Box::new(self.nested(Self::unary)?))),
            Kind::Not => return self.nested(Self::negation),
            Kind::Open => return self.nested(Self::group),
            Kind::String => return self.string().map(Expr::String),
            Kind::Name => {
                let unused = self.names.len();
                Expr::Property(*self.names.entry(text).or_insert(unused))
            }
            Kind::Integer => Expr::Number(integer(text).ok_or(Cause::IntegerRange.at(offset))?),
            Kind::Decimal => Expr::Number(decimal(text).ok_or(Cause::DecimalRange.at(offset))?),
            Kind::True | Kind::False => Expr::Boolean(kind == Kind::True),
            Kind::Null => Expr::Null,
            _ => return Err(self.expected("a property or a value")),
        };
        self.advance()?;
        Ok(leaf)
    }

    /// Passes the token that opens a level, and parses what is inside.
    fn nested(&mut self, inside: Rule<'t>) -> Result<Expr, Fault> {
        if self.depth == MAX_NESTING {
            return Err(Cause::TooDeep.at(self.next.offset));
        }
        self.advance()?;
        self.depth += 1;
        let expr = inside(self);
        self.depth -= 1;
        expr
    }

    fn negation(&mut self) -> Result<Expr, Fault> {
        let start = self.next.offset;
        Ok(Expr::Not(Box::new(condition(self.unary()?, start)?)))
    }

    fn group(&mut self) -> Result<Expr, Fault> {
        let expr = self.disjunction()?;
        self.expect(Kind::Close, "a closing parenthesis")?;
        Ok(expr)
    }

    fn string(&mut self) -> Result<Box<str>, Fault> {
        let quoted = self.expect(Kind::String, "a quoted string")?.text;
        Ok(quoted[1..quoted.len() - 1].replace("''", "'").into())
    }

    fn advance(&mut self) -> Result<Token<'t>, Fault> {
        Ok(std::mem::replace(&mut self.next, self.lexer.next_token()?))
    }

    fn accept(&mut self, kind: Kind) -> Result<bool, Fault> {
        if self.next.kind == kind { self.advance().map(|_| true) } else { Ok(false) }
    }

    fn expect(&mut self, kind: Kind, name: &'static str) -> Result<Token<'t>, Fault> {
        if self.next.kind == kind { self.advance() } else { Err(self.expected(name)) }
    }

    fn expected(&self, name: &'static str) -> Fault {
        Cause::Expected(name).at(self.next.offset)
    }
}

fn integer(text: &str) -> Option<Number> {
    // The size decides the type, and the suffix does not.
    let long: i64 = text.trim_end_matches(['l', 'L']).parse().ok()?;
    Some(i32::try_from(long).map_or(Number::Long(long), Number::Int))
}

fn decimal(text: &str) -> Option<Number> {
    // Apache's range check starts at the smallest positive double, so it refuses 0.0.
    text.parse().ok().filter(|double: &f64| double.is_finite() && *double > 0.0).map(Number::Double)
}

fn condition(expr: Expr, offset: usize) -> Result<Expr, Fault> {
    match expr {
        Expr::Number(_) | Expr::String(_) | Expr::Negate(_) => Err(Cause::Expected("a condition").at(offset)),
        _ => Ok(expr),
    }
}

fn orderable(expr: Expr, offset: usize) -> Result<Expr, Fault> {
    match expr {
        Expr::Number(_) | Expr::Property(_) | Expr::Negate(_) => Ok(expr),
        _ => Err(Cause::NotOrdered.at(offset)),
    }
}

fn check_equatable(left: &Expr, right: &Expr) -> Result<(), Cause> {
    match (left, right) {
        (Expr::Null, _) | (_, Expr::Null) => Err(Cause::EqualsNull),
        (Expr::Boolean(_), Expr::Number(_) | Expr::String(_)) => Err(Cause::BooleanWithLiteral),
        _ => Ok(()),
    }
}
