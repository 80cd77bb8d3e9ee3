//! Calls. Those that have a syntax of their own, such as `TRIM`, become ordinary ones.

use super::Parser;
use super::expr::cast;
use crate::ast::{Argument, Call, Expr, ObjectName};
use crate::error::{Result, SqlState};
use crate::lexer::{Span, TokenKind};

pub(super) const NORMAL_FORMS: [&str; 4] = ["NFC", "NFD", "NFKC", "NFKD"];

type Rule<'a> = fn(&mut Parser<'a>) -> Result<Expr>;

impl<'a> Parser<'a> {
    /// Reads the parentheses that follow a function's name.
    pub(super) fn call(&mut self, name: ObjectName) -> Result<Call> {
        let mut call = Call::plain(name, Vec::new(), 0);
        self.expect("(")?;
        call.has_star = self.accept("*");
        if !call.has_star && !self.at(")") {
            let quantifier = self.accept_any(&["ALL", "DISTINCT"]);
            call.is_distinct = quantifier == Some("DISTINCT");
            call.args = if quantifier.is_some() {
                self.list(Self::argument)?
            } else {
                self.list(Self::argument_or_variadic)?
            };
            call.order_by = self.order_by()?;
        }
        self.expect(")")?;
        call.end = self.previous_end();
        let is_named = |arg: &Argument| arg.name.is_some();
        if !call.args.is_sorted_by_key(is_named) {
            self.refuse_as_malformed("positional argument cannot follow named argument");
        }
        Ok(call)
    }

    fn at_named_argument(&self) -> bool {
        self.at_function_name() && self.peek_ahead(1).is_any(&["=>", ":="])
    }

    fn argument(&mut self) -> Result<Argument> {
        let mut name = None;
        if self.at_named_argument() {
            name = Some(self.take_text());
            self.advance();
        }
        let value = self.expr()?;
        Ok(Argument {
            name,
            value,
            is_variadic: false,
        })
    }

    fn argument_or_variadic(&mut self) -> Result<Argument> {
        if !self.accept("VARIADIC") {
            return self.argument();
        }
        let mut last = self.argument()?;
        last.is_variadic = true;
        if self.at(",") {
            return Err(self.syntax_error());
        }
        Ok(last)
    }

    /// Reads `WITHIN GROUP`, `FILTER` and `OVER`.
    pub(super) fn call_clauses(&mut self, mut call: Call) -> Result<Expr> {
        let start = self.offset();
        if self.accept("WITHIN GROUP ( ORDER BY") {
            let keys = self.list(Self::sort_key)?;
            self.expect(")")?;
            if call.has_aggregate_clause() {
                let message = if call.order_by.is_empty() {
                    "cannot use DISTINCT with WITHIN GROUP"
                } else {
                    "cannot use multiple ORDER BY clauses with WITHIN GROUP"
                };
                return Err(SqlState::SYNTAX_ERROR.error(message).at(start));
            }
            call.order_by = keys;
            call.is_within_group = true;
        }
        if self.accept("FILTER ( WHERE") {
            call.filter = Some(self.expr()?);
            self.expect(")")?;
        }
        call.over = self.clause("OVER", Self::over)?;
        call.end = self.previous_end();
        Ok(Expr::Call(Box::new(call)))
    }

    /// Whether a call comes next, where a column or a table could too.
    pub(super) fn at_call(&self) -> bool {
        let mut length = 1;
        while self.peek_ahead(length).is(".") {
            length += 2;
        }
        let may_be_function = self.at_function_name() || length > 1;
        self.at_special_call()
            || self.at_function_name() && !self.at_name()
            || may_be_function && self.peek_ahead(length).is("(")
    }

    /// Reads a call that may have no `FILTER` or `OVER`, as in `FROM` and in an index.
    pub(super) fn windowless_call(&mut self) -> Result<Expr> {
        if self.at_special_call() {
            return self.special_call();
        }
        let name = self.function_name()?;
        Ok(Expr::Call(Box::new(self.call(name)?)))
    }

