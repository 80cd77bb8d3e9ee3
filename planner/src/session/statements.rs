//! What each kind of statement does.

use bytes::Bytes;
use covey_storage::catalog::Change;
use covey_storage::container::Loaded;
use covey_storage::ids::TableId;
use covey_storage::shards::rebalance;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use sqlparser::ast::{self, ObjectName};

use super::outcome::text_columns;
use super::run::Runner;
use super::{CopyEncoder, CopyIn, Description, Outcome, Session, TransactionStatus};
use crate::bind::{Binder, Context, Insertion, NewTable, Parameters, ResultColumn, resolve_relation};
use crate::cluster::{Team, load};
use crate::copy::{Format, decode};
use crate::error::{Error, Result, SqlState, bail};
use crate::sql::{Copy, CopySubject, CreateTable, Kind, Statement};
use crate::types::{SqlType, Value};

const PLAN_COLUMN: &str = "QUERY PLAN";

impl Session {
    /// Checks a statement, and works out the types of its parameters and result. `None` leaves a type to us.
    pub async fn describe(
        &mut self,
        statement: &Statement,
        parameter_types: Vec<Option<SqlType>>,
    ) -> Result<Description> {
        self.check_not_failed(statement)?;
        let catalog = if statement.ends_transaction() { self.engine.log.cached() } else { self.catalog().await? };
        let now_micros = self.transaction().started_micros;
        let context = Context { catalog: &catalog, settings: &self.settings, database: &self.database, now_micros };
        let mut binder = Binder::new(context, Parameters::Described(parameter_types));
        let (subject, is_explained) = match &*statement.0 {
            Kind::Explain { statement, .. } => (&*statement.0, true),
            other => (other, false),
        };
        let columns = match subject {
            Kind::Query(query) => Some(binder.select_statement(query)?.columns),
            Kind::Insert(insert) => binder.insert(insert).map(|_| None)?,
            Kind::CreateTable(create) if create.query.is_some() => {
                binder.create_table(create, TableId::default()).map(|_| None)?
            }
            Kind::Rebalance { column } => Some(text_columns(&[column])),
            Kind::Show(name) => Some(self.shown(name.as_deref())?.0),
            _ => None,
        };
        Ok(Description {
            parameters: binder.parameter_types(),
            columns: if is_explained { Some(text_columns(&[PLAN_COLUMN])) } else { columns },
        })
    }

    /// Runs a statement in the open transaction, or in an implicit one.
    pub async fn execute(&mut self, statement: &Statement, parameters: &[Value]) -> Result<Outcome> {
        self.check_not_failed(statement)?;
        self.transaction();
        let done = |tag: &str| Ok(Outcome::Done(tag.into()));
        match &*statement.0 {
            Kind::Query(query) => {
                let runner = self.runner().await?;
                let select = self.binder(&runner, parameters).select_statement(query)?;
                Ok(Outcome::Rows { columns: select.columns, rows: runner.rows(select.query).await?, tag: None })
            }
            Kind::Insert(insert) => self.insert(insert, parameters).await,
            Kind::CreateTable(create) => self.create_table(create, parameters).await,
            Kind::DropTable { names, if_exists } => self.drop_tables(names, *if_exists).await,
            Kind::Copy(copy) => self.copy(copy).await,
            Kind::Explain { analyze, statement } => self.explain(statement, *analyze, parameters).await,
            Kind::Rebalance { column } => self.rebalance(column).await,
            Kind::Set { name, value, is_local } => {
                self.change_setting(name, value.as_deref(), *is_local).and(done("SET"))
            }
            Kind::Reset(Some(name)) => self.change_setting(name, None, false).and(done("RESET")),
            Kind::Reset(None) => {
                self.settings = self.initial_settings.clone();
                self.transaction().settings_after = self.settings.clone();
                done("RESET")
            }
            Kind::Show(name) => {
                self.shown(name.as_deref()).and_then(|(columns, values)| Outcome::text(columns, values, Some("SHOW")))
            }
            Kind::Begin { is_read_only, tag } => {
                self.begin(*is_read_only);
                done(tag)
            }
            Kind::Commit => done(self.end_explicit(true).await?),
            Kind::Rollback => done(self.end_explicit(false).await?),
            Kind::Deallocate(name) => Ok(Outcome::Deallocate(name.clone())),
            Kind::Unsupported(what) => Err(Error::unsupported(what)),
        }
    }

