//! Prepared statements. Those of the protocol and those of `PREPARE` share their names.

use std::sync::Arc;

use covey_planner::bind::ResultColumn;
use covey_sql::ast::{self, Kind, Statement, TypeName};
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::datetime::now_micros;
use covey_sql::types::{SqlType, Value, without_modifier};

use super::Session;
use crate::backend::{Description, Prepared};
use crate::context::StatementContext;

/// How a statement came to be prepared.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    ParseMessage,
    PrepareStatement,
}

/// The statement that an `EXECUTE` names, and the values of its parameters.
pub(super) struct PreparedCall {
    pub(super) statement: Statement,
    pub(super) arguments: Vec<Value>,
}

impl Session {
    /// Prepares the text of a `Parse` message. The type of a parameter that has `None` is inferred.
    /// An empty name replaces the unnamed statement.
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
        self.add_prepared(name, statements.pop(), types, Origin::ParseMessage)
            .await
    }

    /// Runs a `PREPARE`. The prepared statement does what `body` does, but keeps the whole text.
    pub(super) async fn run_prepare(
        &mut self,
        whole: &Statement,
        name: &str,
        type_names: &[TypeName],
        body: &Statement,
    ) -> Result<()> {
        let mut types = Vec::new();
        for type_name in type_names {
            types.push(Some(without_modifier(type_name.sql_type()?)));
        }
        let statement = Statement {
            kind: body.kind.clone(),
            ..whole.clone()
        };
        let origin = Origin::PrepareStatement;
        self.add_prepared(name.to_owned(), Some(statement), types, origin)
            .await
    }

    /// Describes a statement and keeps it under a name. An empty text has no statement.
    async fn add_prepared(
        &mut self,
        name: String,
        mut statement: Option<Statement>,
        types: Vec<Option<SqlType>>,
        origin: Origin,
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
        // As in PostgreSQL, a query's literals get their values when it is prepared, and a
        // definition's when it runs.
        if let Some(statement) = &mut statement
            && matches!(*statement.kind, Kind::Query(..) | Kind::Modify(_))
        {
            statement.literal_style = Some(self.style());
        }
        let text = statement.as_ref().map(|statement| statement.source.clone());
        let prepared = Arc::new(Prepared {
            statement,
            description,
            text: text.unwrap_or_default(),
            prepared_micros: now_micros(),
            is_from_sql: origin == Origin::PrepareStatement,
        });
        self.state.backend.prepared.lock().insert(name, prepared);
        Ok(())
    }

    /// Gives the prepared statement that has this name.
    pub fn prepared(&self, name: &str) -> Result<Arc<Prepared>> {
        let prepared = self.state.backend.prepared.lock().get(name).cloned();
        prepared.ok_or_else(|| no_such_statement(name))
    }

    /// Gives the columns of a prepared statement's result. Those of a `FETCH` are its cursor's,
    /// which may have been declared anew since.
    pub fn columns_of_prepared(&self, prepared: &Prepared) -> Option<Vec<ResultColumn>> {
        if let Some(statement) = &prepared.statement
            && let Kind::Fetch(fetch) = &*statement.kind
            && fetch.gives_rows
        {
            return self.cursor_columns(&fetch.cursor).ok();
        }
        prepared.description.columns.clone()
    }

    /// Forgets a prepared statement, if there is one of this name.
    pub fn deallocate(&mut self, name: &str) {
        self.state.backend.prepared.lock().remove(name);
    }

    /// Runs a `DEALLOCATE`, and gives its command tag. No name means all but the unnamed statement.
    pub(super) fn deallocate_named(&mut self, name: Option<&str>) -> Result<&'static str> {
        let mut prepared = self.state.backend.prepared.lock();
        let Some(name) = name else {
            prepared.retain(|name, _| name.is_empty());
            return Ok("DEALLOCATE ALL");
        };
        if prepared.remove(name).is_none() {
            return Err(no_such_statement(name));
        }
        Ok("DEALLOCATE")
    }

    /// Whether a statement changes data and would be a whole transaction, so that it can be run
    /// again if its commit meets a conflict.
    pub fn may_run_alone(&self, statement: &Statement) -> bool {
        self.runs_repeatable_write(statement) && self.is_between_transactions()
    }

    /// Whether a statement is a repeatable write, or the `EXECUTE` of one.
    fn runs_repeatable_write(&self, statement: &Statement) -> bool {
        if let Kind::Execute { name, .. } = &*statement.kind
            && let Ok(prepared) = self.prepared(name)
            && let Some(named) = &prepared.statement
        {
            return named.is_repeatable_write();
        }
        statement.is_repeatable_write()
    }

    /// Gives what an `EXECUTE` runs, or `None` for any other statement.
    pub(super) fn resolve_execute(
        &mut self,
        statement: &Statement,
        parameters: &[Value],
    ) -> Result<Option<PreparedCall>> {
        let Kind::Execute { name, args } = &*statement.kind else {
            return Ok(None);
        };
        let prepared = self.prepared(name)?;
        let types = &prepared.description.parameters;
        check_argument_count(name, types.len(), args.len())?;
        let arguments = self.evaluate_arguments(args, types, parameters)?;
        match &prepared.statement {
            Some(statement) if is_preparable(statement) => Ok(Some(PreparedCall {
                statement: statement.clone(),
                arguments,
            })),
            _ => Err(Error::unsupported(
                "EXECUTE of a statement that PREPARE would not take",
            )),
        }
    }

    /// Evaluates the arguments of an `EXECUTE`, which may use that statement's own `parameters`.
    fn evaluate_arguments(
        &mut self,
        args: &[ast::Expr],
        types: &[SqlType],
        parameters: &[Value],
    ) -> Result<Vec<Value>> {
        StatementContext::new(self).bind(parameters, |binder| {
            let mut values = Vec::new();
            for (arg, &sql_type) in args.iter().zip(types) {
                values.push(binder.constant(arg, sql_type)?);
            }
            Ok(values)
        })
    }
}

/// Whether `PREPARE` takes such a statement. The protocol prepares any.
fn is_preparable(statement: &Statement) -> bool {
    matches!(
        *statement.kind,
        Kind::Query(..) | Kind::Modify(_) | Kind::Manage(_)
    )
}

/// Checks the count of an `EXECUTE`'s arguments. A statement with no parameters ignores any.
fn check_argument_count(name: &str, expected: usize, given: usize) -> Result<()> {
    if expected == 0 || given == expected {
        return Ok(());
    }
    let message = format!("wrong number of parameters for prepared statement \"{name}\"");
    Err(SqlState::SYNTAX_ERROR
        .error(message)
        .with_detail(format!("Expected {expected} parameters but got {given}.")))
}

fn no_such_statement(name: &str) -> Error {
    SqlState::INVALID_SQL_STATEMENT_NAME
        .error(format!("prepared statement \"{name}\" does not exist"))
}
