//! Queries: `WITH`, set operations, and the clauses that sort, limit and lock their rows.

use super::Parser;
use crate::ast::{
    Alias, Expr, Limit, Query, QueryBody, Select, SetOperation, SetOperator, TableRef, With,
    WithQuery,
};
use crate::error::{Error, Result, SqlState};
use crate::lexer::Token;

/// Finds, for each token, whether it is a parenthesis that holds a query and nothing else.
///
/// In `((SELECT 1) UNION SELECT 2)` both parentheses do, and in `((SELECT 1) + 2)` only the inner.
/// So an outer one is settled when the one that it begins with closes.
pub(super) fn find_query_parentheses(tokens: &[Token]) -> Vec<bool> {
    const CONTINUATIONS: [&str; 9] = [
        ")",
        "UNION",
        "INTERSECT",
        "EXCEPT",
        "ORDER",
        "LIMIT",
        "OFFSET",
        "FETCH",
        "FOR",
    ];
    let mut opens_query = vec![false; tokens.len()];
    let mut open_indexes = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        let following = &tokens[index + 1..];
        if token.is("(") {
            open_indexes.push(index);
            opens_query[index] = match following {
                [first, second, ..] if first.is("VALUES") => second.is("("),
                [first, ..] => first.is_any(&["SELECT", "WITH", "TABLE"]),
                [] => false,
            };
        } else if token.is(")")
            && let Some(inner) = open_indexes.pop()
            && let Some(&outer) = open_indexes.last()
            && outer + 1 == inner
        {
            let continues = following
                .first()
                .is_some_and(|next| next.is_any(&CONTINUATIONS));
            opens_query[outer] = opens_query[inner] && continues;
        }
    }
    opens_query
}

fn repeated_clause(clause: &str, offset: usize) -> Error {
    let message = format!("multiple {clause} clauses not allowed");
    SqlState::SYNTAX_ERROR.error(message).at(offset)
}

