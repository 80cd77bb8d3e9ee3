//! Expressions that no operator can split: constants, columns, rows, arrays, subqueries and `CASE`.

use super::Parser;
use crate::ast::{Case, CaseBranch, Expr, ObjectName, StringLiteral, Subscript, TypeName};
use crate::error::{Result, SqlState};
use crate::lexer::TokenKind;

impl Parser<'_> {
    pub(super) fn primary(&mut self) -> Result<Expr> {
        match self.peek().kind {
            TokenKind::Integer | TokenKind::Number => Ok(Expr::Number(self.take_text())),
            TokenKind::String => self.string_literal().map(Expr::String),
            TokenKind::BitString => {
                self.advance();
                Ok(self.unbuilt_expr("a bit string"))
            }
            TokenKind::Parameter => {
                let number = self.take_text().parse().unwrap_or(usize::MAX);
                self.indirection(Expr::Parameter(number))
            }
            TokenKind::Keyword(_) => self.keyword_primary(),
            TokenKind::Word | TokenKind::QuotedName => self.named_primary(),
            _ => self.parenthesized_primary(),
        }
    }

    /// Refuses the statement, and gives an expression to stand in its tree meanwhile.
    pub(super) fn unbuilt_expr(&mut self, feature: &str) -> Expr {
        self.unbuilt(feature);
        Expr::Null
    }

    pub(super) fn string_literal(&mut self) -> Result<StringLiteral> {
        let span = self.peek().span;
        let text = self.string()?;
        Ok(StringLiteral { text, span })
    }

    fn keyword_primary(&mut self) -> Result<Expr> {
        let is_before_parenthesis = self.peek_ahead(1).is("(");
        match self.peek().syntax() {
            "null" => {
                self.advance();
                Ok(Expr::Null)
            }
            "true" | "false" => Ok(Expr::Boolean(self.take_text() == "true")),
            "case" => self.case(),
            "array" => {
                self.advance();
                if self.at("[") {
                    return self.array();
                }
                self.parenthesized_query().map(Expr::ArraySubquery)
            }
            "exists" if is_before_parenthesis => {
                self.advance();
                self.parenthesized_query().map(Expr::Exists)
            }
            "row" if is_before_parenthesis => self.row(),
            "grouping" if is_before_parenthesis => self.call_of_list(),
            _ if self.at_typed_string() => self.typed_string(),
            _ if self.at_special_call() => self.special_call(),
            _ => self.named_primary(),
        }
    }

    /// Reads a column, a call, or a string after the name of its type.
    fn named_primary(&mut self) -> Result<Expr> {
        let may_be_function = self.at_function_name();
        let start = self.offset();
        if may_be_function && !self.at_name() {
            let name = self.function_name()?;
            return self.call_or_typed_string(name);
        }
        let mut parts = vec![self.name()?];
        while self.at(".") && !self.peek_ahead(1).is("*") {
            self.advance();
            parts.push(self.label()?);
        }
        let name = ObjectName {
            parts,
            span: self.span_from(start),
        };
        let is_applied = self.at("(") || self.at_kind(TokenKind::String);
        if is_applied && (may_be_function || name.parts.len() > 1) {
            return self.call_or_typed_string(name);
        }
        if self.accept(". *") {
            self.refuse_indirection_after_star()?;
            return Ok(Expr::AllColumns(name));
        }
        self.indirection(Expr::Column(name))
    }

    fn call_or_typed_string(&mut self, name: ObjectName) -> Result<Expr> {
        let mut type_name = TypeName::new(name.last(), Vec::new());
        if !self.at_kind(TokenKind::String) {
            let call = self.call(name)?;
            let may_be_type = !call.args.is_empty()
                && !call.has_aggregate_clause()
                && call.args.iter().all(|arg| arg.name.is_none());
            if !may_be_type || !self.at_kind(TokenKind::String) {
                return self.call_clauses(call);
            }
            for arg in &call.args {
                type_name.modifiers.push(self.type_modifier(&arg.value));
            }
        }
        Ok(Expr::TypedString(
            Box::new(type_name),
            self.string_literal()?,
        ))
    }

    fn parenthesized_primary(&mut self) -> Result<Expr> {
        if self.at_parenthesized_query() {
            let query = self.parenthesized_query()?;
            return self.indirection(Expr::Subquery(query));
        }
        match <[Expr; 1]>::try_from(self.parenthesized_list(Self::expr)?) {
            Ok([only]) => self.indirection(only),
            Err(members) => Ok(Expr::Row(members)),
        }
    }

    /// Reads `ROW(…)`, or two or more values in parentheses.
    pub(super) fn row(&mut self) -> Result<Expr> {
        if self.accept("ROW") {
            return self.parenthesized_items(Self::expr).map(Expr::Row);
        }
        self.expect("(")?;
        let mut members = vec![self.expr()?];
        self.expect(",")?;
        members.extend(self.list(Self::expr)?);
        self.expect(")")?;
        Ok(Expr::Row(members))
    }

    /// Reads the fields and subscripts that follow a value.
    pub(super) fn indirection(&mut self, mut value: Expr) -> Result<Expr> {
        while self.at(".") || self.at("[") {
            self.deepen()?;
            let whole = Box::new(value);
            if self.accept(". *") {
                self.refuse_indirection_after_star()?;
                return Ok(Expr::AllFields(whole));
            }
            if self.accept(".") {
                value = Expr::Field(whole, self.label()?);
                continue;
            }
            value = Expr::Subscripted(whole, self.subscripts()?);
        }
        Ok(value)
    }

    fn refuse_indirection_after_star(&self) -> Result<()> {
        if self.at(".") || self.at("[") {
            let error = SqlState::SYNTAX_ERROR.error("improper use of \"*\"");
            return Err(error.at(self.offset()));
        }
        Ok(())
    }

    pub(super) fn subscripts(&mut self) -> Result<Vec<Subscript>> {
        let mut subscripts = Vec::new();
        while self.accept("[") {
            subscripts.push(self.subscript()?);
            self.expect("]")?;
        }
        Ok(subscripts)
    }

    fn subscript(&mut self) -> Result<Subscript> {
        let mut lower = None;
        if !self.accept(":") {
            let index = self.expr()?;
            if !self.accept(":") {
                return Ok(Subscript::Index(index));
            }
            lower = Some(index);
        }
        let upper = if self.at("]") {
            None
        } else {
            Some(self.expr()?)
        };
        Ok(Subscript::Slice { lower, upper })
    }

    /// Reads the brackets of `ARRAY[…]`. They hold values, or else only more brackets.
    fn array(&mut self) -> Result<Expr> {
        self.expect("[")?;
        let members = if self.at("]") {
            Vec::new()
        } else if self.at("[") {
            self.list(|parser| parser.nested(Self::array))?
        } else {
            self.list(Self::expr)?
        };
        self.expect("]")?;
        Ok(Expr::Array(members))
    }

    fn case(&mut self) -> Result<Expr> {
        self.expect("CASE")?;
        let operand = if self.at("WHEN") {
            None
        } else {
            Some(self.expr()?)
        };
        let mut branches = Vec::new();
        while branches.is_empty() || self.at("WHEN") {
            self.expect("WHEN")?;
            let condition = self.expr()?;
            self.expect("THEN")?;
            let result = self.expr()?;
            branches.push(CaseBranch { condition, result });
        }
        let otherwise = self.clause("ELSE", Self::expr)?;
        self.expect("END")?;
        Ok(Expr::Case(Box::new(Case {
            operand,
            branches,
            otherwise,
        })))
    }
}
