//! The extended protocol: prepared statements, and portals that bind them to values.

use std::sync::Arc;

use covey_engine::session::{Prepared, Run};
use covey_planner::bind::ResultColumn;
use covey_sql::error::{Error, SqlState};
use covey_sql::types::{SqlType, Value, WireType, read_binary, read_text, type_with_oid};
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{
    Bind, BindComplete, Close, CloseComplete, Describe, Execute, Parse, ParseComplete,
    PortalSuspended, TARGET_TYPE_BYTE_PORTAL, TARGET_TYPE_BYTE_STATEMENT,
};
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse};

use super::connection::{Connection, Progress};
use super::rows::{describe_rows, is_binary};
use super::socket::{Result, protocol_violation};

/// Both leave a parameter's type to the server.
const UNSPECIFIED_OIDS: [u32; 2] = [0, 705];

pub(super) struct Portal {
    prepared: Arc<Prepared>,
    parameters: Vec<Value>,
    columns: Option<Vec<ResultColumn>>,
    format_codes: Vec<i16>,
    /// `None` until it is executed.
    progress: Option<Progress>,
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

fn check_format_codes(codes: &[i16], count: usize, what: &str) -> Result<(), Error> {
    match codes.iter().find(|code| !(0..=1).contains(*code)) {
        Some(code) => {
            Err(SqlState::INVALID_PARAMETER_VALUE.error(format!("unsupported format code: {code}")))
        }
        None if codes.len() > 1 && codes.len() != count => Err(protocol_violation(format!(
            "bind message has {} formats but there are {count} {what}",
            codes.len()
        ))),
        None => Ok(()),
    }
}

impl Connection {
    pub(super) async fn parse(&mut self, parse: Parse) -> Result<()> {
        let types = parse
            .type_oids
            .into_iter()
            .map(declared_type)
            .collect::<Result<_, _>>()?;
        self.session
            .prepare(parse.name.unwrap_or_default(), &parse.query, types)
            .await?;
        self.socket.send(ParseComplete::new());
        Ok(())
    }

    pub(super) fn bind(&mut self, bind: Bind) -> Result<()> {
        let (name, prepared) = (
            bind.portal_name.unwrap_or_default(),
            self.session
                .prepared(&bind.statement_name.unwrap_or_default())?,
        );
        prepared
            .statement
            .iter()
            .try_for_each(|statement| self.session.check_runnable(statement))?;
        if !name.is_empty() && self.portals.contains_key(&name) {
            return Err(SqlState::DUPLICATE_CURSOR
                .error(format!("cursor \"{name}\" already exists"))
                .into());
        }
        let (types, columns) = (
            &prepared.description.parameters,
            self.session.columns_of_prepared(&prepared),
        );
        if bind.parameters.len() != types.len() {
            let (given, wanted) = (bind.parameters.len(), types.len());
            return Err(protocol_violation(format!(
                "bind message supplies {given} parameters, but the prepared statement requires {wanted}"
            ))
            .into());
        }
        check_format_codes(&bind.parameter_format_codes, types.len(), "parameters")?;
        columns.iter().try_for_each(|columns| {
            check_format_codes(
                &bind.result_column_format_codes,
                columns.len(),
                "result columns",
            )
        })?;
        let style = self.session.style();
        let read =
            |(place, (bytes, &sql_type)): (usize, (&Option<bytes::Bytes>, &SqlType))| match bytes {
                None => Ok(Value::null(sql_type)),
                Some(bytes) if is_binary(&bind.parameter_format_codes, place) => {
                    read_binary(bytes, sql_type)
                }
                Some(bytes) => read_text(bytes, sql_type, &style),
            };
        let parameters = bind
            .parameters
            .iter()
            .zip(types)
            .enumerate()
            .map(read)
            .collect::<Result<_, _>>()?;
        self.portals.insert(
            name,
            Portal {
                prepared,
                parameters,
                columns,
                format_codes: bind.result_column_format_codes,
                progress: None,
            },
        );
        self.socket.send(BindComplete::new());
        Ok(())
    }

