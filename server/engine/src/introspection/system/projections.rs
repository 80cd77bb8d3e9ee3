//! The tables about physical design.

use covey_planner::bind::{Binder, Format1Keys, Parameters};
use covey_sql::error::Result;
use covey_sql::types::SqlType::{BigInt, Boolean, Text};
use covey_sql::types::{SqlType, stored_text};
use covey_storage::catalog::{Column, Derived, Freshness, Privilege, Shape};
use covey_storage::values;
use itertools::Itertools;

use crate::introspection::pg_catalog::over_row;
use crate::introspection::{Key, RowSource, Rows, Scan, StoredProjection, SystemTable};

pub(super) const TABLES: &[SystemTable] = &[PROJECTIONS, PROJECTION_COLUMNS, PARTITIONS];

impl<'a> StoredProjection<'a> {
    /// Gives the projection's definition in its table, unless it is the superprojection.
    fn derived(&self) -> Option<&'a Derived> {
        let mut all_derived = self.anchor.definition.derived.iter();
        all_derived.find(|derived| derived.id == self.rows.id)
    }

    /// Finds the table's column of which a column of the projection is a copy.
    fn table_column(&self, column: &Column) -> Option<&'a Column> {
        let mut table_columns = self.anchor.definition.columns.iter();
        table_columns.find(|table_column| table_column.id == column.id)
    }

    /// Lists the columns at these positions. The table's columns go by its name for them.
    fn column_list(&self, positions: Vec<usize>) -> String {
        let columns = &self.rows.definition.columns;
        let name = |position: usize| match self.table_column(&columns[position]) {
            Some(table_column) => format!("{}.{}", self.anchor.name, table_column.name),
            None => columns[position].name.clone(),
        };
        positions.into_iter().map(name).join(", ")
    }
}

const PROJECTIONS: SystemTable = SystemTable {
    name: "projections",
    columns: &[
        ("projection_schema", Text),
        ("projection_name", Text),
        ("anchor_table_name", Text),
        ("is_prejoin", Boolean),
        ("is_up_to_date", Boolean),
        ("is_segmented", Boolean),
        ("segment_expression", Text),
        ("is_super_projection", Boolean),
        ("is_aggregate_projection", Boolean),
        ("order_by", Text),
        ("is_refreshing", Boolean),
        ("row_count", BigInt),
        ("used_bytes", BigInt),
    ],
    keys: &[
        ("projection_name", Key::Name),
        ("anchor_table_name", Key::Name),
    ],
    rows: RowSource::Computed(projections),
    ..SystemTable::IN_V_CATALOG
};

fn projections(scan: &Scan, rows: &mut Rows) -> Result<()> {
    for stored in scan.projections() {
        let definition = &stored.rows.definition;
        let projection = &definition.superprojection;
        let derived = stored.derived();
        let freshness = stored.rows.freshness();
        let segment_expression = definition
            .hashed_positions()
            .map(|positions| format!("hash({})", stored.column_list(positions)));
        let order_by = stored.column_list(definition.positions(&projection.order_by));
        let is_super = derived.is_none_or(|derived| derived.is_super(&stored.anchor.definition));
        let is_aggregate = derived.is_some_and(|derived| derived.shape != Shape::Rows);
        let is_refreshing = matches!(freshness, Freshness::Refreshing { .. });
        rows.new_row()
            .set("projection_schema", stored.schema_name)
            .set("projection_name", &projection.name)
            .set("anchor_table_name", &stored.anchor.name)
            .set("is_prejoin", false)
            .set("is_up_to_date", freshness == Freshness::Current)
            .set("is_segmented", projection.segmented_by.is_some())
            .set("segment_expression", segment_expression)
            .set("is_super_projection", is_super)
            .set("is_aggregate_projection", is_aggregate)
            .set("order_by", order_by)
            .set("is_refreshing", is_refreshing)
            .set("row_count", stored.rows.row_count())
            .set_with("used_bytes", || stored.rows.size_bytes());
    }
    Ok(())
}

