//! The rows of the tables about physical design.

use covey_planner::bind::{Binder, Parameters};
use covey_sql::error::Result;
use covey_sql::types::element_text;
use covey_storage::catalog::{Derived, Freshness, Privilege, Shape, Table};
use covey_storage::values::{Key, SqlType};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::tables::{number, text};
use super::{Row, View};
use crate::pg_catalog::over_row;

impl View {
    /// The table that a projection is of, and its definition there unless it is the superprojection.
    fn anchor<'a>(&'a self, rows: &'a Table) -> (&'a Table, Option<&'a Derived>) {
        let table = self
            .catalog
            .table(rows.anchor())
            .map_or(rows, AsRef::as_ref);
        (
            table,
            table
                .definition
                .derived
                .iter()
                .find(|derived| derived.id == rows.id),
        )
    }
}

pub(super) async fn projections(view: &View) -> Result<Vec<Row>> {
    let row = |(schema, rows): (&String, &Table)| {
        let (definition, projection, (table, derived)) = (
            &rows.definition,
            &rows.definition.superprojection,
            view.anchor(rows),
        );
        let name = |place: usize| {
            let column = &definition.columns[place];
            let own = table
                .definition
                .columns
                .iter()
                .find(|own| own.id == column.id);
            own.map_or(column.name.clone(), |own| {
                format!("{}.{}", table.name, own.name)
            })
        };
        let names = |places: Vec<usize>| places.into_iter().map(name).join(", ");
        vec![
            text(schema),
            text(&projection.name),
            text(&table.name),
            false.into(),
            (rows.freshness() == Freshness::Current).into(),
            projection.segmented_by.is_some().into(),
            ScalarValue::Utf8View(
                definition
                    .hashed_positions()
                    .map(|places| format!("hash({})", names(places))),
            ),
            derived
                .is_none_or(|derived| derived.is_super(&table.definition))
                .into(),
            derived
                .is_some_and(|derived| derived.shape != Shape::Rows)
                .into(),
            text(names(definition.positions(&projection.order_by))),
            matches!(rows.freshness(), Freshness::Refreshing { .. }).into(),
            number(rows.row_count()),
            number(rows.size_bytes()),
        ]
    };
    Ok(view.tables().map(row).collect())
}

pub(super) async fn projection_columns(view: &View) -> Result<Vec<Row>> {
    let mut all = Vec::new();
    for (schema, rows) in view.tables() {
        let (projection, (table, derived)) = (&rows.definition.superprojection, view.anchor(rows));
        let shown = rows
            .definition
            .columns
            .iter()
            .filter(|column| derived.is_none_or(|own| !own.is_hidden(column.id)));
        for (position, column) in (0..).zip(shown) {
            let computed = derived
                .and_then(|derived| derived.computed.get(&column.id))
                .map(|computed| &computed.formula);
            let formula = computed.zip(view.catalog.objects().get(table.id));
            all.push(vec![
                text(schema),
                text(&table.name),
                text(&projection.name),
                text(
                    projection
                        .column_names
                        .get(&column.id)
                        .unwrap_or(&column.name),
                ),
                ScalarValue::Utf8View(
                    table
                        .definition
                        .columns
                        .iter()
                        .find(|own| own.id == column.id)
                        .map(|own| own.name.clone()),
                ),
                ScalarValue::Utf8View(
                    formula
                        .map(|(own, table)| over_row(own, table))
                        .transpose()?,
                ),
                number(position),
                projection
                    .order_by
                    .iter()
                    .position(|&id| id == column.id)
                    .map(|place| place as i64)
                    .into(),
                text(column.sql_type.to_string()),
                text(
                    projection
                        .encodings
                        .get(&column.id)
                        .map_or("AUTO", String::as_str),
                ),
            ]);
        }
    }
    Ok(all)
}

pub(super) async fn partitions(view: &View) -> Result<Vec<Row>> {
    let mut all = Vec::new();
    // A partition's key is a value of its rows.
    let is_readable = |rows: &Table| view.viewpoint.rights.may(Privilege::Select, rows.anchor());
    for (schema, rows) in view.tables().filter(|(_, rows)| is_readable(rows)) {
        let mut binder = Binder::new(view.viewpoint.context(), Parameters::Given(&[]));
        let Some(sql_type) = binder.partition_type(view.anchor(rows).0)? else {
            continue;
        };
        for stored in rows.containers() {
            let container = &stored.container;
            let key = container
                .partition()
                .map(|key| key_text(key, sql_type))
                .transpose()?;
            let names = [schema, &rows.name, &rows.definition.superprojection.name].map(text);
            let place = [
                ScalarValue::Utf8View(key),
                number(container.id.0),
                text(view.cluster.home_of(container.shard).name()),
            ];
            let counts = [
                container.row_count,
                stored.deleted_count(),
                container.file().map_or(0, |file| file.size_bytes),
            ];
            all.push(
                names
                    .into_iter()
                    .chain(place)
                    .chain(counts.map(number))
                    .collect(),
            );
        }
    }
    Ok(all)
}

fn key_text(key: &Key, sql_type: SqlType) -> Result<String> {
    Ok(element_text(&key.value(&sql_type.arrow())?, 0, sql_type)?.into())
}