    pub(super) fn describe(&mut self, describe: Describe) -> Result<()> {
        let name = describe.name.unwrap_or_default();
        let (columns, format_codes) = match (describe.target_type, self.portals.get(&name)) {
            (TARGET_TYPE_BYTE_STATEMENT, _) => {
                let prepared = self.session.prepared(&name)?;
                self.socket.send(ParameterDescription::new(
                    prepared
                        .description
                        .parameters
                        .iter()
                        .map(|&each| WireType::of(each).oid)
                        .collect(),
                ));
                (self.session.columns_of_prepared(&prepared), &[][..])
            }
            (TARGET_TYPE_BYTE_PORTAL, Some(portal)) => {
                (portal.columns.clone(), &portal.format_codes[..])
            }
            (TARGET_TYPE_BYTE_PORTAL, None) => (
                Some(
                    self.session
                        .cursor_columns(&name)
                        .map_err(|_| no_such_portal(&name))?,
                ),
                &[][..],
            ),
            (other, _) => {
                return Err(protocol_violation(format!(
                    "invalid DESCRIBE message subtype {other}"
                ))
                .into());
            }
        };
        match columns {
            Some(columns) => self.socket.send(describe_rows(&columns, format_codes)),
            None => self.socket.send(NoData::new()),
        }
        Ok(())
    }

    pub(super) async fn execute(&mut self, execute: Execute) -> Result<()> {
        let name = execute.name.unwrap_or_default();
        let mut portal = self
            .portals
            .remove(&name)
            .ok_or_else(|| no_such_portal(&name))?;
        let Some(statement) = &portal.prepared.statement else {
            self.portals.insert(name, portal);
            self.socket.send(EmptyQueryResponse::new());
            return Ok(());
        };
        self.session.check_runnable(statement)?;
        let interrupt = self.session.begin_statement(Some(statement), false);
        let progress = match portal.progress.take() {
            None => {
                // Looking ahead may wait for the client, so it is done only where it matters.
                let is_last =
                    self.session.may_run_alone(statement) && self.socket.is_at_sync().await?;
                let run = Run {
                    statement,
                    parameters: &portal.parameters,
                    expected_columns: portal.columns.as_deref(),
                    is_last,
                };
                self.start(run, &interrupt).await?
            }
            Some(progress) => {
                self.session.resume_portal();
                progress
            }
        };
        let (tag, progress) = match progress {
            Progress::Done(tag) => (Some(tag.clone()), Progress::Done(tag)),
            Progress::Reading(mut cursor) => {
                let limit = usize::try_from(execute.max_rows)
                    .ok()
                    .filter(|&rows| rows > 0);
                let tag = cursor
                    .send_rows(&mut self.socket, &interrupt, &portal.format_codes, limit)
                    .await?;
                (
                    tag.clone(),
                    if tag.is_some() {
                        Progress::Done("SELECT 0".into())
                    } else {
                        Progress::Reading(cursor)
                    },
                )
            }
        };
        self.session.end_statement()?;
        self.session.suspend_portal();
        match tag {
            Some(tag) => self.socket.send(CommandComplete::new(tag)),
            None => self.socket.send(PortalSuspended::new()),
        }
        self.portals.insert(
            name,
            Portal {
                progress: Some(progress),
                ..portal
            },
        );
        Ok(())
    }

    pub(super) fn close(&mut self, close: Close) -> Result<()> {
        let name = close.name.unwrap_or_default();
        match close.target_type {
            TARGET_TYPE_BYTE_STATEMENT => self.session.deallocate(&name),
            TARGET_TYPE_BYTE_PORTAL if self.portals.remove(&name).is_some() => {}
            TARGET_TYPE_BYTE_PORTAL => drop(self.session.close_cursor(Some(&name))),
            other => {
                return Err(
                    protocol_violation(format!("invalid CLOSE message subtype {other}")).into(),
                );
            }
        }
        self.socket.send(CloseComplete::new());
        Ok(())
    }
}
