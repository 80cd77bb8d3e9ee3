//! Prints a path as PostgreSQL does, with more parentheses only where its meaning needs them.

use std::fmt;

use super::regex::Regex;
use super::tree::{Accessor, Expr, LAST_LEVEL, Operator, Path, Predicate, Primary, Subscript};
use crate::types::{json, numeric};

/// An operand is put in parentheses unless it binds more tightly than its operator.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Precedence {
    /// The operand is already set apart, as a subscript is.
    Delimited,
    Or,
    And,
    Comparison,
    Sum,
    Product,
    Sign,
    /// This comes last since PostgreSQL puts its operand in parentheses, but not it within `&&`.
    LikeRegex,
    Primary,
}

struct Printer<'a, 'f> {
    out: &'a mut fmt::Formatter<'f>,
    regexes: &'a [Regex],
}

impl fmt::Display for Path {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_strict {
            out.write_str("strict ")?;
        }
        let regexes = &self.regexes;
        // An operator at the top is always in parentheses.
        Printer { out, regexes }.expr(&self.expr, Precedence::LikeRegex)
    }
}

fn precedence_of(primary: &Primary) -> Precedence {
    match primary {
        Primary::Arithmetic(_, Operator::Add | Operator::Subtract, _) => Precedence::Sum,
        Primary::Arithmetic(..) => Precedence::Product,
        Primary::Signed(..) => Precedence::Sign,
        Primary::Predicate(predicate) => precedence_of_predicate(predicate),
        _ => Precedence::Primary,
    }
}

fn precedence_of_predicate(predicate: &Predicate) -> Precedence {
    match predicate {
        Predicate::Or(..) => Precedence::Or,
        Predicate::And(..) => Precedence::And,
        Predicate::Comparison(..) | Predicate::StartsWith(..) => Precedence::Comparison,
        Predicate::LikeRegex(..) => Precedence::LikeRegex,
        Predicate::Not(_) | Predicate::IsUnknown(_) | Predicate::Exists(_) => Precedence::Primary,
    }
}

impl Printer<'_, '_> {
    #[recursive::recursive]
    fn expr(&mut self, expr: &Expr, outer: Precedence) -> fmt::Result {
        let precedence = precedence_of(&expr.primary);
        let needs_parentheses = if expr.accessors.is_empty() {
            precedence <= outer
        } else {
            precedence < Precedence::Primary
                || matches!(expr.primary, Primary::Number(_) | Primary::Predicate(_))
        };
        if needs_parentheses {
            self.out.write_str("(")?;
            self.primary(&expr.primary)?;
            self.out.write_str(")")?;
        } else {
            self.primary(&expr.primary)?;
        }
        for accessor in &expr.accessors {
            self.accessor(accessor)?;
        }
        Ok(())
    }

    fn primary(&mut self, primary: &Primary) -> fmt::Result {
        let precedence = precedence_of(primary);
        match primary {
            Primary::Root => self.out.write_str("$"),
            Primary::Current => self.out.write_str("@"),
            Primary::Last => self.out.write_str("last"),
            Primary::Variable(name) => write!(self.out, "${}", json::quoted(name)),
            Primary::Null => self.out.write_str("null"),
            Primary::Boolean(value) => write!(self.out, "{value}"),
            Primary::Number(number) => numeric::write(self.out, number),
            Primary::String(text) => self.out.write_str(&json::quoted(text)),
            Primary::Signed(sign, operand) => {
                self.out.write_str(sign.symbol())?;
                self.expr(operand, precedence)
            }
            Primary::Arithmetic(left, operator, right) => {
                self.infix(left, operator.symbol(), right, precedence)
            }
            Primary::Predicate(predicate) => self.predicate(predicate),
        }
    }

    fn infix(
        &mut self,
        left: &Expr,
        symbol: &str,
        right: &Expr,
        precedence: Precedence,
    ) -> fmt::Result {
        self.expr(left, precedence)?;
        write!(self.out, " {symbol} ")?;
        self.expr(right, precedence)
    }

