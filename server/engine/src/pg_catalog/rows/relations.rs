//! Relations, and their parts.

use covey_planner::bind::is_temporary;
use covey_sql::error::Result;
use covey_sql::types::WireType;
use covey_storage::catalog::{Column, Identity, Object, ObjectKind, Rule};
use covey_storage::ids::ColumnId;
use itertools::Itertools;

use super::types::{BTREE_OID, HEAP_OID, collation, layout};
use super::{Row, SUPERUSER_OID, array, row, vector};
use crate::pg_catalog::class::constraints as constraints_of;
use crate::pg_catalog::definitions::enclosed;
use crate::pg_catalog::{Class, Viewpoint};

const PAGE_BYTES: u64 = 8192;
const FIRST_DEFAULT_OID: u32 = 16_384;

impl Viewpoint {
    /// Of its files in communal storage.
    pub(crate) fn size_bytes(&self, relation: &Object) -> u64 {
        let all = self.catalog.table(relation.id).into_iter();
        let all = all.flat_map(|table| {
            self.catalog
                .derived(table)
                .map(|(_, rows)| rows)
                .chain([table])
        });
        all.map(|rows| rows.size_bytes()).sum()
    }

    /// Those that are live, and those that are deleted but still stored.
    fn row_counts(&self, relation: &Object) -> Option<(u64, u64)> {
        let containers = || {
            self.catalog
                .table(relation.id)
                .into_iter()
                .flat_map(|table| table.containers())
        };
        let deleted: u64 = containers().map(|stored| stored.deleted_count()).sum();
        relation.definition().map(|_| {
            (
                containers()
                    .map(|stored| stored.container.row_count)
                    .sum::<u64>()
                    - deleted,
                deleted,
            )
        })
    }

    /// Each after an OID, which holds only for this snapshot.
    pub(super) fn columns_with_defaults(&self) -> impl Iterator<Item = (u32, (&Object, &Column))> {
        let columns = self.relations().flat_map(|table| {
            table
                .definition()
                .into_iter()
                .flat_map(move |own| own.columns.iter().map(move |column| (table, column)))
        });
        (FIRST_DEFAULT_OID..).zip(columns.filter(|(_, column)| has_default(column)))
    }
}

fn has_default(column: &Column) -> bool {
    column.default.is_some() && column.identity.is_none()
}

fn column_count(class: Class, columns: &[Column]) -> u32 {
    let of_table = class
        .object()
        .and_then(Object::definition)
        .filter(|_| class.kind() == 'r');
    of_table.map_or(columns.len() as u32, |definition| definition.last_column.0)
}

pub(super) fn classes(of: &Viewpoint) -> Result<Vec<Row>> {
    let row = |class: Class| {
        let (kind, own) = (
            class.kind(),
            if let Class::Own(object) = class {
                Some(object)
            } else {
                None
            },
        );
        let rules = || {
            own.into_iter()
                .flat_map(constraints_of)
                .map(|(_, constraint)| &constraint.rule)
        };
        let is_referenced = |table: &Object| {
            of.relations()
                .flat_map(constraints_of)
                .any(|(_, other)| matches!(other.rule, Rule::ForeignKey { table: id, .. } if id == table.id))
        };
        Ok(row! {
            oid: class.oid(), relname: class.name(), relnamespace: of.schema_of(class).oid, relkind: kind,
            relowner: class.object().map_or(SUPERUSER_OID, |object| of.oid_of(object.owner)),
            relacl: own.and_then(|object| of.acl(object)),
            relam: match kind { 'r' => HEAP_OID, 'i' => BTREE_OID, _ => 0 },
            relpages: own.map_or(0, |object| of.size_bytes(object).div_ceil(PAGE_BYTES).min(i32::MAX as u64)),
            reltuples: own.and_then(|object| of.row_counts(object)).map_or(-1, |(live, _)| live.cast_signed()),
            relpersistence: if class.object().is_some_and(|object| is_temporary(&of.catalog, object)) { 't' } else { 'p' },
            relnatts: column_count(class, &of.columns(class)?),
            relhasindex: rules().any(Rule::has_index),
            relchecks: rules().filter(|rule| matches!(rule, Rule::Check(_))).count(),
            // Clients look for foreign keys only where there are triggers.
            relhastriggers: rules().any(|rule| matches!(rule, Rule::ForeignKey { .. })) || rules().any(Rule::has_index) && own.is_some_and(is_referenced),
            relhasrules: kind == 'v', relispopulated: true, relreplident: if kind == 'r' { 'd' } else { 'n' },
        })
    };
    of.classes().map(row).collect()
}

pub(super) fn attributes(of: &Viewpoint) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for class in of.classes() {
        let columns = of.columns(class)?;
        let mut rest = columns.iter().peekable();
        for number in (1..=column_count(class, &columns)).map(ColumnId) {
            let mut row = row! { attrelid: class.oid(), attnum: number, attstattarget: -1, attcacheoff: -1, attislocal: true };
            row.extend(match rest.next_if(|column| column.id == number) {
                None => row! { attname: format!("........pg.dropped.{number}........"), atttypmod: -1, attisdropped: true },
                Some(column) => {
                    let (wire, (alignment, storage, is_by_value)) = (WireType::of(column.sql_type), layout(column.sql_type));
                    row! {
                        attname: column.name, atttypid: wire.oid, attlen: wire.size_bytes, atttypmod: wire.modifier,
                        attndims: i32::from(column.sql_type.element().is_some()), attcollation: collation(column.sql_type),
                        attalign: alignment, attstorage: storage, attbyval: is_by_value,
                        attnotnull: column.not_null, atthasdef: has_default(column),
                        attidentity: column.identity.map_or("", |identity| if identity == Identity::Always { "a" } else { "d" }),
                    }
                }
            });
            rows.push(row);
        }
    }
    Ok(rows)
}

