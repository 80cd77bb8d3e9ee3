//! The tables that list relations, and what only one kind of relation has.

use covey_planner::bind::is_temporary;
use covey_sql::error::Result;
use covey_sql::types::SqlType::{BigInt, Boolean, Integer, Letter, Name, Oid, Real, SmallInt};
use covey_sql::types::WireType;
use covey_storage::catalog::{Object, ObjectKind, Rule};

use super::columns::last_column_number;
use super::{SUPERUSER_OID, acl};
use crate::introspection::column_types::{
    ACL_ARRAY, NODE_TREE, REGPROC, TEXT_ARRAY, TIMESTAMPTZ, XID,
};
use crate::introspection::pg_catalog::class::constraints;
use crate::introspection::pg_catalog::{Class, Viewpoint};
use crate::introspection::{Key, Row, RowSource, Rows, Scan, SystemTable};

pub(super) const TABLES: &[SystemTable] =
    &[PG_CLASS, PG_STAT_ALL_TABLES, PG_SEQUENCE, PG_REWRITE, PG_AM];

const PAGE_BYTES: u64 = 8192;
const HEAP_OID: u32 = 2;
const BTREE_OID: u32 = 403;

const PG_CLASS: SystemTable = SystemTable {
    name: "pg_class",
    oid: Some(1259),
    columns: &[
        ("oid", Oid),
        ("relname", Name),
        ("relnamespace", Oid),
        ("reltype", Oid),
        ("reloftype", Oid),
        ("relowner", Oid),
        ("relam", Oid),
        ("relfilenode", Oid),
        ("reltablespace", Oid),
        ("relpages", Integer),
        ("reltuples", Real),
        ("relallvisible", Integer),
        ("reltoastrelid", Oid),
        ("relhasindex", Boolean),
        ("relisshared", Boolean),
        ("relpersistence", Letter),
        ("relkind", Letter),
        ("relnatts", SmallInt),
        ("relchecks", SmallInt),
        ("relhasrules", Boolean),
        ("relhastriggers", Boolean),
        ("relhassubclass", Boolean),
        ("relrowsecurity", Boolean),
        ("relforcerowsecurity", Boolean),
        ("relispopulated", Boolean),
        ("relreplident", Letter),
        ("relispartition", Boolean),
        ("relrewrite", Oid),
        ("relfrozenxid", XID),
        ("relminmxid", XID),
        ("relacl", ACL_ARRAY),
        ("reloptions", TEXT_ARRAY),
        ("relpartbound", NODE_TREE),
    ],
    keys: &[("oid", Key::Oid), ("relname", Key::Name)],
    rows: RowSource::Computed(classes),
    ..SystemTable::IN_PG_CATALOG
};

fn classes(scan: &Scan, rows: &mut Rows) -> Result<()> {
    let viewpoint = scan.viewpoint;
    for class in scan.classes() {
        let kind = class.kind();
        let access_method = match kind {
            'r' => HEAP_OID,
            'i' => BTREE_OID,
            _ => 0,
        };
        let mut row = rows.new_row();
        row.set("oid", class.oid())
            .set("relname", class.name())
            .set("relnamespace", viewpoint.schema_of(class).oid)
            .set("relkind", kind)
            .set("relowner", SUPERUSER_OID)
            .set("relam", access_method)
            .set("reltuples", -1)
            .set("relpersistence", 'p')
            .set("relhasrules", kind == 'v')
            .set("relispopulated", true)
            .set("relreplident", if kind == 'r' { 'd' } else { 'n' });
        if row.wants("relnatts") {
            let columns = viewpoint.columns(class)?;
            row.set("relnatts", last_column_number(class, &columns));
        }
        if let Some(object) = class.object() {
            row.set_with("relowner", || viewpoint.oid_of(object.owner));
            if is_temporary(&viewpoint.catalog, object) {
                row.set("relpersistence", 't');
            }
        }
        if let Class::Stored(relation) = class {
            describe_relation(viewpoint, relation, &mut row);
        }
    }
    Ok(())
}

/// Sets the columns of `pg_class` that say nothing about an index or a system table.
fn describe_relation(viewpoint: &Viewpoint, relation: &Object, row: &mut Row) {
    let rules = || constraints(relation).map(|(_, constraint)| &constraint.rule);
    let page_count = || viewpoint.size_bytes(relation).div_ceil(PAGE_BYTES);
    let check_count = || {
        rules()
            .filter(|rule| matches!(rule, Rule::Check(_)))
            .count()
    };
    row.set_with("relacl", || acl(viewpoint, relation))
        .set_with("relpages", || page_count().min(i32::MAX as u64))
        .set_with("relhasindex", || rules().any(Rule::has_index))
        .set_with("relchecks", check_count)
        // Clients look for foreign keys only where there are triggers.
        .set_with("relhastriggers", || has_foreign_keys(viewpoint, relation));
    if row.wants("reltuples")
        && let Some(counts) = row_counts(viewpoint, relation)
    {
        row.set("reltuples", counts.live);
    }
}

/// Tells whether a table has a foreign key, or a key to which one refers.
fn has_foreign_keys(viewpoint: &Viewpoint, table: &Object) -> bool {
    let referenced_by = |referrer: &Object| -> Vec<_> {
        let targets = constraints(referrer).filter_map(|(_, constraint)| match constraint.rule {
            Rule::ForeignKey { table, .. } => Some(table),
            _ => None,
        });
        targets.collect()
    };
    if !referenced_by(table).is_empty() {
        return true;
    }
    let has_index = constraints(table).any(|(_, constraint)| constraint.rule.has_index());
    let mut dependents = viewpoint.catalog.objects().dependents(table.id);
    has_index && dependents.any(|dependent| referenced_by(dependent).contains(&table.id))
}

