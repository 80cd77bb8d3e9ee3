//! Operators, by precedence climbing.

use super::Parser;
use crate::ast::{
    Between, Connective, Expr, PatternMatch, PatternSyntax, Quantified, Test, TypeName,
};
use crate::error::{Result, SqlState};
use crate::lexer::TokenKind;

/// How tightly operators bind, from the loosest to the tightest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Precedence {
    Lowest,
    Or,
    And,
    Not,
    Is,
    Comparison,
    /// `BETWEEN`, `IN`, `LIKE` and their kin.
    Predicate,
    /// Any operator that has no level of its own, and all that are written with `OPERATOR()`.
    Other,
    Sum,
    Product,
    Power,
    TimeZone,
    Collate,
    Sign,
    Cast,
}

/// Where an expression stands, as far as that decides which operators it may have.
#[derive(Clone, Copy, PartialEq)]
enum Context {
    General,
    /// A word such as `AND` or `NOT` has another meaning after it, so those are no operators in it.
    Restricted,
    /// In a select list, an operator's word with nothing after it is the column's label.
    SelectItem,
    /// In `SUBSTRING`, `SIMILAR` with no `TO` goes between two arguments.
    Substring,
}

impl Context {
    fn for_operands(self) -> Self {
        if self == Self::Restricted {
            Self::Restricted
        } else {
            Self::General
        }
    }
}

const ARITHMETIC: [&str; 12] = [
    "+", "-", "*", "/", "%", "^", "<", ">", "=", "<=", ">=", "<>",
];
const PREDICATES: [&str; 5] = ["BETWEEN", "IN", "LIKE", "ILIKE", "SIMILAR"];
const QUANTIFIERS: [&str; 3] = ["ANY", "SOME", "ALL"];

