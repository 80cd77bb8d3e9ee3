//! What refers to objects of any kind: dependencies, and comments.

use covey_storage::catalog::{Object, ObjectKind, Rule, Sequence, Subject};
use covey_storage::ids::ColumnId;

use super::{Row, row};
use crate::pg_catalog::class::constraints;
use crate::pg_catalog::{CatalogTable, Viewpoint};

/// A catalog's OID, an object's within it, and a column's number or 0.
type Address = (u32, u32, ColumnId);

fn address(catalog: &str, oid: u32) -> Address {
    (CatalogTable::oid_of(catalog), oid, ColumnId(0))
}

/// The columns of a relation, or the whole of it if there are none.
fn parts(relation: u32, columns: &[ColumnId]) -> Vec<Address> {
    let whole = address("pg_class", relation);
    if columns.is_empty() {
        vec![whole]
    } else {
        columns
            .iter()
            .map(|&column| (whole.0, relation, column))
            .collect()
    }
}

pub(super) fn dependencies(of: &Viewpoint) -> Vec<Row> {
    let mut rows = Vec::new();
    // The kinds are normal, automatic and internal.
    let mut add = |(class, oid, _): Address, kind: char, needed: Vec<Address>| {
        rows.extend(needed.into_iter().map(|(other_class, other, column)| {
            row! { classid: class, objid: oid, refclassid: other_class, refobjid: other, refobjsubid: column, deptype: kind }
        }));
    };
    for relation in of.relations() {
        let own = address("pg_class", relation.oid);
        add(
            own,
            'n',
            vec![address("pg_namespace", of.oid_of(relation.parent))],
        );
        match relation.kind {
            ObjectKind::View(_) => {
                let rule = address("pg_rewrite", relation.oid);
                add(rule, 'i', vec![own]);
                add(
                    rule,
                    'n',
                    relation
                        .dependencies()
                        .iter()
                        .flat_map(|(id, columns)| parts(of.oid_of(*id), columns))
                        .collect(),
                );
            }
            ObjectKind::Sequence(Sequence {
                owner: Some((table, column)),
                ..
            }) => {
                let mut columns = of
                    .catalog
                    .table(table)
                    .into_iter()
                    .flat_map(|table| &table.definition.columns);
                let is_identity = columns.any(|own| own.id == column && own.identity.is_some());
                add(
                    own,
                    if is_identity { 'i' } else { 'a' },
                    parts(of.oid_of(table), &[column]),
                );
            }
            _ => {}
        }
        for (oid, constraint) in constraints(relation) {
            let (own, index, rule) = (
                address("pg_constraint", oid),
                address("pg_class", oid),
                &constraint.rule,
            );
            add(
                if matches!(rule, Rule::Index { .. }) {
                    index
                } else {
                    own
                },
                'a',
                parts(relation.oid, &rule.columns()),
            );
            match rule {
                Rule::Unique(_) => add(index, 'i', vec![own]),
                Rule::ForeignKey {
                    table, referenced, ..
                } => {
                    add(own, 'n', parts(of.oid_of(*table), referenced));
                    add(
                        own,
                        'n',
                        Vec::from_iter(
                            of.referenced_index(rule)
                                .map(|index| address("pg_class", index)),
                        ),
                    );
                }
                Rule::Check(check) => {
                    let named = check.relations.values();
                    add(
                        own,
                        'n',
                        named
                            .map(|binding| address("pg_class", of.oid_of(binding.object)))
                            .collect(),
                    );
                }
                Rule::Index { .. } => {}
            }
        }
    }
    for (oid, (table, column)) in of.columns_with_defaults() {
        let sequences = column
            .default
            .iter()
            .flat_map(|default| default.relations.values());
        add(
            address("pg_attrdef", oid),
            'a',
            parts(table.oid, &[column.id]),
        );
        add(
            address("pg_attrdef", oid),
            'n',
            sequences
                .map(|binding| address("pg_class", of.oid_of(binding.object)))
                .collect(),
        );
    }
    rows
}

impl Viewpoint {
    /// The name of the catalog that lists it.
    pub(crate) fn catalog_of(object: &Object) -> &'static str {
        match object.kind {
            ObjectKind::Database => "pg_database",
            ObjectKind::Role(_) | ObjectKind::Pool(_) => "pg_authid",
            ObjectKind::Schema { .. } => "pg_namespace",
            ObjectKind::Table(_) | ObjectKind::View(_) | ObjectKind::Sequence(_) => "pg_class",
        }
    }
}

/// Roles and databases are shared by all databases.
pub(super) fn descriptions(of: &Viewpoint, are_shared: bool) -> Vec<Row> {
    let mut rows = Vec::new();
    for object in of.objects().filter(|object| {
        matches!(object.kind, ObjectKind::Database | ObjectKind::Role(_)) == are_shared
    }) {
        for (subject, text) in &object.comments {
            let (class, oid, column) = match subject {
                Subject::Whole => address(Viewpoint::catalog_of(object), object.oid),
                Subject::Column(id)
                    if object
                        .definition()
                        .is_some_and(|table| table.positions(&[*id]).is_empty()) =>
                {
                    continue;
                }
                Subject::Column(id) => parts(object.oid, &[*id])[0],
                Subject::Constraint(name) => address("pg_constraint", object.constraint_oids[name]),
                Subject::Index(name) => address("pg_class", object.constraint_oids[name]),
            };
            let part = if are_shared {
                Vec::new()
            } else {
                row! { objsubid: column }
            };
            rows.push(
                [
                    row! { objoid: oid, classoid: class, description: text },
                    part,
                ]
                .concat(),
            );
        }
    }
    rows
}
