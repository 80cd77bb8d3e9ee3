//! The extended protocol: prepared statements, and portals that bind them to values.

use std::sync::Arc;

use covey_engine::session::{Interrupt, Prepared, Run};
use covey_planner::bind::ResultColumn;
use covey_sql::ast::Statement;
use covey_sql::error::{Error, SqlState};
use covey_sql::types::{SqlType, Style, Value, WireType, read_binary, read_text, type_with_oid};
use pgwire::messages::data::{FORMAT_CODE_BINARY, FORMAT_CODE_TEXT, NoData, ParameterDescription};
use pgwire::messages::extendedquery::{
    Bind, BindComplete, Close, CloseComplete, Describe, Execute, Parse, ParseComplete,
    PortalSuspended, TARGET_TYPE_BYTE_PORTAL, TARGET_TYPE_BYTE_STATEMENT,
};
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse};

use super::connection::{Connection, Progress};
use super::rows::{describe_rows, is_binary};
use super::socket::{Result, Socket, protocol_violation};

/// No OID, and that of the type `unknown`, both leave a parameter's type to the server.
const UNSPECIFIED_OIDS: [u32; 2] = [0, 705];

pub(super) struct Portal {
    prepared: Arc<Prepared>,
    parameters: Vec<Value>,
    /// The result's columns, if the statement gives rows.
    columns: Option<Vec<ResultColumn>>,
    format_codes: Vec<i16>,
    /// How far the statement has come, once the portal has been executed.
    progress: Option<Progress>,
}

impl Connection {
    pub(super) async fn parse(&mut self, parse: Parse) -> Result<()> {
        let types = parse.type_oids.into_iter().map(declared_type);
        let types = types.collect::<Result<_, _>>()?;
        let name = parse.name.unwrap_or_default();
        self.session.prepare(name, &parse.query, types).await?;
        self.socket.send(ParseComplete::new());
        Ok(())
    }

    pub(super) fn bind(&mut self, bind: Bind) -> Result<()> {
        let statement_name = bind.statement_name.as_deref().unwrap_or_default();
        let prepared = self.session.prepared(statement_name)?;
        if let Some(statement) = &prepared.statement {
            self.session.check_runnable(statement)?;
        }
        let name = bind.portal_name.clone().unwrap_or_default();
        if !name.is_empty() && self.portals.contains_key(&name) {
            let message = format!("cursor \"{name}\" already exists");
            return Err(SqlState::DUPLICATE_CURSOR.error(message).into());
        }
        let types = &prepared.description.parameters;
        let columns = self.session.columns_of_prepared(&prepared);
        check_counts(&bind, types.len(), columns.as_deref())?;
        let portal = Portal {
            parameters: read_parameters(&bind, types, &self.session.style())?,
            prepared,
            columns,
            format_codes: bind.result_column_format_codes,
            progress: None,
        };
        self.portals.insert(name, portal);
        self.socket.send(BindComplete::new());
        Ok(())
    }

    pub(super) fn describe(&mut self, describe: Describe) -> Result<()> {
        let name = describe.name.unwrap_or_default();
        match describe.target_type {
            TARGET_TYPE_BYTE_STATEMENT => self.describe_statement(&name),
            TARGET_TYPE_BYTE_PORTAL => self.describe_portal(&name),
            other => {
                let message = format!("invalid DESCRIBE message subtype {other}");
                Err(protocol_violation(message).into())
            }
        }
    }

    fn describe_statement(&mut self, name: &str) -> Result<()> {
        let prepared = self.session.prepared(name)?;
        let types = prepared.description.parameters.iter();
        let oids = types.map(|&sql_type| WireType::of(sql_type).oid).collect();
        self.socket.send(ParameterDescription::new(oids));
        let columns = self.session.columns_of_prepared(&prepared);
        describe_result(&mut self.socket, columns.as_deref(), &[]);
        Ok(())
    }

    fn describe_portal(&mut self, name: &str) -> Result<()> {
        if let Some(portal) = self.portals.get(name) {
            let columns = portal.columns.as_deref();
            describe_result(&mut self.socket, columns, &portal.format_codes);
            return Ok(());
        }
        // A cursor that was made with DECLARE counts as a portal too.
        let Ok(columns) = self.session.cursor_columns(name) else {
            return Err(no_such_portal(name).into());
        };
        describe_result(&mut self.socket, Some(&columns), &[]);
        Ok(())
    }

    pub(super) async fn execute(&mut self, execute: Execute) -> Result<()> {
        let name = execute.name.unwrap_or_default();
        // The portal is put back only if it succeeds.
        let Some(mut portal) = self.portals.remove(&name) else {
            return Err(no_such_portal(&name).into());
        };
        let max_rows = match execute.max_rows {
            ..=0 => None,
            count => Some(count as usize),
        };
        self.execute_portal(&mut portal, max_rows).await?;
        self.portals.insert(name, portal);
        Ok(())
    }