    /// Loads the data of a `COPY … FROM STDIN`, and gives the count of rows.
    pub async fn copy_in(
        &mut self,
        CopyIn { table, places, format }: CopyIn,
        data: BoxStream<'_, Result<Bytes>>,
    ) -> Result<u64> {
        let runner = self.runner().await?;
        let rows = decode(data, table.clone(), places, format, self.engine.parallelism).boxed();
        let loaded = load(&self.engine, runner.catalog.cluster(), &runner.team, &table, rows).await?;
        self.stage_rows(&runner, Vec::new(), table.id, loaded)
    }

    fn check_not_failed(&self, statement: &Statement) -> Result<()> {
        if self.transaction_status() == TransactionStatus::Failed && !statement.ends_transaction() {
            bail!(
                IN_FAILED_SQL_TRANSACTION,
                "current transaction is aborted, commands ignored until end of transaction block"
            );
        }
        Ok(())
    }

    async fn runner(&mut self) -> Result<Runner> {
        let (catalog, engine) = (self.catalog().await?, self.engine.clone());
        self.participation.refresh(catalog.cluster(), engine.liveness());
        let team =
            Team::new(engine.me.clone(), catalog.cluster(), &self.participation, self.settings.forces_distribution());
        Ok(Runner { engine, catalog, participation: self.participation.clone(), team })
    }

    fn context<'a>(&'a mut self, runner: &'a Runner) -> Context<'a> {
        let now_micros = self.transaction().started_micros;
        Context { catalog: &runner.catalog, settings: &self.settings, database: &self.database, now_micros }
    }

