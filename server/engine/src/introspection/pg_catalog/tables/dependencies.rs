//! The table that says which objects depend on which.

use covey_sql::error::Result;
use covey_sql::types::SqlType::{Integer, Letter, Oid};
use covey_storage::catalog::{Object, ObjectKind, Rule, StoredSql};
use covey_storage::ids::{ColumnId, ObjectId};

use super::address::Address;
use super::columns::numbered_defaults;
use crate::introspection::pg_catalog::class::constraints;
use crate::introspection::{Key, RowSource, Rows, Scan, SystemTable};

pub(super) const TABLES: &[SystemTable] = &[PG_DEPEND];

/// The dependent keeps the other object from being dropped, unless by `CASCADE`.
const NORMAL: &str = "n";
/// The dependent is dropped with the other object.
const AUTOMATIC: &str = "a";
/// The dependent is a part of the other object.
const INTERNAL: &str = "i";

const PG_DEPEND: SystemTable = SystemTable {
    name: "pg_depend",
    oid: Some(2608),
    columns: &[
        ("classid", Oid),
        ("objid", Oid),
        ("objsubid", Integer),
        ("refclassid", Oid),
        ("refobjid", Oid),
        ("refobjsubid", Integer),
        ("deptype", Letter),
    ],
    keys: &[("objid", Key::Oid), ("refobjid", Key::Reference)],
    rows: RowSource::Computed(dependencies),
    ..SystemTable::IN_PG_CATALOG
};

fn dependencies(scan: &Scan, rows: &mut Rows) -> Result<()> {
    let mut dependencies = Dependencies { scan, rows };
    for relation in scan.relations() {
        dependencies.add_relation(relation);
        for (oid, constraint) in constraints(relation) {
            dependencies.add_constraint(relation, oid, &constraint.rule);
        }
    }
    dependencies.add_defaults();
    Ok(())
}

struct Dependencies<'a> {
    scan: &'a Scan<'a>,
    rows: &'a mut Rows,
}

impl Dependencies<'_> {
    fn add_relation(&mut self, relation: &Object) {
        let viewpoint = self.scan.viewpoint;
        let class = Address::class(relation.oid);
        let schema = Address::new("pg_namespace", viewpoint.oid_of(relation.parent));
        self.add(class, NORMAL, schema);
        match &relation.kind {
            ObjectKind::View(_) => {
                let rule = Address::new("pg_rewrite", relation.oid);
                self.add(rule, INTERNAL, class);
                for (source, columns) in relation.dependencies() {
                    self.add_on_columns(rule, NORMAL, source, &columns);
                }
            }
            ObjectKind::Sequence(sequence) => {
                if let Some((table, column)) = sequence.owner {
                    let kind = if self.is_identity(table, column) {
                        INTERNAL
                    } else {
                        AUTOMATIC
                    };
                    self.add_on_columns(class, kind, table, &[column]);
                }
            }
            _ => {}
        }
    }

    fn is_identity(&self, table: ObjectId, id: ColumnId) -> bool {
        let Some(table) = self.scan.viewpoint.catalog.table(table) else {
            return false;
        };
        let mut columns = table.definition.columns.iter();
        columns.any(|column| column.id == id && column.identity.is_some())
    }

    fn add_constraint(&mut self, table: &Object, oid: u32, rule: &Rule) {
        let constraint = Address::new("pg_constraint", oid);
        let index = Address::class(oid);
        let dependent = match rule {
            Rule::Index { .. } => index,
            _ => constraint,
        };
        self.add_on_columns(dependent, AUTOMATIC, table.id, &rule.columns());
        match rule {
            Rule::Unique(_) => self.add(index, INTERNAL, constraint),
            Rule::ForeignKey {
                table, referenced, ..
            } => {
                self.add_on_columns(constraint, NORMAL, *table, referenced);
                if let Some(index_oid) = self.scan.viewpoint.referenced_index(rule) {
                    self.add(constraint, NORMAL, Address::class(index_oid));
                }
            }
            Rule::Check(check) => self.add_on_named_relations(constraint, check),
            Rule::Index { .. } => {}
        }
    }

    /// Numbering the defaults takes a pass over all tables, so it is left out if the filters allow.
    fn add_defaults(&mut self) {
        let scan = self.scan;
        let catalog_oid = Address::new("pg_attrdef", 0).catalog_oid;
        let allows_kind = |kind| scan.allows_text("deptype", kind);
        if !scan.allows_oid("classid", catalog_oid)
            || !allows_kind(AUTOMATIC) && !allows_kind(NORMAL)
        {
            return;
        }
        for default in numbered_defaults(scan.viewpoint) {
            if !scan.allows_oid("objid", default.oid) {
                continue;
            }
            let dependent = Address::new("pg_attrdef", default.oid);
            let column = Address::column(default.table.oid, default.column.id);
            self.add(dependent, AUTOMATIC, column);
            if let Some(expression) = &default.column.default {
                self.add_on_named_relations(dependent, expression);
            }
        }
    }

    /// Adds a dependency on each relation that stored SQL names, such as a sequence.
    fn add_on_named_relations(&mut self, dependent: Address, stored: &StoredSql) {
        for binding in stored.relations.values() {
            self.add_on_columns(dependent, NORMAL, binding.object, &[]);
        }
    }

    /// Adds a dependency on each of these columns, or on the whole relation if there are none.
    fn add_on_columns(
        &mut self,
        dependent: Address,
        kind: &str,
        relation: ObjectId,
        columns: &[ColumnId],
    ) {
        let relation_oid = self.scan.viewpoint.oid_of(relation);
        if columns.is_empty() {
            self.add(dependent, kind, Address::class(relation_oid));
        }
        for &column in columns {
            self.add(dependent, kind, Address::column(relation_oid, column));
        }
    }

    fn add(&mut self, dependent: Address, kind: &str, referenced: Address) {
        if !self.scan.allows_oid("refobjid", referenced.oid) {
            return;
        }
        self.rows
            .new_row()
            .set("classid", dependent.catalog_oid)
            .set("objid", dependent.oid)
            .set("refclassid", referenced.catalog_oid)
            .set("refobjid", referenced.oid)
            .set("refobjsubid", referenced.column)
            .set("deptype", kind);
    }
}
