//! `COPY`, in and out.

use bytes::Bytes;
use covey_planner::bind::places_of;
use covey_planner::rights::denied;
use covey_sql::error::{Result, bail};
use covey_sql::syntax::{Copy, CopySubject, OptionValue};
use covey_sql::types::parse_boolean;
use covey_storage::catalog::Privilege;
use covey_storage::container::Loaded;
use covey_storage::ids::ObjectId;
use futures::stream::BoxStream;
use sqlparser::ast::ObjectName;

use super::{Outcome, Session};
use crate::copy::{CopyOut, Format, Layout, Loader, Tally, load_files, matching_files, write_file};

pub struct CopyIn(Loader);

impl CopyIn {
    pub fn column_count(&self) -> usize {
        self.0.layout.places.len()
    }

    pub fn is_binary(&self) -> bool {
        self.0.layout.format.is_binary()
    }
}

impl Session {
    /// No row needs freezing here, but the option is allowed only where PostgreSQL allows it.
    fn check_freeze(&mut self, copy: &Copy, table: ObjectId) -> Result<()> {
        let freezes = match copy.options.iter().find(|(name, _)| name == "freeze") {
            Some((_, OptionValue::Text(word))) => parse_boolean(word)?,
            other => other.is_some(),
        };
        if freezes && !self.transaction().has_just_emptied(table) {
            bail!(
                OBJECT_NOT_IN_PREREQUISITE_STATE,
                "cannot perform COPY FREEZE because the table was not created or truncated in the current subtransaction"
            );
        }
        Ok(())
    }

    pub(super) async fn copy(&mut self, copy: &Copy) -> Result<Outcome> {
        let (role, name) = match copy.is_inward {
            true => (ObjectId::READ_SERVER_FILES, "pg_read_server_files"),
            false => (ObjectId::WRITE_SERVER_FILES, "pg_write_server_files"),
        };
        if copy.location.is_some() && !self.rights()?.acts_as(role) {
            return Err(denied(format!(
                "must be superuser or have privileges of the {name} role to COPY with a file or URL"
            ))
            .with_hint("Anyone can COPY from STDIN or to STDOUT, as psql's \\copy does."));
        }
        let select = match &copy.subject {
            CopySubject::Table { name, columns } if copy.is_inward => {
                return self.copy_from(name, columns, copy).await;
            }
            CopySubject::Table { name, columns } => {
                self.bind(&[], |binder| binder.select_columns(name, columns))?
            }
            CopySubject::Query(query) => self.bind(&[], |binder| binder.select_statement(query))?,
        };
        let format = Format::new(
            &copy.options,
            &select
                .columns
                .iter()
                .map(|column| column.name.as_str())
                .collect::<Vec<_>>(),
            false,
        )?;
        let (runner, style, parallelism) = (self.runner()?, self.style(), self.engine.parallelism);
        let Some(location) = &copy.location else {
            format.check_for_client()?;
            let rows = runner.rows_for_client(select.query).await?;
            return Ok(Outcome::CopyOut(Box::new(CopyOut::new(
                format,
                select.columns,
                style,
                rows,
                parallelism,
            ))));
        };
        let row_count = write_file(
            location,
            format,
            select.columns,
            style,
            runner.rows_when_asked(select.query),
            parallelism,
        )
        .await?;
        Ok(Outcome::Done(format!("COPY {row_count}")))
    }

    async fn copy_from(
        &mut self,
        name: &ObjectName,
        columns: &[String],
        copy: &Copy,
    ) -> Result<Outcome> {
        let table = self.with_context(|context| context.table(name))?;
        self.rights()?.check(&[Privilege::Insert], table.id)?;
        self.check_writable_table("COPY FROM", &table)?;
        let all = &table.definition.columns;
        let places = places_of(&table.name, all.iter().map(|column| &column.name), columns)?;
        let format = Format::new(
            &copy.options,
            &places
                .iter()
                .map(|&place| all[place].name.as_str())
                .collect::<Vec<_>>(),
            true,
        )?;
        self.check_freeze(copy, table.id)?;
        let layout = Layout {
            table: table.clone(),
            places,
            format,
            style: self.style(),
            file: None,
        };
        let loader = self.bind(&[], |binder| Loader::new(binder, layout))?;
        let Some(location) = &copy.location else {
            return loader
                .layout
                .format
                .check_for_client()
                .map(|()| Outcome::CopyIn(Box::new(CopyIn(loader))));
        };
        let (files, runner, begun) = (
            matching_files(location).await?,
            self.runner()?,
            self.work()?.begun(),
        );
        let loaded = load_files(
            &runner.engine,
            (&runner.team, &runner.participation),
            begun,
            &loader,
            &copy.options,
            files,
        )
        .await?;
        Ok(Outcome::Done(format!(
            "COPY {}",
            self.conclude_load(&loader, loaded).await?
        )))
    }

    /// Loads the data of a `COPY … FROM STDIN`, and gives the count of rows.
    pub async fn copy_in(
        &mut self,
        CopyIn(loader): CopyIn,
        data: BoxStream<'_, Result<Bytes>>,
    ) -> Result<u64> {
        let (runner, begun) = (self.runner()?, self.work()?.begun());
        let loaded = loader
            .load_stream(&runner.engine, &runner.team, begun, data)
            .await?;
        self.conclude_load(&loader, loaded).await
    }

    async fn conclude_load(
        &mut self,
        loader: &Loader,
        (loaded, tally): (Loaded, Tally),
    ) -> Result<u64> {
        tally
            .into_notices()
            .into_iter()
            .for_each(|notice| self.notify_with(notice));
        self.stage_rows(&loader.layout.table, loaded).await
    }
}
