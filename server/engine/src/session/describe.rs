//! Works out the types of a statement's parameters and result, without running it.

use covey_planner::bind::{Binder, Parameters, ResultColumn};
use covey_sql::ast::{Define, Kind, Statement};
use covey_sql::error::Result;
use covey_sql::types::SqlType;

use super::Session;
use super::statements::needs_snapshot;
use crate::backend::Description;
use crate::context::{StatementContext, text_columns};
use crate::dml::query::plan_columns;

impl Session {
    /// Checks a statement and describes it. The type of a parameter that has `None` is inferred.
    pub(super) async fn describe(
        &mut self,
        statement: &Statement,
        parameter_types: Vec<Option<SqlType>>,
    ) -> Result<Description> {
        self.enter_transaction(statement).await?;
        let Kind::Explain {
            options,
            statement: explained,
        } = &*statement.kind
        else {
            return self.describe_kind(statement, &statement.kind, parameter_types);
        };
        let mut description = self.describe_kind(statement, &explained.kind, parameter_types)?;
        description.columns = Some(plan_columns(options));
        Ok(description)
    }

    /// Describes `kind`, which is the statement's own or that of the statement that it explains.
    fn describe_kind(
        &mut self,
        statement: &Statement,
        kind: &Kind,
        parameter_types: Vec<Option<SqlType>>,
    ) -> Result<Description> {
        let session_columns = self.columns_from_session(kind)?;
        if !needs_snapshot(statement) {
            let parameters = parameter_types
                .into_iter()
                .map(|given| given.unwrap_or(SqlType::Text))
                .collect();
            return Ok(Description {
                parameters,
                columns: session_columns,
            });
        }
        let description = StatementContext::new(self).with_context(|context| {
            let mut binder = Binder::new(context, Parameters::Described(parameter_types));
            let bound_columns = bind_columns(&mut binder, kind)?;
            Ok(Description {
                parameters: binder.parameter_types(),
                columns: bound_columns.or(session_columns),
            })
        });
        description.map_err(|error| error.within(&statement.source))
    }

    /// Gives the columns of a statement whose result the session knows without the binder.
    fn columns_from_session(&self, kind: &Kind) -> Result<Option<Vec<ResultColumn>>> {
        match kind {
            Kind::Refused(error) => Err(error.clone()),
            Kind::Show(name) => Ok(Some(self.show(name.as_deref())?.columns)),
            Kind::Execute { name, .. } => {
                // An unknown name is reported when the statement runs.
                let prepared = self.prepared(name).ok();
                Ok(prepared.and_then(|prepared| prepared.description.columns.clone()))
            }
            _ => Ok(None),
        }
    }
}

/// Binds the parts of a statement that may have parameters, from which the binder learns their
/// types. Gives the columns of the result, if the statement has one.
fn bind_columns(binder: &mut Binder, kind: &Kind) -> Result<Option<Vec<ResultColumn>>> {
    match kind {
        Kind::Query(query, _) => Ok(Some(binder.select_statement(query)?.columns)),
        Kind::Modify(modify) => Ok(binder.modification(modify)?.returning),
        Kind::Define(Define::CreateTable(create)) => {
            if let Some(query) = &create.query {
                binder.select_statement(query)?;
            }
            Ok(None)
        }
        Kind::Declare(declare) => {
            binder.select_statement(&declare.query)?;
            Ok(None)
        }
        Kind::Manage(call) => {
            for arg in &call.args {
                binder.constant_argument(&call.function, arg)?;
            }
            Ok(Some(text_columns(&[&call.column])))
        }
        _ => Ok(None),
    }
}
