//! Binds a relation that a query names: a table, a view, a sequence or a system table.

use std::sync::Arc;

use covey_sql::ast::{ObjectName, Sample};
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::parser::parse_query;
use covey_sql::types::SqlType;
use covey_storage::catalog::{Object, ObjectKind, Privilege, StoredSql, Table, View};
use covey_storage::ids::{ColumnId, ObjectId};
use datafusion::logical_expr::lit;

use super::columns::PrimaryKey;
use super::expr::Typed;
use super::naming::RelationRows;
use super::scan::Nullability;
use super::{Assumptions, Binder, Bound, Context, Parameters, Relation, ResultColumn, SystemTable};
use crate::plan::build;
use crate::rights::denied;

/// Whether a view groups by this table's primary key, and reads the columns that the key
/// determines.
pub fn view_needs_primary_key(context: Context, view: &View, table: ObjectId) -> bool {
    let assumptions = Assumptions {
        table_without_primary_key: Some(table),
        ..Assumptions::default()
    };
    let mut binder = Binder::assuming(context, Parameters::Described(Vec::new()), assumptions);
    let bound = binder.view_rows(view);
    bound.is_err_and(|error| error.state == SqlState::GROUPING_ERROR)
}

/// Gives the ids of the columns of a relation that is not a table, which are numbered from 1.
fn numbered_ids() -> impl Iterator<Item = ColumnId> {
    (1..).map(ColumnId)
}