pub(super) fn defaults(of: &Viewpoint) -> Result<Vec<Row>> {
    let row = |(oid, (table, column)): (u32, (&Object, &Column))| {
        Ok(
            row! { oid: oid, adrelid: table.oid, adnum: column.id, adbin: of.default_definition(column)? },
        )
    };
    of.columns_with_defaults().map(row).collect()
}

pub(super) fn indexes(of: &Viewpoint) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for class in of.classes() {
        let Class::Index(table, constraint) = class else {
            continue;
        };
        let (index, unique) = (of.index(table, &constraint.rule)?, constraint.rule.key());
        let (keys, expressions) = (
            &index.keys,
            index
                .keys
                .iter()
                .filter(|key| key.column.is_none())
                .map(|key| &key.text)
                .join(", "),
        );
        rows.push(row! {
            indexrelid: class.oid(), indrelid: table.oid, indnatts: keys.len(), indnkeyatts: keys.len(),
            indisunique: unique.is_some(), indisprimary: unique.is_some_and(|key| key.is_primary),
            indnullsnotdistinct: unique.is_some_and(|key| key.nulls_are_equal),
            indimmediate: true, indisvalid: true, indisready: true, indislive: true,
            indkey: vector(keys.iter().map(|key| key.column.map_or(ColumnId(0), |column| column.id))),
            indcollation: vector(keys.iter().map(|key| key.column.map_or(0, |column| collation(column.sql_type)))),
            indclass: vector(keys.iter().map(|_| 0)),
            indoption: vector(keys.iter().map(|key| i32::from(key.is_descending) + 2 * i32::from(key.has_nulls_first))),
            indexprs: Some(expressions).filter(|text| !text.is_empty()), indpred: index.condition.clone().map(enclosed),
        });
    }
    Ok(rows)
}

pub(super) fn constraints(of: &Viewpoint) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (table, (oid, constraint)) in of
        .relations()
        .flat_map(|table| constraints_of(table).map(move |each| (table, each)))
    {
        let (rule, not_foreign) = (
            &constraint.rule,
            row! { confupdtype: ' ', confdeltype: ' ', confmatchtype: ' ' },
        );
        let own = match rule {
            Rule::Index { .. } => continue,
            Rule::Unique(key) => [
                row! { contype: if key.is_primary { 'p' } else { 'u' }, conindid: oid },
                not_foreign,
            ]
            .concat(),
            Rule::Check(check) => [
                row! { contype: 'c', conbin: of.check_expression(table, check)? },
                not_foreign,
            ]
            .concat(),
            Rule::ForeignKey {
                table,
                referenced,
                actions,
                ..
            } => {
                let codes = [
                    ("RESTRICT", 'r'),
                    ("CASCADE", 'c'),
                    ("SET NULL", 'n'),
                    ("SET DEFAULT", 'd'),
                ];
                let code = |event| {
                    codes
                        .iter()
                        .find(|(words, _)| actions.contains(&format!("{event} {words}")))
                        .map_or('a', |(_, code)| *code)
                };
                row! {
                    contype: 'f', confrelid: of.oid_of(*table), confkey: array(referenced), conindid: of.referenced_index(rule).unwrap_or(0),
                    confupdtype: code("UPDATE"), confdeltype: code("DELETE"), confmatchtype: if actions.contains("FULL") { 'f' } else { 's' },
                }
            }
        };
        let common = row! {
            oid: oid, conname: constraint.name, connamespace: of.oid_of(table.parent), conrelid: table.oid, conkey: array(rule.columns()),
            convalidated: true, conislocal: true, connoinherit: !matches!(rule, Rule::Check(_)),
        };
        rows.push([common, own].concat());
    }
    Ok(rows)
}

pub(super) fn sequences(of: &Viewpoint) -> Vec<Row> {
    let row = |object: &Object| {
        let ObjectKind::Sequence(own) = &object.kind else {
            return None;
        };
        Some(row! {
            seqrelid: object.oid, seqtypid: WireType::of(own.sql_type).oid, seqstart: own.start, seqincrement: own.increment,
            seqmax: own.greatest, seqmin: own.least, seqcache: 1, seqcycle: own.cycles,
        })
    };
    of.relations().filter_map(row).collect()
}

/// A view's rule has the view's own OID.
pub(super) fn rewrites(of: &Viewpoint) -> Vec<Row> {
    let row = |object: &Object| {
        let ObjectKind::View(view) = &object.kind else {
            return None;
        };
        Some(row! {
            oid: object.oid, rulename: "_RETURN", ev_class: object.oid, ev_type: '1', ev_enabled: 'O', is_instead: true,
            ev_qual: "<>", ev_action: view.query.text,
        })
    };
    of.relations().filter_map(row).collect()
}

pub(super) fn statistics(of: &Viewpoint) -> Vec<Row> {
    let row = |table: &Object| {
        let ((live, dead), schema) = (of.row_counts(table)?, of.schema_of(Class::Own(table)).name);
        Some(
            row! { relid: table.oid, schemaname: schema, relname: table.name, n_live_tup: live, n_dead_tup: dead },
        )
    };
    of.relations().filter_map(row).collect()
}