    pub(super) fn at_special_call(&self) -> bool {
        self.special_rule().is_some()
    }

    pub(super) fn special_call(&mut self) -> Result<Expr> {
        let rule = self.special_rule().ok_or_else(|| self.syntax_error())?;
        rule(self)
    }

    /// Gives the rule for the call that comes next, if its function has a syntax of its own.
    fn special_rule(&self) -> Option<Rule<'a>> {
        let next = self.peek_ahead(1);
        Some(match self.peek().syntax() {
            "cast" => Self::cast_call,
            "collation" if next.is("FOR") => Self::collation_for,
            "current_catalog" | "current_date" | "current_role" | "current_user"
            | "session_user" | "user" => Self::session_value,
            "current_schema" if !next.is("(") && next.kind != TokenKind::String => {
                Self::session_value
            }
            "current_time" | "current_timestamp" | "localtime" | "localtimestamp" => Self::clock,
            _ if !next.is("(") => return None,
            "coalesce" | "greatest" | "least" | "xmlconcat" => Self::call_of_list,
            "extract" => Self::extract,
            "normalize" => Self::normalize,
            "nullif" => Self::null_if,
            "overlay" => Self::overlay,
            "position" => Self::position,
            "substring" => Self::substring,
            "treat" => Self::cast_call,
            "trim" => Self::trim,
            "xmlelement" | "xmlexists" | "xmlforest" | "xmlparse" | "xmlpi" | "xmlroot"
            | "xmlserialize" => Self::xml_call,
            _ => return None,
        })
    }

    /// Makes the call that stands for the syntax that began at `start` and has just ended.
    pub(super) fn call_for_syntax(&self, function: &str, start: usize, args: Vec<Expr>) -> Expr {
        let name = ObjectName::unqualified(function, Span { start, end: start });
        Expr::Call(Box::new(Call::plain(name, args, self.previous_end())))
    }

    /// Reads a keyword that names a function, and parentheses whose arguments this rule reads.
    fn keyword_call(&mut self, rule: impl FnOnce(&mut Self) -> Result<Vec<Expr>>) -> Result<Expr> {
        let start = self.offset();
        let function = self.take_text();
        let args = self.parenthesized(rule)?;
        Ok(self.call_for_syntax(&function, start, args))
    }

    pub(super) fn call_of_list(&mut self) -> Result<Expr> {
        self.keyword_call(|parser| parser.list(Self::expr))
    }

    fn session_value(&mut self) -> Result<Expr> {
        let start = self.offset();
        let function = self.take_text();
        Ok(self.call_for_syntax(&function, start, Vec::new()))
    }

    fn clock(&mut self) -> Result<Expr> {
        if !self.peek_ahead(1).is("(") {
            return self.session_value();
        }
        self.keyword_call(|parser| Ok(vec![Expr::Number(parser.integer()?.to_string())]))
    }

    fn cast_call(&mut self) -> Result<Expr> {
        if self.expect_any(&["CAST (", "TREAT ("])? == "TREAT (" {
            self.unbuilt("TREAT");
        }
        let value = self.expr()?;
        self.expect("AS")?;
        let target = self.type_name()?;
        self.expect(")")?;
        Ok(cast(value, target))
    }

    fn collation_for(&mut self) -> Result<Expr> {
        self.expect("COLLATION FOR")?;
        self.parenthesized(Self::expr)?;
        Ok(self.unbuilt_expr("COLLATION FOR"))
    }

    fn extract(&mut self) -> Result<Expr> {
        const KEYWORD_FIELDS: [&str; 6] = ["YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND"];
        self.keyword_call(|parser| {
            if !parser.at_identifier()
                && !parser.at_kind(TokenKind::String)
                && !parser.at_any(&KEYWORD_FIELDS)
            {
                return Err(parser.syntax_error());
            }
            let field = parser.take_text().to_lowercase();
            parser.expect("FROM")?;
            Ok(vec![Expr::String(field.as_str().into()), parser.expr()?])
        })
    }

    fn normalize(&mut self) -> Result<Expr> {
        self.expect("NORMALIZE (")?;
        self.expr()?;
        if self.accept(",") {
            self.expect_any(&NORMAL_FORMS)?;
        }
        self.expect(")")?;
        Ok(self.unbuilt_expr("NORMALIZE"))
    }

    fn null_if(&mut self) -> Result<Expr> {
        self.keyword_call(|parser| {
            let value = parser.expr()?;
            parser.expect(",")?;
            Ok(vec![value, parser.expr()?])
        })
    }

    /// The function takes the text first, and then what to look for.
    fn position(&mut self) -> Result<Expr> {
        self.keyword_call(|parser| {
            let sought = parser.restricted_expr()?;
            parser.expect("IN")?;
            Ok(vec![parser.restricted_expr()?, sought])
        })
    }

    /// Reads the arguments of a function that has a syntax of its own, in their ordinary form.
    fn ordinary_arguments(&mut self, mut args: Vec<Expr>) -> Result<Vec<Expr>> {
        while !self.at(")") {
            if !args.is_empty() {
                self.expect(",")?;
            }
            let argument = self.argument()?;
            if let Some(name) = argument.name {
                let message = format!("the function has no parameter named \"{name}\"");
                self.refuse(SqlState::UNDEFINED_FUNCTION.error(message));
            }
            args.push(argument.value);
        }
        Ok(args)
    }

    fn overlay(&mut self) -> Result<Expr> {
        self.keyword_call(|parser| {
            if parser.at(")") || parser.at_named_argument() {
                return parser.ordinary_arguments(Vec::new());
            }
            let mut args = vec![parser.expr()?];
            if !parser.accept("PLACING") {
                return parser.ordinary_arguments(args);
            }
            args.push(parser.expr()?);
            parser.expect("FROM")?;
            args.push(parser.expr()?);
            if parser.accept("FOR") {
                args.push(parser.expr()?);
            }
            Ok(args)
        })
    }

    fn substring(&mut self) -> Result<Expr> {
        self.keyword_call(Self::substring_arguments)
    }

    fn substring_arguments(&mut self) -> Result<Vec<Expr>> {
        if self.at(")") || self.at_named_argument() {
            return self.ordinary_arguments(Vec::new());
        }
        let mut args = vec![self.substring_operand()?];
        if self.accept("FROM") {
            args.push(self.expr()?);
            if self.accept("FOR") {
                args.push(self.expr()?);
            }
        } else if self.accept("FOR") {
            let length = self.expr()?;
            let start = self.clause("FROM", Self::expr)?;
            args.push(start.unwrap_or(Expr::Number("1".into())));
            args.push(length);
        } else if self.accept("SIMILAR") {
            args.push(self.expr()?);
            self.expect("ESCAPE")?;
            args.push(self.expr()?);
        } else {
            return self.ordinary_arguments(args);
        }
        Ok(args)
    }

    fn trim(&mut self) -> Result<Expr> {
        const SIDES: [(&str, &str); 3] = [
            ("BOTH", "btrim"),
            ("LEADING", "ltrim"),
            ("TRAILING", "rtrim"),
        ];
        let start = self.offset();
        self.expect("TRIM (")?;
        let function = self.accept_choice(&SIDES).unwrap_or("btrim");
        let is_after_from = self.accept("FROM");
        let mut args = self.list(Self::expr)?;
        if !is_after_from && args.len() == 1 && self.accept("FROM") {
            let characters = std::mem::replace(&mut args, self.list(Self::expr)?);
            args.extend(characters);
        }
        self.expect(")")?;
        Ok(self.call_for_syntax(function, start, args))
    }
}
