//! Parses a path by recursive descent.
//!
//! A parenthesis may open an expression or a predicate, so both are parsed as a [`Term`], and each
//! operator then checks that it has the kind that it needs.

use std::mem;

use super::lexer::{Lexer, Token};
use super::regex::Regex;
use super::tree::{
    Accessor, Comparison, Expr, LAST_LEVEL, Method, Operator, Path, Predicate, Primary, Sign,
    Subscript,
};
use crate::error::{Error, Result, SqlState, bail};
use crate::types::numeric::arithmetic::negate;
use crate::types::{invalid_text, numeric};

/// No tree is taller than this. Each accessor counts as a level.
const MAX_HEIGHT: usize = 1000;
/// Printing adds parentheses, and the text of the tallest tree must still be read.
const MAX_NESTING: usize = 4 * MAX_HEIGHT;
const MAX_REGEXES: usize = 1000;

/// A part of the tree, with its height.
struct Measured<T> {
    node: T,
    height: usize,
}

/// An expression, or a predicate as an expression with no accessors.
type Term = Measured<Expr>;

struct Parser<'a> {
    lexer: Lexer<'a>,
    token: Token<'a>,
    nesting: usize,
    is_in_filter: bool,
    is_in_subscript: bool,
    regexes: Vec<Regex>,
}

pub fn parse(text: &str) -> Result<Path> {
    let mut lexer = Lexer::new(text);
    let token = lexer.next_token()?;
    if token == Token::End {
        return Err(invalid_text("jsonpath", text));
    }
    let mut parser = Parser {
        lexer,
        token,
        nesting: 0,
        is_in_filter: false,
        is_in_subscript: false,
        regexes: Vec::new(),
    };
    let is_strict = !parser.take("lax")? && parser.take("strict")?;
    let term = parser.disjunction()?;
    if parser.token != Token::End {
        return Err(parser.syntax_error());
    }
    Ok(Path {
        is_strict,
        expr: term.node,
        regexes: parser.regexes,
    })
}

fn too_deep() -> Error {
    SqlState::STATEMENT_TOO_COMPLEX.error("jsonpath is nested too deeply")
}

/// Makes the term whose tallest child has this height.
fn above(child_height: usize, node: impl Into<Expr>) -> Result<Term> {
    if child_height >= MAX_HEIGHT {
        return Err(too_deep());
    }
    Ok(Term {
        node: node.into(),
        height: child_height + 1,
    })
}

fn predicate_above(child_height: usize, predicate: Predicate) -> Result<Term> {
    above(child_height, Primary::Predicate(Box::new(predicate)))
}

fn is_predicate(expr: &Expr) -> bool {
    matches!(expr.primary, Primary::Predicate(_)) && expr.accessors.is_empty()
}

impl<'a> Parser<'a> {
    fn syntax_error(&self) -> Error {
        self.lexer.error("syntax error")
    }

