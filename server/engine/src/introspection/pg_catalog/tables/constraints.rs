//! The tables that list constraints and indexes.

use covey_sql::error::Result;
use covey_sql::types::SqlType::{Boolean, Integer, Letter, Name, Oid, SmallInt};
use covey_storage::catalog::Rule;
use itertools::Itertools;

use super::types::collation_oid;
use super::{array, vector};
use crate::introspection::column_types::{
    INT2_ARRAY, INT2_VECTOR, NODE_TREE, OID_ARRAY, OID_VECTOR,
};
use crate::introspection::pg_catalog::class::constraints;
use crate::introspection::pg_catalog::definitions::{Index, enclosed};
use crate::introspection::{Key, Row, RowSource, Rows, Scan, SystemTable};

pub(super) const TABLES: &[SystemTable] = &[PG_INDEX, PG_CONSTRAINT];

/// The bits of `pg_index.indoption`.
const DESCENDING: i16 = 1;
const NULLS_FIRST: i16 = 2;

const PG_INDEX: SystemTable = SystemTable {
    name: "pg_index",
    oid: Some(2610),
    columns: &[
        ("indexrelid", Oid),
        ("indrelid", Oid),
        ("indnatts", SmallInt),
        ("indnkeyatts", SmallInt),
        ("indisunique", Boolean),
        ("indnullsnotdistinct", Boolean),
        ("indisprimary", Boolean),
        ("indisexclusion", Boolean),
        ("indimmediate", Boolean),
        ("indisclustered", Boolean),
        ("indisvalid", Boolean),
        ("indcheckxmin", Boolean),
        ("indisready", Boolean),
        ("indislive", Boolean),
        ("indisreplident", Boolean),
        ("indkey", INT2_VECTOR),
        ("indcollation", OID_VECTOR),
        ("indclass", OID_VECTOR),
        ("indoption", INT2_VECTOR),
        ("indexprs", NODE_TREE),
        ("indpred", NODE_TREE),
    ],
    keys: &[("indexrelid", Key::Oid), ("indrelid", Key::Oid)],
    rows: RowSource::Computed(indexes),
    ..SystemTable::IN_PG_CATALOG
};

fn indexes(scan: &Scan, rows: &mut Rows) -> Result<()> {
    for table in scan.relations() {
        for (oid, constraint) in constraints(table) {
            if !constraint.rule.has_index() {
                continue;
            }
            let mut row = rows.new_row();
            row.set("indexrelid", oid)
                .set("indrelid", table.oid)
                .set("indimmediate", true)
                .set("indisvalid", true)
                .set("indisready", true)
                .set("indislive", true);
            if let Some(key) = constraint.rule.key() {
                row.set("indisunique", true)
                    .set("indisprimary", key.is_primary)
                    .set("indnullsnotdistinct", key.nulls_are_equal);
            }
            describe_index(scan.viewpoint.index(table, &constraint.rule)?, &mut row);
        }
    }
    Ok(())
}

fn describe_index(index: Index, row: &mut Row) {
    // An expression has the column number 0, and no collation.
    let mut column_numbers = Vec::new();
    let mut collations = Vec::new();
    let mut options = Vec::new();
    for key in &index.keys {
        column_numbers.push(key.column.map_or(0, |column| column.id.0));
        collations.push(
            key.column
                .map_or(0, |column| collation_oid(column.sql_type)),
        );
        let mut option = 0;
        if key.direction.descending {
            option |= DESCENDING;
        }
        if key.direction.nulls_first {
            option |= NULLS_FIRST;
        }
        options.push(option);
    }
    let key_count = index.keys.len();
    row.set("indnatts", key_count)
        .set("indnkeyatts", key_count)
        .set_with("indkey", || vector(column_numbers))
        .set_with("indcollation", || vector(collations))
        .set_with("indclass", || vector(vec![0; key_count]))
        .set_with("indoption", || vector(options))
        .set_with("indpred", || index.condition.map(enclosed));
    let expressions = index.keys.iter().filter(|key| key.column.is_none());
    let expressions = expressions.map(|key| &key.text).join(", ");
    if !expressions.is_empty() {
        row.set("indexprs", expressions);
    }
}