impl Parser<'_> {
    pub(super) fn at_parenthesized_query(&self) -> bool {
        self.opens_query[self.index]
    }

    pub(super) fn parenthesized_query(&mut self) -> Result<Box<Query>> {
        self.parenthesized(Self::query)
    }

    pub(super) fn query(&mut self) -> Result<Box<Query>> {
        self.nested(|parser| {
            let with = parser.with_clause()?;
            parser.query_after(with)
        })
    }

    /// Reads a query whose `WITH` clause has been read.
    ///
    /// As in PostgreSQL, clauses around a query in parentheses are that query's own.
    pub(super) fn query_after(&mut self, with: Option<With>) -> Result<Box<Query>> {
        let start = self.offset();
        let mut query = match self.unions()? {
            QueryBody::Query(query) => query,
            body => Box::new(body.into()),
        };
        if with.is_some() {
            if query.with.is_some() {
                return Err(repeated_clause("WITH", start));
            }
            query.with = with;
        }
        if self.accept("ORDER BY") {
            let keys_start = self.offset();
            let keys = self.list(Self::sort_key)?;
            if !std::mem::replace(&mut query.order_by, keys).is_empty() {
                return Err(repeated_clause("ORDER BY", keys_start));
            }
        }
        let mut skips_locked = false;
        let locks_first = self.at("FOR");
        if locks_first {
            skips_locked = self.locking_clauses(&mut query)?;
        }
        self.limit_and_offset(&mut query)?;
        if !locks_first {
            skips_locked = self.locking_clauses(&mut query)?;
        }
        if query.limit.as_ref().is_some_and(|limit| limit.has_ties) {
            check_ties(&query, skips_locked)?;
        }
        Ok(query)
    }

    /// `INTERSECT` binds more tightly than `UNION` and `EXCEPT`.
    fn unions(&mut self) -> Result<QueryBody> {
        const OPERATORS: [(&str, SetOperator); 2] = [
            ("UNION", SetOperator::Union),
            ("EXCEPT", SetOperator::Except),
        ];
        let mut body = self.intersections()?;
        while let Some(operator) = self.accept_choice(&OPERATORS) {
            body = self.set_operation(body, operator, Self::intersections)?;
        }
        Ok(body)
    }

    fn intersections(&mut self) -> Result<QueryBody> {
        let mut body = self.simple_query()?;
        while self.accept("INTERSECT") {
            body = self.set_operation(body, SetOperator::Intersect, Self::simple_query)?;
        }
        Ok(body)
    }

    /// Reads what follows a set operator.
    fn set_operation(
        &mut self,
        left: QueryBody,
        operator: SetOperator,
        right_rule: fn(&mut Self) -> Result<QueryBody>,
    ) -> Result<QueryBody> {
        let keeps_duplicates = self.accept_any(&["ALL", "DISTINCT"]) == Some("ALL");
        let mut branches = match left {
            QueryBody::SetOperation(chain)
                if operator == SetOperator::Union
                    && chain.operator == operator
                    && chain.keeps_duplicates == keeps_duplicates =>
            {
                chain.branches
            }
            other => {
                self.deepen()?;
                vec![other]
            }
        };
        branches.push(self.nested(right_rule)?);
        Ok(QueryBody::SetOperation(SetOperation {
            operator,
            keeps_duplicates,
            branches,
        }))
    }

    fn simple_query(&mut self) -> Result<QueryBody> {
        if self.accept("SELECT") {
            return Ok(QueryBody::Select(Box::new(self.select()?)));
        }
        if self.accept("VALUES") {
            let rows = self.list(|parser| parser.parenthesized_list(Self::expr))?;
            return Ok(QueryBody::Values(rows));
        }
        let start = self.offset();
        if self.accept("TABLE") {
            let table = TableRef::Relation {
                name: self.relation()?,
                span: self.span_from(start),
                is_whole_query: true,
                alias: None,
                sample: None,
            };
            return Ok(QueryBody::Select(Box::new(Select::all_of(table))));
        }
        self.parenthesized_query().map(QueryBody::Query)
    }

    pub(super) fn with_clause(&mut self) -> Result<Option<With>> {
        if !self.accept("WITH") {
            return Ok(None);
        }
        let is_recursive = self.is_name_ahead(1) && self.accept("RECURSIVE");
        let mut queries = Vec::new();
        loop {
            if let Some(query) = self.with_query()? {
                queries.push(query);
            }
            if !self.accept(",") {
                return Ok(Some(With {
                    is_recursive,
                    queries,
                }));
            }
        }
    }

    /// Gives `None` for a statement that changes rows, which is refused.
    fn with_query(&mut self) -> Result<Option<WithQuery>> {
        let alias = Alias {
            name: self.name()?,
            columns: self.optional_columns()?,
        };
        self.expect("AS")?;
        let may_materialize = self.accept("MATERIALIZED") || !self.accept("NOT MATERIALIZED");
        let query = self.query_or_modification("WITH")?;
        self.search_clause()?;
        self.cycle_clause()?;
        Ok(query.map(|query| WithQuery {
            alias,
            may_materialize,
            query,
        }))
    }

    /// Reads a query in parentheses. The grammar also allows a statement that changes rows there,
    /// which is refused, and gives `None`.
    pub(super) fn query_or_modification(&mut self, within: &str) -> Result<Option<Box<Query>>> {
        self.expect("(")?;
        let query = self.nested(|parser| {
            let with = parser.with_clause()?;
            if !parser.at_modification() {
                return parser.query_after(with).map(Some);
            }
            let verb = parser.modification(with)?.verb.word();
            parser.unbuilt(format_args!("{verb} within {within}"));
            Ok(None)
        })?;
        self.expect(")")?;
        Ok(query)
    }

    fn search_clause(&mut self) -> Result<()> {
        if self.accept("SEARCH") {
            self.unbuilt("SEARCH in a recursive query");
            self.expect_any(&["DEPTH FIRST BY", "BREADTH FIRST BY"])?;
            self.list(Self::name)?;
            self.expect("SET")?;
            self.name()?;
        }
        Ok(())
    }

    fn cycle_clause(&mut self) -> Result<()> {
        if self.accept("CYCLE") {
            self.unbuilt("CYCLE in a recursive query");
            self.list(Self::name)?;
            self.expect("SET")?;
            self.name()?;
            if self.accept("TO") {
                self.constant()?;
                self.expect("DEFAULT")?;
                self.constant()?;
            }
            self.expect("USING")?;
            self.name()?;
        }
        Ok(())
    }

    fn constant(&mut self) -> Result<Expr> {
        match self.nested(Self::primary)? {
            constant @ (Expr::Null
            | Expr::Boolean(_)
            | Expr::Number(_)
            | Expr::String(_)
            | Expr::TypedString(..)) => Ok(constant),
            _ => Err(self.syntax_error()),
        }
    }

    /// The two clauses may come in either order.
    fn limit_and_offset(&mut self, query: &mut Query) -> Result<()> {
        let start = self.offset();
        let mut limit = self.limit()?;
        let offset = self.clause("OFFSET", Self::offset_count)?;
        if limit.is_none() {
            limit = self.limit()?;
        }
        if let Some(offset) = offset
            && query.offset.replace(offset).is_some()
        {
            return Err(repeated_clause("OFFSET", start));
        }
        if let Some(limit) = limit
            && query.limit.replace(limit).is_some()
        {
            return Err(repeated_clause("LIMIT", start));
        }
        Ok(())
    }

    fn limit(&mut self) -> Result<Option<Limit>> {
        let start = self.offset();
        if !self.accept("LIMIT") {
            return self.clause("FETCH", Self::fetch_first);
        }
        let count = if self.accept("ALL") {
            Expr::Null
        } else {
            self.expr()?
        };
        if self.accept(",") {
            self.expr()?;
            let error = SqlState::SYNTAX_ERROR.error("LIMIT #,# syntax is not supported");
            return Err(error
                .with_hint("Use separate LIMIT and OFFSET clauses.")
                .at(start));
        }
        Ok(Some(Limit {
            count,
            has_ties: false,
            over: self.clause("OVER", Self::over)?,
        }))
    }

    /// Reads what follows `FETCH`.
    fn fetch_first(&mut self) -> Result<Limit> {
        const UNITS: [&str; 2] = ["ROW", "ROWS"];
        self.expect_any(&["FIRST", "NEXT"])?;
        let has_no_count = self.at_any(&UNITS) && self.peek_ahead(1).is_any(&["ONLY", "WITH"]);
        let count = if has_no_count {
            Expr::Number("1".into())
        } else if self.at_signed_number() {
            Expr::Number(self.signed_number()?)
        } else {
            self.nested(Self::primary)?
        };
        self.expect_any(&UNITS)?;
        Ok(Limit {
            count,
            has_ties: self.expect_any(&["ONLY", "WITH TIES"])? == "WITH TIES",
            over: None,
        })
    }

    /// Reads `FOR UPDATE` and the like, and says whether one has `SKIP LOCKED`.
    fn locking_clauses(&mut self, query: &mut Query) -> Result<bool> {
        if self.accept("FOR READ ONLY") {
            return Ok(false);
        }
        let mut skips_locked = false;
        while self.accept("FOR") {
            self.expect_any(&["UPDATE", "NO KEY UPDATE", "SHARE", "KEY SHARE"])?;
            query.is_locking = true;
            self.list_clause("OF", Self::relation_name)?;
            if !self.accept("NOWAIT") && self.accept("SKIP LOCKED") {
                self.unbuilt("SKIP LOCKED");
                skips_locked = true;
            }
        }
        Ok(skips_locked)
    }
}

fn check_ties(query: &Query, skips_locked: bool) -> Result<()> {
    let message = if query.order_by.is_empty() {
        "WITH TIES cannot be specified without ORDER BY clause"
    } else if skips_locked {
        "SKIP LOCKED and WITH TIES options cannot be used together"
    } else {
        return Ok(());
    };
    Err(SqlState::SYNTAX_ERROR.error(message))
}