    fn advance(&mut self) -> Result<Token<'a>> {
        let next = self.lexer.next_token()?;
        Ok(mem::replace(&mut self.token, next))
    }

    /// Takes this symbol or keyword if it comes next, and says whether it did.
    fn take(&mut self, wanted: &str) -> Result<bool> {
        let is_next = match &self.token {
            Token::Symbol(symbol) => *symbol == wanted,
            // An escape can put a symbol's characters in a word.
            Token::Word(word) => {
                wanted.starts_with(char::is_alphabetic) && word.eq_ignore_ascii_case(wanted)
            }
            _ => false,
        };
        if is_next {
            self.advance()?;
        }
        Ok(is_next)
    }

    fn expect(&mut self, wanted: &str) -> Result<()> {
        if !self.take(wanted)? {
            return Err(self.syntax_error());
        }
        Ok(())
    }

    fn take_string(&mut self) -> Result<Option<String>> {
        let Token::String(text) = &mut self.token else {
            return Ok(None);
        };
        let text = mem::take(text);
        self.advance()?;
        Ok(Some(text))
    }

    fn expect_string(&mut self) -> Result<String> {
        self.take_string()?.ok_or_else(|| self.syntax_error())
    }

    fn expression_of(&self, term: Term) -> Result<Expr> {
        if is_predicate(&term.node) {
            return Err(self.syntax_error());
        }
        Ok(term.node)
    }

    fn predicate_of(&self, term: Term) -> Result<Box<Predicate>> {
        match term.node.primary {
            Primary::Predicate(predicate) if term.node.accessors.is_empty() => Ok(predicate),
            _ => Err(self.syntax_error()),
        }
    }

    #[recursive::recursive]
    fn nested(&mut self, parse: fn(&mut Self) -> Result<Term>) -> Result<Term> {
        if self.nesting == MAX_NESTING {
            return Err(too_deep());
        }
        self.nesting += 1;
        let term = parse(self)?;
        self.nesting -= 1;
        Ok(term)
    }

    fn parenthesized(&mut self) -> Result<Term> {
        self.expect("(")?;
        let term = self.nested(Self::disjunction)?;
        self.expect(")")?;
        Ok(term)
    }

    fn disjunction(&mut self) -> Result<Term> {
        let mut left = self.conjunction()?;
        while self.take("||")? {
            let right = self.conjunction()?;
            let height = left.height.max(right.height);
            let either = Predicate::Or(self.predicate_of(left)?, self.predicate_of(right)?);
            left = predicate_above(height, either)?;
        }
        Ok(left)
    }

    fn conjunction(&mut self) -> Result<Term> {
        let mut left = self.condition()?;
        while self.take("&&")? {
            let right = self.condition()?;
            let height = left.height.max(right.height);
            let both = Predicate::And(self.predicate_of(left)?, self.predicate_of(right)?);
            left = predicate_above(height, both)?;
        }
        Ok(left)
    }

    fn condition(&mut self) -> Result<Term> {
        if self.take("!")? {
            let operand = if self.take("exists")? {
                self.exists()?
            } else {
                self.parenthesized()?
            };
            return predicate_above(operand.height, Predicate::Not(self.predicate_of(operand)?));
        }
        if self.take("exists")? {
            return self.exists();
        }
        let left = self.sum()?;
        if self.take("starts")? {
            return self.starts_with(left);
        }
        if self.take("like_regex")? {
            return self.like_regex(left);
        }
        for comparison in Comparison::ALL {
            if self.take(comparison.symbol())? {
                let right = self.sum()?;
                let height = left.height.max(right.height);
                let left = self.expression_of(left)?;
                let right = self.expression_of(right)?;
                return predicate_above(height, Predicate::Comparison(left, comparison, right));
            }
        }
        Ok(left)
    }

    fn exists(&mut self) -> Result<Term> {
        let operand = self.parenthesized()?;
        predicate_above(
            operand.height,
            Predicate::Exists(self.expression_of(operand)?),
        )
    }

    fn starts_with(&mut self, whole: Term) -> Result<Term> {
        self.expect("with")?;
        if !matches!(self.token, Token::String(_) | Token::Variable(_)) {
            return Err(self.syntax_error());
        }
        let prefix = Expr::from(self.primary()?);
        predicate_above(
            whole.height,
            Predicate::StartsWith(self.expression_of(whole)?, prefix),
        )
    }

    fn like_regex(&mut self, text: Term) -> Result<Term> {
        let pattern = self.expect_string()?;
        let flags = if self.take("flag")? {
            self.expect_string()?
        } else {
            String::new()
        };
        let index = self.regexes.len();
        if index == MAX_REGEXES {
            bail!(
                PROGRAM_LIMIT_EXCEEDED,
                "jsonpath has more than {MAX_REGEXES} regular expressions"
            );
        }
        self.regexes.push(Regex::new(pattern, &flags)?);
        predicate_above(
            text.height,
            Predicate::LikeRegex(self.expression_of(text)?, index),
        )
    }

    fn sum(&mut self) -> Result<Term> {
        self.arithmetic(&[Operator::Add, Operator::Subtract], Self::product)
    }

    fn product(&mut self) -> Result<Term> {
        let operators = [Operator::Multiply, Operator::Divide, Operator::Remainder];
        self.arithmetic(&operators, Self::signed)
    }

    fn arithmetic(
        &mut self,
        operators: &[Operator],
        operand: fn(&mut Self) -> Result<Term>,
    ) -> Result<Term> {
        let mut left = operand(self)?;
        while let Some(&operator) = operators
            .iter()
            .find(|operator| self.token == Token::Symbol(operator.symbol()))
        {
            self.advance()?;
            let right = operand(self)?;
            let height = left.height.max(right.height);
            let first = Box::new(self.expression_of(left)?);
            let second = Box::new(self.expression_of(right)?);
            left = above(height, Primary::Arithmetic(first, operator, second))?;
        }
        Ok(left)
    }

    fn signed(&mut self) -> Result<Term> {
        let sign = match self.token {
            Token::Symbol("+") => Sign::Plus,
            Token::Symbol("-") => Sign::Minus,
            _ => return self.accessed(),
        };
        self.advance()?;
        let mut operand = self.nested(Self::signed)?;
        if let Primary::Number(number) = &mut operand.node.primary
            && operand.node.accessors.is_empty()
        {
            if sign == Sign::Minus {
                *number = negate(number);
            }
            return Ok(operand);
        }
        above(
            operand.height,
            Primary::Signed(sign, Box::new(self.expression_of(operand)?)),
        )
    }

    /// Parses a primary or a term in parentheses, and the accessors after it.
    fn accessed(&mut self) -> Result<Term> {
        let mut term = if self.token == Token::Symbol("(") {
            self.parenthesized()?
        } else {
            above(0, self.primary()?)?
        };
        if is_predicate(&term.node) && self.take("is")? {
            self.expect("unknown")?;
            return predicate_above(term.height, Predicate::IsUnknown(self.predicate_of(term)?));
        }
        while let Some(accessor) = self.accessor()? {
            term.node.accessors.push(accessor.node);
            term = above(term.height.max(accessor.height), term.node)?;
        }
        Ok(term)
    }

    fn primary(&mut self) -> Result<Primary> {
        let primary = match &mut self.token {
            Token::Symbol("$") => Primary::Root,
            Token::Symbol("@") if self.is_in_filter => Primary::Current,
            Token::Symbol("@") => bail!(SYNTAX_ERROR, "@ is not allowed in root expressions"),
            Token::String(text) => Primary::String(mem::take(text)),
            Token::Variable(name) => Primary::Variable(mem::take(name)),
            Token::Number(digits) => Primary::Number(numeric::parse(digits)?),
            // Unlike the other keywords, these three must be in lower case.
            Token::Word(word) if word == "null" => Primary::Null,
            Token::Word(word) if word == "true" => Primary::Boolean(true),
            Token::Word(word) if word == "false" => Primary::Boolean(false),
            Token::Word(word) if word.eq_ignore_ascii_case("last") => {
                if !self.is_in_subscript {
                    bail!(SYNTAX_ERROR, "LAST is allowed only in array subscripts");
                }
                Primary::Last
            }
            _ => return Err(self.syntax_error()),
        };
        self.advance()?;
        Ok(primary)
    }

    fn accessor(&mut self) -> Result<Option<Measured<Accessor>>> {
        if self.take(".")? {
            let node = self.dotted()?;
            return Ok(Some(Measured { node, height: 0 }));
        }
        if self.take("[")? {
            let accessor = self.subscripts()?;
            self.expect("]")?;
            return Ok(Some(accessor));
        }
        if self.take("?")? {
            let was_in_filter = mem::replace(&mut self.is_in_filter, true);
            let condition = self.parenthesized()?;
            self.is_in_filter = was_in_filter;
            let height = condition.height;
            let node = Accessor::Filter(self.predicate_of(condition)?);
            return Ok(Some(Measured { node, height }));
        }
        Ok(None)
    }

    /// Parses what follows a dot.
    fn dotted(&mut self) -> Result<Accessor> {
        if self.take("*")? {
            return Ok(Accessor::AllMembers);
        }
        if self.take("**")? {
            return self.descendants();
        }
        let Token::Word(word) = &mut self.token else {
            return self.expect_string().map(Accessor::Member);
        };
        let name = mem::take(word);
        self.advance()?;
        if !self.take("(")? {
            return Ok(Accessor::Member(name));
        }
        let is_named = |method: &Method| name.eq_ignore_ascii_case(method.name());
        let accessor = match Method::ALL.into_iter().find(is_named) {
            Some(method) => Accessor::Method(method),
            None if name.eq_ignore_ascii_case("datetime") => {
                Accessor::Datetime(self.take_string()?)
            }
            None => return Err(self.syntax_error()),
        };
        self.expect(")")?;
        Ok(accessor)
    }

    fn descendants(&mut self) -> Result<Accessor> {
        let mut first_level = 0;
        let mut last_level = LAST_LEVEL;
        if self.take("{")? {
            first_level = self.level()?;
            last_level = if self.take("to")? {
                self.level()?
            } else {
                first_level
            };
            self.expect("}")?;
        }
        Ok(Accessor::Descendants {
            first_level,
            last_level,
        })
    }

    fn level(&mut self) -> Result<u32> {
        if self.take("last")? {
            return Ok(LAST_LEVEL);
        }
        let digits = match self.token {
            Token::Number(digits) if digits.bytes().all(|byte| byte.is_ascii_digit()) => digits,
            _ => return Err(self.syntax_error()),
        };
        let Ok(level) = digits.parse::<i32>() else {
            bail!(
                NUMERIC_VALUE_OUT_OF_RANGE,
                "value \"{digits}\" is out of range for type integer"
            );
        };
        self.advance()?;
        Ok(level.unsigned_abs())
    }

    /// Parses what stands between square brackets.
    fn subscripts(&mut self) -> Result<Measured<Accessor>> {
        let mut height = 0;
        if self.take("*")? {
            let node = Accessor::AllElements;
            return Ok(Measured { node, height });
        }
        let was_in_subscript = mem::replace(&mut self.is_in_subscript, true);
        let mut subscripts = Vec::new();
        while subscripts.is_empty() || self.take(",")? {
            let from = self.nested(Self::sum)?;
            height = height.max(from.height);
            let from = self.expression_of(from)?;
            let mut to = None;
            if self.take("to")? {
                let end = self.nested(Self::sum)?;
                height = height.max(end.height);
                to = Some(self.expression_of(end)?);
            }
            subscripts.push(Subscript { from, to });
        }
        self.is_in_subscript = was_in_subscript;
        let node = Accessor::Elements(subscripts);
        Ok(Measured { node, height })
    }
}