const PG_CONSTRAINT: SystemTable = SystemTable {
    name: "pg_constraint",
    oid: Some(2606),
    columns: &[
        ("oid", Oid),
        ("conname", Name),
        ("connamespace", Oid),
        ("contype", Letter),
        ("condeferrable", Boolean),
        ("condeferred", Boolean),
        ("convalidated", Boolean),
        ("conrelid", Oid),
        ("contypid", Oid),
        ("conindid", Oid),
        ("conparentid", Oid),
        ("confrelid", Oid),
        ("confupdtype", Letter),
        ("confdeltype", Letter),
        ("confmatchtype", Letter),
        ("conislocal", Boolean),
        ("coninhcount", Integer),
        ("connoinherit", Boolean),
        ("conkey", INT2_ARRAY),
        ("confkey", INT2_ARRAY),
        ("conpfeqop", OID_ARRAY),
        ("conppeqop", OID_ARRAY),
        ("conffeqop", OID_ARRAY),
        ("confdelsetcols", INT2_ARRAY),
        ("conexclop", OID_ARRAY),
        ("conbin", NODE_TREE),
    ],
    keys: &[
        ("oid", Key::Oid),
        ("conname", Key::Name),
        ("conrelid", Key::Oid),
        ("conindid", Key::Reference),
        ("confrelid", Key::Reference),
    ],
    rows: RowSource::Computed(table_constraints),
    ..SystemTable::IN_PG_CATALOG
};

fn table_constraints(scan: &Scan, rows: &mut Rows) -> Result<()> {
    let viewpoint = scan.viewpoint;
    for table in scan.relations() {
        for (oid, constraint) in constraints(table) {
            let rule = &constraint.rule;
            let kind = match rule {
                Rule::Index { .. } => continue,
                Rule::Unique(key) if key.is_primary => 'p',
                Rule::Unique(_) => 'u',
                Rule::Check(_) => 'c',
                Rule::ForeignKey { .. } => 'f',
            };
            let mut row = rows.new_row();
            row.set("oid", oid)
                .set("conname", &constraint.name)
                .set("connamespace", viewpoint.oid_of(table.parent))
                .set("conrelid", table.oid)
                .set("contype", kind)
                .set_with("conkey", || array(rule.columns()))
                .set("convalidated", true)
                .set("conislocal", true)
                .set("connoinherit", kind != 'c')
                .set("confupdtype", ' ')
                .set("confdeltype", ' ')
                .set("confmatchtype", ' ');
            match rule {
                Rule::Unique(_) => {
                    row.set("conindid", oid);
                }
                Rule::Check(check) if row.wants("conbin") => {
                    row.set("conbin", viewpoint.check_expression(table, check)?);
                }
                Rule::ForeignKey {
                    table: referenced_table,
                    referenced,
                    actions,
                    ..
                } => {
                    let match_type = if actions.contains("FULL") { 'f' } else { 's' };
                    row.set("confrelid", viewpoint.oid_of(*referenced_table))
                        .set("confkey", array(referenced))
                        .set("conindid", viewpoint.referenced_index(rule).unwrap_or(0))
                        .set("confupdtype", action_code(actions, "UPDATE"))
                        .set("confdeltype", action_code(actions, "DELETE"))
                        .set("confmatchtype", match_type);
                }
                Rule::Check(_) | Rule::Index { .. } => {}
            }
        }
    }
    Ok(())
}

/// Gives the letter for what a foreign key's clauses say to do on `UPDATE` or on `DELETE`.
fn action_code(clauses: &str, event: &str) -> char {
    const CODES: [(&str, char); 4] = [
        ("RESTRICT", 'r'),
        ("CASCADE", 'c'),
        ("SET NULL", 'n'),
        ("SET DEFAULT", 'd'),
    ];
    const NO_ACTION: char = 'a';
    for (action, code) in CODES {
        if clauses.contains(&format!("{event} {action}")) {
            return code;
        }
    }
    NO_ACTION
}