const PROJECTION_COLUMNS: SystemTable = SystemTable {
    name: "projection_columns",
    columns: &[
        ("table_schema", Text),
        ("table_name", Text),
        ("projection_name", Text),
        ("projection_column_name", Text),
        ("table_column_name", Text),
        ("column_expression", Text),
        ("column_position", BigInt),
        ("sort_position", BigInt),
        ("data_type", Text),
        ("encoding_type", Text),
    ],
    keys: &[("table_name", Key::Name), ("projection_name", Key::Name)],
    rows: RowSource::Computed(projection_columns),
    ..SystemTable::IN_V_CATALOG
};

fn projection_columns(scan: &Scan, rows: &mut Rows) -> Result<()> {
    for stored in scan.projections() {
        let projection = &stored.rows.definition.superprojection;
        let derived = stored.derived();
        let is_shown =
            |column: &&Column| derived.is_none_or(|derived| !derived.is_hidden(column.id));
        let shown_columns = stored.rows.definition.columns.iter().filter(is_shown);
        for (position, column) in shown_columns.enumerate() {
            let name = projection.column_names.get(&column.id);
            let table_column_name = stored.table_column(column).map(|column| &column.name);
            let sort_position = projection.order_by.iter().position(|&id| id == column.id);
            let encoding = projection.encodings.get(&column.id);
            let mut row = rows.new_row();
            row.set("table_schema", stored.schema_name)
                .set("table_name", &stored.anchor.name)
                .set("projection_name", &projection.name)
                .set("projection_column_name", name.unwrap_or(&column.name))
                .set("table_column_name", table_column_name)
                .set("column_position", position)
                .set("sort_position", sort_position)
                .set("data_type", column.sql_type.to_string())
                .set("encoding_type", encoding.map_or("AUTO", String::as_str));
            if let Some(derived) = derived
                && let Some(computed) = derived.computed.get(&column.id)
                && let Some(table) = scan.runner.catalog.objects().get(stored.anchor.id)
            {
                row.set("column_expression", over_row(&computed.formula, table)?);
            }
        }
    }
    Ok(())
}

const PARTITIONS: SystemTable = SystemTable {
    name: "partitions",
    columns: &[
        ("table_schema", Text),
        ("table_name", Text),
        ("projection_name", Text),
        ("partition_key", Text),
        ("ros_id", BigInt),
        ("shard_name", Text),
        ("ros_row_count", BigInt),
        ("deleted_row_count", BigInt),
        ("ros_size_bytes", BigInt),
    ],
    keys: &[("table_name", Key::Name), ("projection_name", Key::Name)],
    rows: RowSource::Computed(partitions),
    ..SystemTable::IN_V_CATALOG
};

fn partitions(scan: &Scan, rows: &mut Rows) -> Result<()> {
    let viewpoint = scan.viewpoint;
    for projection in scan.projections() {
        // A partition's key is a value of its rows.
        if !viewpoint
            .rights
            .has_privilege(Privilege::Select, projection.anchor.id)
        {
            continue;
        }
        let mut binder = Binder::new(viewpoint.context(), Parameters::Given(&[]));
        let Some(key_type) = binder.partition_type(projection.anchor)? else {
            continue;
        };
        let old_keys = Format1Keys::of(projection.anchor, key_type, &viewpoint.catalog);
        for stored in projection.rows.containers() {
            let container = &stored.container;
            let size_bytes = container.file().map_or(0, |file| file.size_bytes);
            let mut row = rows.new_row();
            row.set("table_schema", projection.schema_name)
                .set("table_name", &projection.anchor.name)
                .set("projection_name", projection.name())
                .set("ros_id", container.id.0)
                .set("shard_name", scan.cluster().home_of(container.shard).name())
                .set("ros_row_count", container.row_count)
                .set("deleted_row_count", stored.deleted_count())
                .set("ros_size_bytes", size_bytes);
            if let Some(key) = container.partition().and_then(|key| old_keys.current(key)) {
                row.set("partition_key", key_text(&key, key_type)?);
            }
        }
    }
    Ok(())
}

fn key_text(key: &values::Key, sql_type: SqlType) -> Result<String> {
    let value = key.value(&sql_type.arrow())?;
    Ok(stored_text(&value, 0, sql_type)?.into())
}
