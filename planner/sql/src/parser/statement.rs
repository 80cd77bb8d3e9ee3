//! Splits a text into statements, and chooses the rule for each by its first word.

use std::sync::Arc;

use super::Parser;
use crate::ast::{
    CreateTable, Define, Expr, Kind, MANAGEMENT_FUNCTIONS, Manage, Moment, Query, QueryBody,
    Select, SelectItem, Statement,
};
use crate::error::Result;
use crate::lexer::TokenKind;

impl Parser<'_> {
    pub(super) fn statements(&mut self) -> Result<Vec<Statement>> {
        let mut statements = Vec::new();
        loop {
            while self.accept(";") {}
            if self.at_kind(TokenKind::End) {
                return Ok(statements);
            }
            let first = self.index;
            let statement = self.statement(Self::terminated_statement);
            statements.push(statement.map_err(|error| self.without_quoted_secret(error, first))?);
            self.refusal = None;
        }
    }

    fn terminated_statement(&mut self) -> Result<Kind> {
        let kind = self.any_statement()?;
        if !self.at_end() {
            return Err(self.syntax_error());
        }
        // The name of a statement that covey lacks says more than that of any part of it.
        Ok(match (kind, &self.refusal) {
            (Kind::Refused(error), _) => Kind::Refused(error),
            (_, Some(error)) => Kind::Refused(error.clone()),
            (kind, None) => kind,
        })
    }

    fn statement(&mut self, rule: fn(&mut Self) -> Result<Kind>) -> Result<Statement> {
        let start = self.offset();
        let kind = self.nested(rule)?;
        let source = self.source.get_or_insert_with(|| self.text.into()).clone();
        Ok(Statement {
            kind: Arc::new(kind),
            source,
            span: self.span_from(start),
            literal_style: None,
        })
    }

    /// Reads a statement that is part of another, which shares its refusal.
    pub(super) fn inner_statement(
        &mut self,
        rule: fn(&mut Self) -> Result<Kind>,
    ) -> Result<Statement> {
        let statement = self.statement(rule)?;
        if let Kind::Refused(error) = &*statement.kind {
            self.refuse(error.clone());
        }
        Ok(statement)
    }

    pub(super) fn any_statement(&mut self) -> Result<Kind> {
        let rule = match self.peek().syntax() {
            "abort" | "commit" | "end" | "rollback" => Self::end_transaction,
            "alter" => Self::alter,
            "analyse" | "analyze" => Self::analyze,
            "begin" | "start" => Self::begin,
            "call" => Self::call_procedure,
            "checkpoint" => Self::checkpoint,
            "close" => Self::close,
            "cluster" => Self::cluster,
            "comment" => Self::comment,
            "copy" => Self::copy,
            "create" => Self::create,
            "deallocate" => Self::deallocate,
            "declare" => Self::declare,
            "discard" => Self::discard,
            "do" => Self::do_block,
            "drop" => Self::drop,
            "execute" => Self::execute,
            "explain" => Self::explain,
            "fetch" | "move" => Self::fetch,
            "grant" | "revoke" => Self::grant_or_revoke,
            "import" => Self::import_foreign_schema,
            "listen" => Self::listen,
            "load" => Self::load,
            "lock" => Self::lock,
            "notify" => Self::notify,
            "prepare" => Self::prepare,
            "reassign" => Self::reassign,
            "refresh" => Self::refresh_materialized_view,
            "reindex" => Self::reindex,
            "release" | "savepoint" => Self::savepoint,
            "reset" => Self::reset,
            "security" => Self::security_label,
            "set" => Self::set,
            "show" => Self::show,
            "truncate" => Self::truncate,
            "unlisten" => Self::unlisten,
            "vacuum" => Self::vacuum,
            _ => Self::data_statement,
        };
        rule(self)
    }

    /// Reads a query, or a statement that changes rows.
    pub(super) fn data_statement(&mut self) -> Result<Kind> {
        if self.accept("AT") {
            let moment = self.moment()?;
            return Ok(Kind::Query(self.query()?, moment));
        }
        let with = self.with_clause()?;
        if self.at_modification() {
            return Ok(Kind::Modify(Box::new(self.modification(with)?)));
        }
        Ok(query_statement(self.query_after(with)?))
    }

    /// Reads what follows Vertica's `AT`.
    fn moment(&mut self) -> Result<Moment> {
        if self.accept("EPOCH LATEST") {
            return Ok(Moment::LatestEpoch);
        }
        if self.accept("EPOCH") {
            return Ok(Moment::Epoch(self.big_integer()?));
        }
        self.expect("TIME")?;
        Ok(Moment::Time(self.string()?))
    }
}

/// Some statements are written as queries, but make a table or change the cluster.
fn query_statement(mut query: Box<Query>) -> Kind {
    if let Some(manage) = management_call(&query) {
        return Kind::Manage(manage);
    }
    match first_select(&mut query.body).and_then(|select| select.into.take()) {
        Some(name) => Kind::Define(Define::CreateTable(Box::new(CreateTable {
            query: Some(query),
            ..CreateTable::named(name)
        }))),
        None => Kind::Query(query, Moment::Now),
    }
}

fn first_select(body: &mut QueryBody) -> Option<&mut Select> {
    match body {
        QueryBody::Select(select) => Some(select),
        QueryBody::Values(_) => None,
        QueryBody::SetOperation(operation) => first_select(operation.branches.first_mut()?),
        QueryBody::Query(query) => first_select(&mut query.body),
    }
}

fn management_call(query: &Query) -> Option<Manage> {
    let QueryBody::Select(select) = &query.body else {
        return None;
    };
    let [SelectItem::Value { value, alias }] = &select.items[..] else {
        return None;
    };
    let Expr::Call(call) = value else {
        return None;
    };
    let function = call.name.as_unqualified()?;
    if !MANAGEMENT_FUNCTIONS.contains(&function) {
        return None;
    }
    let only_items = Select {
        items: select.items.clone(),
        ..Select::default()
    };
    let is_plain_call = !call.has_star
        && !call.has_aggregate_clause()
        && call.over.is_none()
        && call.args.iter().all(|arg| arg.name.is_none());
    if !is_plain_call || !query.is_bare() || **select != only_items {
        return None;
    }
    Some(Manage {
        function: function.into(),
        args: call.args.iter().map(|arg| arg.value.clone()).collect(),
        column: alias.as_deref().unwrap_or(function).into(),
    })
}