impl Parser<'_> {
    pub(super) fn expr(&mut self) -> Result<Expr> {
        self.expr_above(Precedence::Lowest, Context::General)
    }

    /// Reads an expression that has only arithmetic, comparisons and casts outside parentheses.
    pub(super) fn restricted_expr(&mut self) -> Result<Expr> {
        self.expr_above(Precedence::Lowest, Context::Restricted)
    }

    pub(super) fn select_item_expr(&mut self) -> Result<Expr> {
        self.expr_above(Precedence::Lowest, Context::SelectItem)
    }

    pub(super) fn substring_operand(&mut self) -> Result<Expr> {
        self.expr_above(Precedence::Lowest, Context::Substring)
    }

    /// Reads what follows `OFFSET`. Only a count with no operator may have `ROWS` after it.
    pub(super) fn offset_count(&mut self) -> Result<Expr> {
        self.nested(|parser| {
            let first = parser.operand(Context::General)?;
            if parser.accept("ROW") || parser.accept("ROWS") {
                return Ok(first);
            }
            parser.operations(first, Precedence::Lowest, Context::General)
        })
    }

    /// Reads an expression whose operators all bind more tightly than `floor`.
    fn expr_above(&mut self, floor: Precedence, context: Context) -> Result<Expr> {
        self.nested(|parser| {
            let first = parser.operand(context.for_operands())?;
            parser.operations(first, floor, context)
        })
    }

    fn operations(&mut self, mut left: Expr, floor: Precedence, context: Context) -> Result<Expr> {
        while let Some(precedence) = self.next_precedence(context)
            && precedence > floor
        {
            self.deepen()?;
            left = self.operation(left, precedence, context.for_operands())?;
        }
        Ok(left)
    }

    /// Reads a primary expression, with any operators before it.
    fn operand(&mut self, context: Context) -> Result<Expr> {
        let is_general = context == Context::General;
        let precedence = match self.peek().syntax() {
            "+" | "-" => Precedence::Sign,
            "operator" if self.peek_ahead(1).is("(") => Precedence::Other,
            _ if self.at_kind(TokenKind::Operator) => Precedence::Other,
            "not" if is_general => {
                self.advance();
                let operand = self.expr_above(Precedence::Not, context)?;
                return Ok(Expr::Not(Box::new(operand)));
            }
            "default" if is_general => {
                self.advance();
                return Ok(Expr::Default);
            }
            "unique" if is_general => return self.unique_predicate(),
            _ if is_general => return self.primary_or_overlaps(),
            _ => return self.primary(),
        };
        let operator = self.operator()?;
        let operand = Box::new(self.expr_above(precedence, context)?);
        Ok(Expr::Prefix { operator, operand })
    }

    fn unique_predicate(&mut self) -> Result<Expr> {
        self.expect("UNIQUE")?;
        self.unbuilt("the UNIQUE predicate");
        self.nulls_are_equal();
        self.parenthesized_query().map(Expr::Exists)
    }

    fn primary_or_overlaps(&mut self) -> Result<Expr> {
        let left_start = self.offset();
        let left = self.primary()?;
        if !matches!(left, Expr::Row(_)) || !self.accept("OVERLAPS") {
            return Ok(left);
        }
        let right_start = self.offset();
        let right = self.row()?;
        for (period, side, start) in [(&left, "left", left_start), (&right, "right", right_start)] {
            if period.row_members().len() != 2 {
                let message =
                    format!("wrong number of parameters on {side} side of OVERLAPS expression");
                return Err(SqlState::SYNTAX_ERROR.error(message).at(start));
            }
        }
        self.deepen()?;
        Ok(Expr::Overlaps(Box::new(left), Box::new(right)))
    }

    /// Gives the precedence of the operator that comes next, if one does.
    fn next_precedence(&self, context: Context) -> Option<Precedence> {
        let token = self.peek();
        let next = self.peek_ahead(1);
        let is_label = context == Context::SelectItem && self.at_bare_label() && self.ends_item(1);
        Some(match token.syntax() {
            "<" | ">" | "=" | "<=" | ">=" | "<>" => Precedence::Comparison,
            "+" | "-" => Precedence::Sum,
            "*" | "/" | "%" => Precedence::Product,
            "^" => Precedence::Power,
            "::" => Precedence::Cast,
            _ if token.kind == TokenKind::Operator => Precedence::Other,
            _ if is_label => return None,
            "operator" => Precedence::Other,
            "is" => Precedence::Is,
            _ if context == Context::Restricted => return None,
            "or" => Precedence::Or,
            "and" => Precedence::And,
            "isnull" | "notnull" => Precedence::Is,
            "similar" if context == Context::Substring && !next.is("TO") => return None,
            "between" | "in" | "like" | "ilike" | "similar" => Precedence::Predicate,
            "not" if next.is_any(&PREDICATES) => Precedence::Predicate,
            "at" => Precedence::TimeZone,
            "collate" => Precedence::Collate,
            _ => return None,
        })
    }

    /// Reads the operator that comes next, and all that it takes besides `left`.
    fn operation(&mut self, left: Expr, precedence: Precedence, context: Context) -> Result<Expr> {
        match precedence {
            Precedence::Or => self.chain(left, "OR", Connective::Or, precedence),
            Precedence::And => self.chain(left, "AND", Connective::And, precedence),
            Precedence::Is => self.test(left, context),
            Precedence::Predicate => self.predicate(left),
            Precedence::TimeZone => {
                let start = self.offset();
                self.expect("AT TIME ZONE")?;
                let zone = self.expr_above(precedence, context)?;
                Ok(self.call_for_syntax("timezone", start, vec![zone, left]))
            }
            Precedence::Collate => {
                self.expect("COLLATE")?;
                self.collation()?;
                Ok(Expr::Collate(Box::new(left)))
            }
            Precedence::Cast => {
                self.expect("::")?;
                Ok(cast(left, self.type_name()?))
            }
            _ => {
                let operator = self.operator()?;
                if context == Context::General && self.peek().is_any(&QUANTIFIERS) {
                    return self.quantified(left, operator);
                }
                Ok(Expr::Infix {
                    left: Box::new(left),
                    operator,
                    right: Box::new(self.right_operand(precedence, context)?),
                })
            }
        }
    }

    /// Tests and comparisons do not chain: `a = b = c` is an error.
    fn right_operand(&mut self, precedence: Precedence, context: Context) -> Result<Expr> {
        let operand = self.expr_above(precedence, context)?;
        let may_chain = precedence > Precedence::Predicate;
        if !may_chain && self.next_precedence(context) == Some(precedence) {
            return Err(self.syntax_error());
        }
        Ok(operand)
    }

    fn chain(
        &mut self,
        first: Expr,
        word: &str,
        connective: Connective,
        precedence: Precedence,
    ) -> Result<Expr> {
        let mut terms = vec![first];
        self.expect(word)?;
        loop {
            terms.push(self.expr_above(precedence, Context::General)?);
            // With nothing after it, the word may be a label.
            if self.ends_item(1) || !self.accept(word) {
                return Ok(Expr::Connective(connective, terms));
            }
        }
    }

    pub(super) fn at_operator_symbol(&self) -> bool {
        self.at_kind(TokenKind::Operator) || self.peek().is_any(&ARITHMETIC)
    }

    /// Reads an operator's symbol, or `OPERATOR()` around its name.
    pub(super) fn operator(&mut self) -> Result<String> {
        if self.at_operator_symbol() {
            return Ok(self.take_text());
        }
        self.expect("OPERATOR")?;
        self.parenthesized(Self::operator_name)
    }

    /// Reads an operator's symbol, after the schema that may qualify it.
    pub(super) fn operator_name(&mut self) -> Result<String> {
        let mut schemas = Vec::new();
        while !self.at_operator_symbol() {
            schemas.push(self.name()?);
            self.expect(".")?;
        }
        let symbol = self.take_text();
        if let Some(schema) = schemas.last().filter(|schema| *schema != "pg_catalog") {
            let message = format!("operator does not exist: {schema}.{symbol}");
            self.refuse(SqlState::UNDEFINED_FUNCTION.error(message));
        }
        Ok(symbol)
    }

    fn quantified(&mut self, left: Expr, operator: String) -> Result<Expr> {
        let is_all = self.expect_any(&QUANTIFIERS)? == "ALL";
        let right = if self.at_parenthesized_query() {
            Expr::Subquery(self.parenthesized_query()?)
        } else {
            self.parenthesized(Self::expr)?
        };
        Ok(Expr::Quantified(Box::new(Quantified {
            left,
            operator,
            is_all,
            right,
        })))
    }

    /// Reads `IS` and what it asks.
    fn test(&mut self, value: Expr, context: Context) -> Result<Expr> {
        const TESTS: [(&str, Test); 4] = [
            ("NULL", Test::Null),
            ("TRUE", Test::True),
            ("FALSE", Test::False),
            ("UNKNOWN", Test::Unknown),
        ];
        let value = Box::new(value);
        if let Some(word) = self.accept_any(&["ISNULL", "NOTNULL"]) {
            return Ok(Expr::Is {
                value,
                test: Test::Null,
                is_negated: word == "NOTNULL",
            });
        }
        self.expect("IS")?;
        let is_negated = self.accept("NOT");
        if self.accept("DISTINCT FROM") {
            return Ok(Expr::IsDistinct {
                left: value,
                right: Box::new(self.right_operand(Precedence::Is, context)?),
                is_negated,
            });
        }
        if self.accept("DOCUMENT") {
            self.unbuilt("IS DOCUMENT");
            return Ok(*value);
        }
        if context == Context::Restricted {
            return Err(self.syntax_error());
        }
        if let Some(test) = self.accept_choice(&TESTS) {
            return Ok(Expr::Is {
                value,
                test,
                is_negated,
            });
        }
        self.accept_any(&super::call::NORMAL_FORMS);
        self.expect("NORMALIZED")?;
        self.unbuilt("IS NORMALIZED");
        Ok(*value)
    }

    fn predicate(&mut self, value: Expr) -> Result<Expr> {
        let is_negated = self.accept("NOT");
        if self.accept("BETWEEN") {
            self.between(value, is_negated)
        } else if self.accept("IN") {
            self.membership(value, is_negated)
        } else {
            self.pattern_match(value, is_negated)
        }
    }

    fn between(&mut self, value: Expr, is_negated: bool) -> Result<Expr> {
        let is_symmetric = self.accept_any(&["SYMMETRIC", "ASYMMETRIC"]) == Some("SYMMETRIC");
        let low = self.restricted_expr()?;
        self.expect("AND")?;
        let high = self.right_operand(Precedence::Predicate, Context::General)?;
        Ok(Expr::Between(Box::new(Between {
            value,
            low,
            high,
            is_negated,
            is_symmetric,
        })))
    }

    fn membership(&mut self, value: Expr, is_negated: bool) -> Result<Expr> {
        let value = Box::new(value);
        if self.at_parenthesized_query() {
            return Ok(Expr::InSubquery {
                value,
                query: self.parenthesized_query()?,
                is_negated,
            });
        }
        Ok(Expr::InList {
            value,
            list: self.parenthesized_list(Self::expr)?,
            is_negated,
        })
    }

    fn pattern_match(&mut self, value: Expr, is_negated: bool) -> Result<Expr> {
        let syntax = self.expect_choice(&[
            ("LIKE", PatternSyntax::Like),
            ("ILIKE", PatternSyntax::ILike),
            ("SIMILAR TO", PatternSyntax::SimilarTo),
        ])?;
        if syntax != PatternSyntax::SimilarTo && self.peek().is_any(&QUANTIFIERS) {
            let negation = if is_negated { "!" } else { "" };
            let folding = if syntax == PatternSyntax::ILike {
                "*"
            } else {
                ""
            };
            return self.quantified(value, format!("{negation}~~{folding}"));
        }
        let operand =
            |parser: &mut Self| parser.right_operand(Precedence::Predicate, Context::General);
        let pattern = operand(self)?;
        let escape = self.clause("ESCAPE", operand)?;
        Ok(Expr::PatternMatch(Box::new(PatternMatch {
            value,
            syntax,
            pattern,
            escape,
            is_negated,
        })))
    }
}

pub(super) fn cast(value: Expr, target: TypeName) -> Expr {
    Expr::Cast(Box::new(value), Box::new(target))
}
