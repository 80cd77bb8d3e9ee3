//! The `reg*` types. A cast to one takes along a listing of all that it could name, so that any node can make it.

use covey_storage::catalog::ObjectKind;
use covey_storage::values::Registry;
use datafusion::logical_expr::lit;

use super::expr::Typed;
use super::{Binder, sql_type};
use crate::session::SUPERUSER;
use crate::sql::{parse_type, quoted_if_needed};
use crate::types::{SqlType, WireType, all_types, internal_name};

const SUPERUSER_OID: u32 = 10;
const CATALOG_SCHEMA_OID: u32 = 11;

impl Binder<'_> {
    /// Each object with its OID, the name that it is shown by, and its other names.
    fn objects_of(&self, registry: Registry) -> Vec<(u32, String, Vec<String>)> {
        let (context, objects) = (self.context, self.context.catalog.objects());
        let schemas = objects.children(context.home.database);
        match registry {
            Registry::Type => all_types()
                .map(|each| {
                    let internal =
                        format!("{}{}", if each.element().is_some() { "_" } else { "" }, internal_name(each));
                    (WireType::of(each).oid, each.name(), vec![internal])
                })
                .collect(),
            Registry::Role => vec![(SUPERUSER_OID, SUPERUSER.into(), Vec::new())],
            Registry::Namespace => {
                let own = schemas.map(|schema| (schema.oid, quoted_if_needed(&schema.name), Vec::new()));
                own.chain([(CATALOG_SCHEMA_OID, "pg_catalog".into(), Vec::new())]).collect()
            }
            Registry::Class => {
                let path: Vec<_> = [context.home.temporary_schema]
                    .into_iter()
                    .chain(context.search_path().map(|schema| schema.id))
                    .collect();
                let is_ours =
                    |kind: &ObjectKind, id| *kind == ObjectKind::Schema { temporary_on: None } || path.contains(&id);
                let relations = schemas
                    .filter(|schema| is_ours(&schema.kind, schema.id))
                    .flat_map(|schema| objects.children(schema.id).map(move |each| (schema, each)));
                let entry = relations.map(|(schema, relation)| {
                    let (short, first) = (
                        quoted_if_needed(&relation.name),
                        path.iter().find_map(|&schema| objects.named(schema, &relation.name)),
                    );
                    let long = format!("{}.{short}", quoted_if_needed(&schema.name));
                    if first.is_some_and(|first| first.id == relation.id) {
                        (relation.oid, short, vec![long])
                    } else {
                        (relation.oid, long, Vec::new())
                    }
                });
                entry.collect()
            }
            Registry::Proc | Registry::Procedure => Vec::new(),
        }
    }

    /// The object that has this OID or name. If none has the name, that is an error only if it `is_needed`.
    pub(super) fn registered(&self, mut key: Typed, registry: Registry, is_needed: bool) -> Typed {
        let mut listing = String::from("\n");
        for (oid, name, others) in self.objects_of(registry) {
            listing.extend(others.iter().chain([&name]).map(|spelling| format!("{spelling}\t{oid} {name}\n")));
        }
        if let Some(text) = key.constant_text() {
            if let Ok(oid) = text.parse::<u32>() {
                key = Typed::new(lit(i64::from(oid)), SqlType::Oid);
            } else if registry == Registry::Type
                && let Ok(named) = parse_type(text).and_then(|written| sql_type(&written))
            {
                key = Typed::text(named.name());
            }
        }
        match key.sql_type {
            SqlType::Oid => self.internal(":object_with_oid", [key, Typed::text(listing)], SqlType::Reg(registry)),
            _ => self.internal(
                ":object_named",
                [key, Typed::text(listing), Typed::boolean(lit(is_needed))],
                SqlType::Reg(registry),
            ),
        }
    }
}