impl Binder<'_> {
    pub(super) fn relation(&mut self, name: &ObjectName, sample: Option<&Sample>) -> Result<Bound> {
        if sample.is_none()
            && let Some(unqualified) = name.as_unqualified()
            && let Some(bound) = self.cte_reference(unqualified)?
        {
            return Ok(bound);
        }
        self.catalog_relation(name, sample)
    }

    /// Binds the name of a relation, whatever `WITH` has defined.
    pub(super) fn catalog_relation(
        &mut self,
        name: &ObjectName,
        sample: Option<&Sample>,
    ) -> Result<Bound> {
        let found = self.look_up(name);
        if found.is_err()
            && sample.is_none()
            && let Ok(Some((table, projection))) = self.context.find_projection(name)
        {
            return self.named_projection(&table, &projection);
        }
        let relation = found?;
        if self.names_the_past() {
            let passed_over = self.context.names_passed_over(name);
            self.past_names.note_passed_over(passed_over);
        }
        if let Relation::Stored(object) = &relation {
            self.require_reading(object.id)?;
            if let Some(table) = self.context.catalog.table(object.id) {
                return self.named_table(name, table, sample);
            }
        }
        if sample.is_some() {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "TABLESAMPLE clause can only be applied to tables"
            );
        }
        match relation {
            Relation::Stored(object) => self.named_view_or_sequence(name, &object),
            Relation::System(table) => self.named_system_table(table),
        }
    }

    /// Whether names are those that a query of the past has in its own text.
    fn names_the_past(&self) -> bool {
        self.context.is_past && self.mode().naming.is_current()
    }

    fn require_reading(&mut self, relation: ObjectId) -> Result<()> {
        self.require(Privilege::Select, relation)?;
        self.reads.relations.insert(relation);
        if self.mode().naming.is_current() {
            self.reads.named.insert(relation);
        } else if !self
            .context
            .rights
            .has_privilege(Privilege::Select, relation)
        {
            self.reads.secrets.has_forbidden = true;
        }
        if self.mode().is_locking {
            self.require(Privilege::Update, relation)?;
        }
        Ok(())
    }

    fn named_projection(&mut self, table: &Arc<Table>, projection: &str) -> Result<Bound> {
        if !self.mode().naming.is_current() {
            return Err(Error::unsupported("a view of a projection").with_hint("Name its table."));
        }
        self.require_reading(table.id)?;
        self.projection_rows(table, projection)
    }

    fn named_table(
        &mut self,
        name: &ObjectName,
        table: &Arc<Table>,
        sample: Option<&Sample>,
    ) -> Result<Bound> {
        let bound = match sample {
            Some(sample) => self.sampled_rows(table, sample)?,
            None => self.table_rows(table, Nullability::Declared)?,
        };
        let columns = &table.definition.columns;
        let ids: Vec<_> = columns.iter().map(|column| column.id).collect();
        if self.names_the_past() {
            self.past_names
                .track_columns(table.id, &bound.columns, &ids);
        }
        let rows = self.rows_as_named(name, RelationRows { bound, ids })?;
        if let Some(key) = self.primary_key(table, &rows) {
            self.columns.primary_keys.push(key);
        }
        Ok(rows.bound)
    }

    /// Finds the table's primary key among the columns of its rows, if a query may rely on it.
    fn primary_key(&self, table: &Table, rows: &RelationRows) -> Option<PrimaryKey> {
        let mut keys = table.definition.unique_keys();
        let (_, key) = keys.find(|(_, key)| key.is_primary)?;
        if !self.may_rely_on_primary_key(table.id) {
            return None;
        }
        let mut key_ids = Vec::new();
        for &id in &key.columns {
            let position = rows.position_of(id)?;
            key_ids.push(rows.bound.columns[position].id.clone());
        }
        Some(PrimaryKey {
            key_ids,
            determined: rows.bound.columns.clone(),
        })
    }

    /// Whether the rows that are read are known to satisfy the table's primary key.
    fn may_rely_on_primary_key(&self, table: ObjectId) -> bool {
        if self.assumptions.table_without_primary_key == Some(table) {
            return false;
        }
        let Context { catalog, epoch, .. } = self.context;
        let reads_present = epoch >= catalog.history().last_closed();
        let key_added = catalog.lineage().keyed(table);
        reads_present || key_added.is_none_or(|added| added.epoch <= epoch)
    }

    fn named_view_or_sequence(&mut self, name: &ObjectName, object: &Object) -> Result<Bound> {
        let bound = self.object_rows(object)?;
        self.note_origins(object.oid, &bound.columns, numbered_ids());
        let ids: Vec<_> = numbered_ids().take(bound.columns.len()).collect();
        if self.names_the_past() {
            self.past_names
                .track_columns(object.id, &bound.columns, &ids);
        }
        let rows = self.rows_as_named(name, RelationRows { bound, ids })?;
        Ok(rows.bound)
    }

    fn named_system_table(&mut self, table: &'static dyn SystemTable) -> Result<Bound> {
        if table.is_for_superusers() {
            if let Some(rights) = self.checked_rights()
                && !rights.is_superuser()
            {
                let name = table.name();
                return Err(denied(format!("permission denied for table {name}")));
            }
            self.reads.secrets.has_forbidden |= !self.context.rights.is_superuser();
        }
        let bound = self.system_rows(table)?;
        if let Some(oid) = table.oid() {
            self.note_origins(oid, &bound.columns, numbered_ids());
        }
        Ok(bound)
    }

    pub fn columns_of(&mut self, relation: &Object) -> Result<Vec<ResultColumn>> {
        let bound = self.object_rows(relation)?;
        Ok(self.result_columns(&bound.columns))
    }

    pub fn catalog_view_columns(
        &mut self,
        view: &'static dyn SystemTable,
    ) -> Result<Vec<(String, SqlType)>> {
        let columns = self.system_rows(view)?.columns.into_iter();
        Ok(columns
            .map(|column| (column.name, column.sql_type))
            .collect())
    }

    fn system_rows(&mut self, table: &'static dyn SystemTable) -> Result<Bound> {
        let Some(text) = table.query() else {
            return self.system_table_rows(table);
        };
        let query = parse_query(text)?;
        // With no bindings, every name in the query is that of a system table.
        let no_bindings = StoredSql::default();
        self.as_owner(ObjectId::SUPERUSER, |binder| {
            binder.in_stored(&no_bindings, |binder| binder.query(&query))
        })
    }

    fn object_rows(&mut self, object: &Object) -> Result<Bound> {
        if let ObjectKind::View(view) = &object.kind {
            return self.as_owner(object.owner, |binder| binder.view_rows(view));
        }
        match self.context.catalog.table(object.id) {
            Some(table) => self.table_rows(table, Nullability::Declared),
            None => self.sequence_row(object),
        }
    }

    fn view_rows(&mut self, view: &View) -> Result<Bound> {
        let query = parse_query(&view.query.text)?;
        let mut bound = self.in_stored(&view.query, |binder| binder.query(&query))?;
        for (column, (name, _)) in bound.columns.iter_mut().zip(&view.columns) {
            column.name = name.clone();
        }
        Ok(bound)
    }

    fn sequence_row(&mut self, object: &Object) -> Result<Bound> {
        let Some(state) = self.context.catalog.sequence_state(object.id) else {
            return Err(Error::bug(format_args!("\"{}\" has no rows", object.name)));
        };
        self.reads.secrets.has_sequence = true;
        let bigint = |value: i64| Typed::new(lit(value), SqlType::BigInt);
        let (exprs, columns) = self.name_all([
            ("last_value".into(), bigint(state.last_value)),
            ("log_cnt".into(), bigint(0)),
            ("is_called".into(), Typed::boolean(lit(state.is_called))),
        ]);
        let plan = build::project(build::one_row(), exprs)?;
        Ok(Bound { plan, columns })
    }
}