    fn binder<'a>(&'a mut self, runner: &'a Runner, parameters: &'a [Value]) -> Binder<'a> {
        Binder::new(self.context(runner), Parameters::Given(parameters))
    }

    /// Stages the rows after the other `changes`, and gives their count.
    fn stage_rows(&mut self, runner: &Runner, mut changes: Vec<Change>, table: TableId, loaded: Loaded) -> Result<u64> {
        let row_count = loaded.row_count();
        changes.extend((row_count > 0).then_some(Change::Load { table, loaded }));
        self.stage(&runner.catalog, changes).map(|()| row_count)
    }

    async fn add_rows(
        &mut self,
        runner: &Runner,
        changes: Vec<Change>,
        Insertion { table, query }: Insertion,
    ) -> Result<u64> {
        let rows = runner.rows(query).await?.map_ok(|batch| batch.columns().to_vec());
        let loaded = load(&self.engine, runner.catalog.cluster(), &runner.team, &table, rows).await?;
        self.stage_rows(runner, changes, table.id, loaded)
    }

    async fn insert(&mut self, insert: &ast::Insert, parameters: &[Value]) -> Result<Outcome> {
        self.check_writable("INSERT")?;
        let runner = self.runner().await?;
        let insertion = self.binder(&runner, parameters).insert(insert)?;
        Ok(Outcome::Done(format!("INSERT 0 {}", self.add_rows(&runner, Vec::new(), insertion).await?)))
    }

    async fn create_table(&mut self, create: &CreateTable, parameters: &[Value]) -> Result<Outcome> {
        self.check_writable("CREATE TABLE")?;
        let runner = self.runner().await?;
        let NewTable { definition, rows } =
            self.binder(&runner, parameters).create_table(create, runner.engine.ids.table())?;
        let tag = if create.query.is_some() { "CREATE TABLE AS" } else { "CREATE TABLE" };
        if runner.catalog.table_named(&definition.name).is_some() {
            let exists = Error::from(covey_storage::Error::TableExists(definition.name));
            if !create.if_not_exists {
                return Err(exists);
            }
            self.notify(format!("{exists}, skipping"));
            return Ok(Outcome::Done(tag.into()));
        }
        let changes = vec![Change::CreateTable(definition)];
        Ok(Outcome::Done(match rows {
            Some(insertion) => format!("SELECT {}", self.add_rows(&runner, changes, insertion).await?),
            None => self.stage(&runner.catalog, changes).map(|()| tag.into())?,
        }))
    }

    async fn drop_tables(&mut self, names: &[ObjectName], if_exists: bool) -> Result<Outcome> {
        self.check_writable("DROP TABLE")?;
        let (runner, mut changes) = (self.runner().await?, Vec::new());
        for name in names {
            let missing = format!("table \"{}\" does not exist", crate::sql::name_parts(name).join("."));
            match resolve_relation(self.context(&runner), name) {
                Ok(relation) => {
                    let change = Change::DropTable(relation.into_table()?.definition.id);
                    changes.extend(Some(change).filter(|change| !changes.contains(change)));
                }
                Err(error) if ![SqlState::UNDEFINED_TABLE, SqlState::FEATURE_NOT_SUPPORTED].contains(&error.state) => {
                    return Err(error);
                }
                Err(_) if if_exists => self.notify(format!("{missing}, skipping")),
                Err(_) => return Err(SqlState::UNDEFINED_TABLE.error(missing)),
            }
        }
        self.stage(&runner.catalog, changes).map(|()| Outcome::Done("DROP TABLE".into()))
    }

    async fn copy(&mut self, copy: &Copy) -> Result<Outcome> {
        let runner = self.runner().await?;
        let select = match &copy.subject {
            CopySubject::Table { name, columns } if copy.is_inward => {
                self.check_writable("COPY FROM")?;
                let (table, places) = self.binder(&runner, &[]).target(name, columns)?;
                let names: Vec<_> = places.iter().map(|&place| table.columns[place].name.as_str()).collect();
                return Ok(Outcome::CopyIn(CopyIn {
                    format: Format::new(&copy.options, &names, true)?,
                    table,
                    places,
                }));
            }
            CopySubject::Table { name, columns } => self.binder(&runner, &[]).select_columns(name, columns)?,
            CopySubject::Query(query) => self.binder(&runner, &[]).select_statement(query)?,
        };
        let format = Format::new(
            &copy.options,
            &select.columns.iter().map(|column| column.name.as_str()).collect::<Vec<_>>(),
            false,
        )?;
        Ok(Outcome::CopyOut {
            encoder: CopyEncoder::new(format, select.columns),
            rows: runner.rows(select.query).await?,
        })
    }

    async fn explain(&mut self, statement: &Statement, analyze: bool, parameters: &[Value]) -> Result<Outcome> {
        let runner = self.runner().await?;
        let query = match &*statement.0 {
            Kind::Query(query) => self.binder(&runner, parameters).select_statement(query)?.query,
            Kind::Insert(insert) if !analyze => self.binder(&runner, parameters).insert(insert)?.query,
            _ => {
                return Err(Error::unsupported(format_args!(
                    "EXPLAIN{} of this statement",
                    if analyze { " ANALYZE" } else { "" }
                )));
            }
        };
        Outcome::text(text_columns(&[PLAN_COLUMN]), vec![runner.explain(query, analyze).await?], Some("EXPLAIN"))
    }

    async fn rebalance(&mut self, column: &str) -> Result<Outcome> {
        self.check_writable("rebalance_shards()")?;
        let catalog = self.catalog().await?;
        if let Some(down) =
            catalog.cluster().nodes().find(|node| self.engine.liveness().down_since(node.incarnation).is_some())
        {
            bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "cannot rebalance shards while node {} is down", down.name);
        }
        // Subscriptions belong to the cluster, and so change at once, whatever becomes of the transaction.
        self.engine.commit(vec![Change::Subscribe(rebalance(catalog.cluster()))]).await?;
        Outcome::text(text_columns(&[column]), vec![vec!["REBALANCED SHARDS".into()]], None)
    }

    /// The columns of `SHOW`, and the values of each.
    fn shown(&self, name: Option<&str>) -> Result<(Vec<ResultColumn>, Vec<Vec<String>>)> {
        let Some(name) = name else {
            let (names, values) = self.settings.all(false).map(|(name, value)| (name.to_owned(), value)).unzip();
            return Ok((text_columns(&["name", "setting"]), vec![names, values]));
        };
        let (name, value) = self.settings.show(name)?;
        Ok((text_columns(&[&name]), vec![vec![value]]))
    }
}