    async fn execute_portal(&mut self, portal: &mut Portal, max_rows: Option<usize>) -> Result<()> {
        let Some(statement) = &portal.prepared.statement else {
            self.socket.send(EmptyQueryResponse::new());
            return Ok(());
        };
        self.session.check_runnable(statement)?;
        let interrupt = self.session.begin_statement(Some(statement), false);
        let mut progress = match portal.progress.take() {
            Some(progress) => {
                self.session.resume_portal();
                progress
            }
            None => {
                let columns = portal.columns.as_deref();
                self.start_portal(statement, &portal.parameters, columns, &interrupt)
                    .await?
            }
        };
        let command_tag = match &mut progress {
            Progress::Done { command_tag } => Some(command_tag.clone()),
            Progress::Reading(cursor) => {
                let command_tag = cursor
                    .send_rows(&mut self.socket, &interrupt, &portal.format_codes, max_rows)
                    .await?;
                if command_tag.is_some() {
                    // If the portal is executed again, it has no more rows.
                    progress = Progress::Done {
                        command_tag: "SELECT 0".into(),
                    };
                }
                command_tag
            }
        };
        portal.progress = Some(progress);
        self.session.end_statement()?;
        self.session.suspend_portal();
        match command_tag {
            Some(command_tag) => self.socket.send(CommandComplete::new(command_tag)),
            None => self.socket.send(PortalSuspended::new()),
        }
        Ok(())
    }

    async fn start_portal(
        &mut self,
        statement: &Statement,
        parameters: &[Value],
        expected_columns: Option<&[ResultColumn]>,
        interrupt: &Interrupt,
    ) -> Result<Progress> {
        // Looking ahead may wait for the client, so it is done only where it matters.
        let is_last = self.session.may_run_alone(statement) && self.socket.is_at_sync().await?;
        let run = Run {
            statement,
            parameters,
            expected_columns,
            is_last,
        };
        self.start(run, interrupt).await
    }

    pub(super) fn close(&mut self, close: Close) -> Result<()> {
        let name = close.name.unwrap_or_default();
        match close.target_type {
            TARGET_TYPE_BYTE_STATEMENT => self.session.deallocate(&name),
            TARGET_TYPE_BYTE_PORTAL => {
                if self.portals.remove(&name).is_none() {
                    // The name may be a declared cursor's. Closing what is not there is no error.
                    self.session.close_cursor(Some(&name)).ok();
                }
            }
            other => {
                let message = format!("invalid CLOSE message subtype {other}");
                return Err(protocol_violation(message).into());
            }
        }
        self.socket.send(CloseComplete::new());
        Ok(())
    }
}

fn no_such_portal(name: &str) -> Error {
    SqlState::INVALID_CURSOR_NAME.error(format!("portal \"{name}\" does not exist"))
}

fn declared_type(oid: u32) -> Result<Option<SqlType>, Error> {
    match type_with_oid(oid) {
        None if !UNSPECIFIED_OIDS.contains(&oid) => Err(Error::unsupported(format_args!(
            "a parameter of the type with OID {oid}"
        ))),
        known => Ok(known),
    }
}

/// Checks that a Bind has as many values and format codes as its statement needs.
fn check_counts(
    bind: &Bind,
    parameter_count: usize,
    columns: Option<&[ResultColumn]>,
) -> Result<(), Error> {
    let given_count = bind.parameters.len();
    if given_count != parameter_count {
        return Err(protocol_violation(format!(
            "bind message supplies {given_count} parameters, \
            but the prepared statement requires {parameter_count}"
        )));
    }
    check_format_codes(&bind.parameter_format_codes, parameter_count, "parameters")?;
    if let Some(columns) = columns {
        let codes = &bind.result_column_format_codes;
        check_format_codes(codes, columns.len(), "result columns")?;
    }
    Ok(())
}

/// Checks the format codes for `count` values, which an error calls `noun`.
fn check_format_codes(codes: &[i16], count: usize, noun: &str) -> Result<(), Error> {
    for &code in codes {
        if code != FORMAT_CODE_TEXT && code != FORMAT_CODE_BINARY {
            let message = format!("unsupported format code: {code}");
            return Err(SqlState::INVALID_PARAMETER_VALUE.error(message));
        }
    }
    if codes.len() > 1 && codes.len() != count {
        return Err(protocol_violation(format!(
            "bind message has {} formats but there are {count} {noun}",
            codes.len()
        )));
    }
    Ok(())
}

fn read_parameters(bind: &Bind, types: &[SqlType], style: &Style) -> Result<Vec<Value>, Error> {
    let mut values = Vec::with_capacity(types.len());
    for (position, (bytes, &sql_type)) in bind.parameters.iter().zip(types).enumerate() {
        values.push(match bytes {
            None => Value::null(sql_type),
            Some(bytes) if is_binary(&bind.parameter_format_codes, position) => {
                read_binary(bytes, sql_type)?
            }
            Some(bytes) => read_text(bytes, sql_type, style)?,
        });
    }
    Ok(values)
}

fn describe_result(socket: &mut Socket, columns: Option<&[ResultColumn]>, format_codes: &[i16]) {
    match columns {
        Some(columns) => socket.send(describe_rows(columns, format_codes)),
        None => socket.send(NoData::new()),
    }
}