struct RowCounts {
    live: u64,
    /// These rows are deleted, but still stored.
    dead: u64,
}

/// Counts the rows of a relation, if it is a table.
fn row_counts(viewpoint: &Viewpoint, relation: &Object) -> Option<RowCounts> {
    let mut counts = RowCounts { live: 0, dead: 0 };
    for stored in viewpoint.catalog.table(relation.id)?.containers() {
        let deleted_count = stored.deleted_count();
        counts.live += stored.container.row_count - deleted_count;
        counts.dead += deleted_count;
    }
    Some(counts)
}

const PG_STAT_ALL_TABLES: SystemTable = SystemTable {
    name: "pg_stat_all_tables",
    oid: Some(12_142),
    columns: &[
        ("relid", Oid),
        ("schemaname", Name),
        ("relname", Name),
        ("seq_scan", BigInt),
        ("seq_tup_read", BigInt),
        ("idx_scan", BigInt),
        ("idx_tup_fetch", BigInt),
        ("n_tup_ins", BigInt),
        ("n_tup_upd", BigInt),
        ("n_tup_del", BigInt),
        ("n_tup_hot_upd", BigInt),
        ("n_live_tup", BigInt),
        ("n_dead_tup", BigInt),
        ("n_mod_since_analyze", BigInt),
        ("n_ins_since_vacuum", BigInt),
        ("last_vacuum", TIMESTAMPTZ),
        ("last_autovacuum", TIMESTAMPTZ),
        ("last_analyze", TIMESTAMPTZ),
        ("last_autoanalyze", TIMESTAMPTZ),
        ("vacuum_count", BigInt),
        ("autovacuum_count", BigInt),
        ("analyze_count", BigInt),
        ("autoanalyze_count", BigInt),
    ],
    keys: &[("relid", Key::Oid), ("relname", Key::Name)],
    rows: RowSource::Computed(table_statistics),
    ..SystemTable::IN_PG_CATALOG
};

fn table_statistics(scan: &Scan, rows: &mut Rows) -> Result<()> {
    for table in scan.relations() {
        if let Some(counts) = row_counts(scan.viewpoint, table) {
            let schema = scan.viewpoint.schema_of(Class::Stored(table));
            rows.new_row()
                .set("relid", table.oid)
                .set("schemaname", schema.name)
                .set("relname", &table.name)
                .set("n_live_tup", counts.live)
                .set("n_dead_tup", counts.dead);
        }
    }
    Ok(())
}

const PG_SEQUENCE: SystemTable = SystemTable {
    name: "pg_sequence",
    oid: Some(2224),
    columns: &[
        ("seqrelid", Oid),
        ("seqtypid", Oid),
        ("seqstart", BigInt),
        ("seqincrement", BigInt),
        ("seqmax", BigInt),
        ("seqmin", BigInt),
        ("seqcache", BigInt),
        ("seqcycle", Boolean),
    ],
    keys: &[("seqrelid", Key::Oid)],
    rows: RowSource::Computed(sequences),
    ..SystemTable::IN_PG_CATALOG
};

fn sequences(scan: &Scan, rows: &mut Rows) -> Result<()> {
    for relation in scan.relations() {
        if let ObjectKind::Sequence(sequence) = &relation.kind {
            rows.new_row()
                .set("seqrelid", relation.oid)
                .set("seqtypid", WireType::of(sequence.sql_type).oid)
                .set("seqstart", sequence.start)
                .set("seqincrement", sequence.increment)
                .set("seqmax", sequence.max)
                .set("seqmin", sequence.min)
                .set("seqcache", 1)
                .set("seqcycle", sequence.cycles);
        }
    }
    Ok(())
}

const PG_REWRITE: SystemTable = SystemTable {
    name: "pg_rewrite",
    oid: Some(2618),
    columns: &[
        ("oid", Oid),
        ("rulename", Name),
        ("ev_class", Oid),
        ("ev_type", Letter),
        ("ev_enabled", Letter),
        ("is_instead", Boolean),
        ("ev_qual", NODE_TREE),
        ("ev_action", NODE_TREE),
    ],
    keys: &[("oid", Key::Oid), ("ev_class", Key::Oid)],
    rows: RowSource::Computed(view_rules),
    ..SystemTable::IN_PG_CATALOG
};

/// Adds the rule of each view, which has the view's own OID.
fn view_rules(scan: &Scan, rows: &mut Rows) -> Result<()> {
    for relation in scan.relations() {
        if let ObjectKind::View(view) = &relation.kind {
            rows.new_row()
                .set("oid", relation.oid)
                .set("rulename", "_RETURN")
                .set("ev_class", relation.oid)
                .set("ev_type", '1')
                .set("ev_enabled", 'O')
                .set("is_instead", true)
                .set("ev_qual", "<>")
                .set("ev_action", &view.query.text);
        }
    }
    Ok(())
}

const PG_AM: SystemTable = SystemTable {
    name: "pg_am",
    oid: Some(2601),
    columns: &[
        ("oid", Oid),
        ("amname", Name),
        ("amhandler", REGPROC),
        ("amtype", Letter),
    ],
    rows: RowSource::Computed(access_methods),
    ..SystemTable::IN_PG_CATALOG
};

fn access_methods(_: &Scan, rows: &mut Rows) -> Result<()> {
    for (oid, name, kind) in [(HEAP_OID, "heap", 't'), (BTREE_OID, "btree", 'i')] {
        rows.new_row()
            .set("oid", oid)
            .set("amname", name)
            .set("amtype", kind);
    }
    Ok(())
}