    #[recursive::recursive]
    fn predicate(&mut self, predicate: &Predicate) -> fmt::Result {
        let precedence = precedence_of_predicate(predicate);
        match predicate {
            Predicate::And(left, right) => {
                self.logical_operand(left, precedence)?;
                self.out.write_str(" && ")?;
                self.logical_operand(right, precedence)
            }
            Predicate::Or(left, right) => {
                self.logical_operand(left, precedence)?;
                self.out.write_str(" || ")?;
                self.logical_operand(right, precedence)
            }
            Predicate::Not(operand) => self.enclosed("!(", operand, ")"),
            Predicate::IsUnknown(operand) => self.enclosed("(", operand, ") is unknown"),
            Predicate::Exists(operand) => {
                self.out.write_str("exists (")?;
                self.expr(operand, Precedence::Delimited)?;
                self.out.write_str(")")
            }
            Predicate::Comparison(left, comparison, right) => {
                self.infix(left, comparison.symbol(), right, precedence)
            }
            Predicate::StartsWith(whole, prefix) => {
                self.infix(whole, "starts with", prefix, precedence)
            }
            Predicate::LikeRegex(text, index) => {
                self.expr(text, precedence)?;
                let Regex { pattern, flags } = &self.regexes[*index];
                write!(self.out, " like_regex {}", json::quoted(pattern))?;
                if !flags.is_empty() {
                    write!(self.out, " flag \"{flags}\"")?;
                }
                Ok(())
            }
        }
    }

    fn logical_operand(&mut self, operand: &Predicate, outer: Precedence) -> fmt::Result {
        if precedence_of_predicate(operand) <= outer {
            self.enclosed("(", operand, ")")
        } else {
            self.predicate(operand)
        }
    }

    fn enclosed(&mut self, open: &str, predicate: &Predicate, close: &str) -> fmt::Result {
        self.out.write_str(open)?;
        self.predicate(predicate)?;
        self.out.write_str(close)
    }

    fn accessor(&mut self, accessor: &Accessor) -> fmt::Result {
        match accessor {
            Accessor::Member(key) => write!(self.out, ".{}", json::quoted(key)),
            Accessor::AllMembers => self.out.write_str(".*"),
            Accessor::Elements(subscripts) => self.subscripts(subscripts),
            Accessor::AllElements => self.out.write_str("[*]"),
            Accessor::Descendants {
                first_level,
                last_level,
            } => self.descendants(*first_level, *last_level),
            Accessor::Filter(predicate) => self.enclosed("?(", predicate, ")"),
            Accessor::Method(method) => write!(self.out, ".{}()", method.name()),
            Accessor::Datetime(None) => self.out.write_str(".datetime()"),
            Accessor::Datetime(Some(template)) => {
                write!(self.out, ".datetime({})", json::quoted(template))
            }
        }
    }

    fn subscripts(&mut self, subscripts: &[Subscript]) -> fmt::Result {
        let mut separator = "[";
        for subscript in subscripts {
            self.out.write_str(separator)?;
            separator = ",";
            self.expr(&subscript.from, Precedence::Delimited)?;
            if let Some(to) = &subscript.to {
                self.out.write_str(" to ")?;
                self.expr(to, Precedence::Delimited)?;
            }
        }
        self.out.write_str("]")
    }

    fn descendants(&mut self, first_level: u32, last_level: u32) -> fmt::Result {
        self.out.write_str(".**")?;
        if first_level == 0 && last_level == LAST_LEVEL {
            return Ok(());
        }
        self.out.write_str("{")?;
        self.level(first_level)?;
        if last_level != first_level {
            self.out.write_str(" to ")?;
            self.level(last_level)?;
        }
        self.out.write_str("}")
    }

    fn level(&mut self, level: u32) -> fmt::Result {
        match level {
            LAST_LEVEL => self.out.write_str("last"),
            _ => write!(self.out, "{level}"),
        }
    }
}
