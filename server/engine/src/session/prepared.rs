//! Prepared statements. Those of the protocol and those of `PREPARE` share their names.

use std::sync::Arc;

use covey_planner::bind::ResultColumn;
use covey_sql::ast::{self, Kind, Statement};
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::datetime::now_micros;
use covey_sql::types::{SqlType, Value};
use itertools::Itertools;

use super::Session;
use crate::backend::{Description, Prepared};
use crate::context::StatementContext;

fn no_such_statement(name: &str) -> Error {
    SqlState::INVALID_SQL_STATEMENT_NAME
        .error(format!("prepared statement \"{name}\" does not exist"))
}

impl Session {
    /// `None` leaves a parameter's type to us.
    pub async fn prepare(
        &mut self,
        name: String,
        text: &str,
        types: Vec<Option<SqlType>>,
    ) -> Result<()> {
        if name.is_empty() {
            self.deallocate(&name);
        }
        let mut statements = covey_sql::parser::parse(text)?;
        if statements.len() > 1 {
            bail!(
                SYNTAX_ERROR,
                "cannot insert multiple commands into a prepared statement"
            );
        }
        self.add_prepared(name, statements.pop(), types, false)
            .await
    }

    pub(super) async fn add_prepared(
        &mut self,
        name: String,
        mut statement: Option<Statement>,
        types: Vec<Option<SqlType>>,
        is_from_sql: bool,
    ) -> Result<()> {
        if self.state.backend.prepared.lock().contains_key(&name) {
            bail!(
                DUPLICATE_PREPARED_STATEMENT,
                "prepared statement \"{name}\" already exists"
            );
        }
        let description = match &statement {
            Some(statement) => self.describe(statement, types).await?,
            None => Description {
                parameters: Vec::new(),
                columns: None,
            },
        };
        // As in PostgreSQL, a query's literals get their values now, and a definition's when it runs.
        if let Some(statement) = statement
            .as_mut()
            .filter(|own| matches!(*own.kind, Kind::Query(..) | Kind::Modify(_)))
        {
            statement.literal_style = Some(self.style());
        }
        let text = statement
            .as_ref()
            .map(|statement| statement.source.clone())
            .unwrap_or_default();
        let prepared_micros = now_micros();
        self.state.backend.prepared.lock().insert(
            name,
            Arc::new(Prepared {
                statement,
                description,
                text,
                prepared_micros,
                is_from_sql,
            }),
        );
        Ok(())
    }

    pub fn prepared(&self, name: &str) -> Result<Arc<Prepared>> {
        self.state
            .backend
            .prepared
            .lock()
            .get(name)
            .cloned()
            .ok_or_else(|| no_such_statement(name))
    }

    /// Those of a `FETCH` are its cursor's, which may be another by now.
    pub fn columns_of_prepared(&self, prepared: &Prepared) -> Option<Vec<ResultColumn>> {
        match prepared
            .statement
            .as_ref()
            .map(|statement| &*statement.kind)
        {
            Some(Kind::Fetch(fetch)) if fetch.gives_rows => self.cursor_columns(&fetch.cursor).ok(),
            _ => prepared.description.columns.clone(),
        }
    }

    pub fn deallocate(&mut self, name: &str) {
        self.state.backend.prepared.lock().remove(name);
    }

    /// No name means all but the unnamed one. Gives the command tag.
    pub(super) fn deallocate_named(&mut self, name: Option<&str>) -> Result<&'static str> {
        let Some(name) = name else {
            self.state
                .backend
                .prepared
                .lock()
                .retain(|name, _| name.is_empty());
            return Ok("DEALLOCATE ALL");
        };
        self.state
            .backend
            .prepared
            .lock()
            .remove(name)
            .map(|_| "DEALLOCATE")
            .ok_or_else(|| no_such_statement(name))
    }

    /// Whether it changes data, is a whole transaction, and so can be run again if its commit meets a conflict.
    pub fn may_run_alone(&self, statement: &Statement) -> bool {
        let named = if let Kind::Execute { name, .. } = &*statement.kind {
            self.prepared(name).ok()
        } else {
            None
        };
        let subject = named
            .as_ref()
            .and_then(|named| named.statement.as_ref())
            .unwrap_or(statement);
        subject.is_repeatable_write() && self.is_between_transactions()
    }

    /// What an `EXECUTE` runs, and with what.
    pub(super) fn executed(
        &mut self,
        name: &str,
        args: &[ast::Expr],
        parameters: &[Value],
    ) -> Result<(Statement, Vec<Value>)> {
        let prepared = self.prepared(name)?;
        let types = &prepared.description.parameters;
        if args.len() != types.len() && !types.is_empty() {
            return Err((SqlState::SYNTAX_ERROR.error(format!(
                "wrong number of parameters for prepared statement \"{name}\""
            )))
            .with_detail(format!(
                "Expected {} parameters but got {}.",
                types.len(),
                args.len()
            )));
        }
        let values = StatementContext::new(self).bind(parameters, |binder| {
            args.iter()
                .zip(types)
                .map(|(arg, &sql_type)| binder.constant(arg, sql_type))
                .try_collect()
        })?;
        match &prepared.statement {
            Some(statement)
                if matches!(
                    *statement.kind,
                    Kind::Query(..) | Kind::Modify(_) | Kind::Manage(_)
                ) =>
            {
                Ok((statement.clone(), values))
            }
            _ => Err(Error::unsupported(
                "EXECUTE of a statement that PREPARE would not take",
            )),
        }
    }
}
