//! `export_objects()`: a script that makes schemas, sequences, tables, projections and views again,
//! with no rows.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use covey_sql::error::Result;
use covey_sql::names::quoted_if_needed;
use covey_sql::parser::parse_names;
use covey_storage::catalog::{
    Column, Identity, Object, ObjectKind, Projection, Rule, Sequence, TableDefinition,
};
use covey_storage::ids::{ColumnId, ObjectId};
use itertools::Itertools;

use super::definitions::{column_of, enclosed, over_row};
use super::projection_sql::{layout_clauses, superprojection_as_derived};
use super::{Class, Viewpoint};
use crate::naming::default_superprojection_name;

impl Viewpoint {
    /// Writes the script for a list of schemas, relations and projections. If the list is empty,
    /// the script has all that the user can see.
    pub(crate) fn export(&self, scope: &str) -> Result<String> {
        let mut script = Script {
            viewpoint: self,
            statements: Vec::new(),
            last_statements: Vec::new(),
        };
        let mut scope = script.resolve(scope)?;
        for schema in scope.schemas {
            if schema.name != "public" {
                script.add(format!("CREATE SCHEMA {}", quoted_if_needed(&schema.name)));
            }
            let relations = self.children(schema.id);
            let visible = relations.filter(|relation| self.rights.sees(relation.id));
            scope.relations.extend(visible);
        }
        for relation in in_creation_order(scope.relations) {
            script.add_relation(relation)?;
        }
        let statements = script.statements.into_iter().chain(script.last_statements);
        Ok(statements.map(|statement| statement + ";\n").join("\n"))
    }
}

/// The schemas and the relations that an export names.
#[derive(Default)]
struct Scope<'a> {
    schemas: Vec<&'a Object>,
    relations: Vec<&'a Object>,
}

struct Script<'a> {
    viewpoint: &'a Viewpoint,
    statements: Vec<String>,
    /// The statements that must wait until all the relations exist.
    last_statements: Vec<String>,
}

impl<'a> Script<'a> {
    fn add(&mut self, statement: String) {
        self.statements.push(statement);
    }

    /// Looks up the names of a scope. A projection that is named is added to the script at once.
    fn resolve(&mut self, scope: &str) -> Result<Scope<'a>> {
        let viewpoint = self.viewpoint;
        let mut found = Scope::default();
        if scope.trim().is_empty() {
            let schemas = viewpoint.children(viewpoint.home.database);
            let is_permanent =
                |schema: &&Object| schema.kind == ObjectKind::Schema { temporary_on: None };
            found.schemas.extend(schemas.filter(is_permanent));
            return Ok(found);
        }
        let context = viewpoint.context();
        let objects = viewpoint.catalog.objects();
        for name in parse_names(scope)? {
            match (context.relation(&name), &name.parts[..]) {
                (Err(_), [only]) if let Ok(schema) = context.schema(only) => {
                    found.schemas.push(schema);
                }
                (Err(_), _) if let Some((table, name)) = context.find_projection(&name)? => {
                    self.check_visible(table.id)?;
                    if let Some(table) = objects.get(table.id) {
                        self.add_projections(table, |projection| projection.name == name)?;
                    }
                }
                (relation, _) => {
                    let id = relation?.into_stored()?.id;
                    self.check_visible(id)?;
                    for (_, sequence) in objects.sequences_of(id) {
                        found.relations.push(sequence);
                    }
                    if let Some(relation) = objects.get(id) {
                        found.relations.push(relation);
                    }
                }
            }
        }
        Ok(found)
    }

    fn check_visible(&self, relation: ObjectId) -> Result<()> {
        let rights = &self.viewpoint.rights;
        if rights.sees(relation) {
            Ok(())
        } else {
            Err(rights.refusal(relation))
        }
    }

    fn add_relation(&mut self, relation: &Object) -> Result<()> {
        let name = self.viewpoint.full_name(Class::Stored(relation));
        match &relation.kind {
            ObjectKind::View(view) => {
                let definition = self.viewpoint.view_definition(view)?;
                let query = definition.strip_suffix(';').unwrap_or_default();
                self.add(format!("CREATE VIEW {name} AS{query}"));
            }
            ObjectKind::Sequence(sequence) => self.add_sequence(&name, sequence),
            ObjectKind::Table(definition) => self.add_table(&name, relation, definition)?,
            ObjectKind::Database
            | ObjectKind::Schema { .. }
            | ObjectKind::Role(_)
            | ObjectKind::Pool(_) => {}
        }
        Ok(())
    }

    fn add_sequence(&mut self, name: &str, sequence: &Sequence) {
        let viewpoint = self.viewpoint;
        if let Some((table, column)) = sequence.owner
            && let Some(table) = viewpoint.catalog.objects().get(table)
            && let Some(column) = column_of(table, column)
        {
            // An identity column makes its own sequence.
            if column.identity.is_some() {
                return;
            }
            let table_name = viewpoint.full_name(Class::Stored(table));
            let column_name = quoted_if_needed(&column.name);
            let statement = format!("ALTER SEQUENCE {name} OWNED BY {table_name}.{column_name}");
            self.last_statements.push(statement);
        }
        let sql_type = sequence.sql_type;
        let options = sequence_options(sequence);
        self.add(format!("CREATE SEQUENCE {name} AS {sql_type} {options}"));
    }

    fn add_table(
        &mut self,
        name: &str,
        table: &Object,
        definition: &TableDefinition,
    ) -> Result<()> {
        let viewpoint = self.viewpoint;
        let superprojection = &definition.superprojection;
        let mut elements = Vec::new();
        for column in &definition.columns {
            elements.push(self.column_definition(table, superprojection, column)?);
        }
        for constraint in &definition.constraints {
            let Some(rule) = viewpoint.constraint_definition(table, &constraint.rule, true)? else {
                // A foreign key may need a unique index, so indexes come before those.
                let index = viewpoint.index_definition(table, constraint, 0, false)?;
                self.last_statements.insert(0, index);
                continue;
            };
            let element = format!("CONSTRAINT {} {rule}", quoted_if_needed(&constraint.name));
            if let Rule::ForeignKey { .. } = constraint.rule {
                let statement = format!("ALTER TABLE {name} ADD {element}");
                self.last_statements.push(statement);
            } else {
                elements.push(element);
            }
        }

        let elements = elements.join(",\n    ");
        let mut statement = format!("CREATE TABLE {name} (\n    {elements}\n)");
        // A superprojection with names of its own needs a `CREATE PROJECTION`.
        let has_inline_layout = superprojection.name == default_superprojection_name(&table.name)
            && superprojection.column_names.is_empty();
        if has_inline_layout {
            let column_name = |&id: &ColumnId| Some(quoted_if_needed(&column_of(table, id)?.name));
            statement += &layout_clauses(superprojection, column_name);
        }
        if let Some(partition_by) = &definition.partition_by {
            let expression = enclosed(over_row(partition_by, table)?);
            statement += &format!("\n    PARTITION BY {expression}");
        }
        self.add(statement);
        self.add_projections(table, |projection| {
            !has_inline_layout || projection != superprojection
        })
    }

    fn column_definition(
        &self,
        table: &Object,
        superprojection: &Projection,
        column: &Column,
    ) -> Result<String> {
        let mut text = format!("{} {}", quoted_if_needed(&column.name), column.sql_type);
        if column.not_null {
            text += " NOT NULL";
        }
        if let Some(default) = self.viewpoint.default_definition(column)? {
            text += &format!(" DEFAULT {default}");
        }
        let objects = self.viewpoint.catalog.objects();
        if let Some(identity) = column.identity
            && let Some(sequence) = objects.sequence_of(table.id, column.id)
            && let ObjectKind::Sequence(sequence) = &sequence.kind
        {
            let when = match identity {
                Identity::Always => "ALWAYS",
                Identity::ByDefault => "BY DEFAULT",
            };
            let options = sequence_options(sequence);
            text += &format!(" GENERATED {when} AS IDENTITY ({options})");
        }
        if let Some(encoding) = superprojection.encodings.get(&column.id) {
            text += &format!(" ENCODING {encoding}");
        }
        Ok(text)
    }

    fn add_projections(
        &mut self,
        table: &Object,
        is_wanted: impl Fn(&Projection) -> bool,
    ) -> Result<()> {
        let Some(definition) = table.definition() else {
            return Ok(());
        };
        let viewpoint = self.viewpoint;
        let superprojection = superprojection_as_derived(table.id, definition);
        for derived in std::iter::once(&superprojection).chain(&definition.derived) {
            if is_wanted(&derived.projection) {
                self.add(viewpoint.projection_definition(table, definition, derived)?);
            }
        }
        Ok(())
    }
}

fn sequence_options(sequence: &Sequence) -> String {
    let mut options = format!(
        "START WITH {} INCREMENT BY {} MINVALUE {} MAXVALUE {}",
        sequence.start, sequence.increment, sequence.min, sequence.max
    );
    if sequence.cycles {
        options += " CYCLE";
    }
    options
}

/// Orders relations so that each follows those that it needs, and otherwise by OID.
fn in_creation_order(relations: Vec<&Object>) -> Vec<&Object> {
    let by_id: HashMap<_, _> = relations
        .into_iter()
        .map(|relation| (relation.id, relation))
        .collect();
    let mut waiting_for = HashMap::new();
    let mut dependents: HashMap<ObjectId, Vec<&Object>> = HashMap::new();
    let mut ready = BTreeMap::new();
    for &relation in by_id.values() {
        let needed = prerequisites(relation, &by_id);
        for &id in &needed {
            dependents.entry(id).or_default().push(relation);
        }
        if needed.is_empty() {
            ready.insert((relation.oid, relation.id), relation);
        }
        waiting_for.insert(relation.id, needed);
    }

    let mut ordered = Vec::new();
    while let Some((_, relation)) = ready.pop_first() {
        ordered.push(relation);
        for dependent in dependents.remove(&relation.id).unwrap_or_default() {
            let needed = waiting_for.entry(dependent.id).or_default();
            needed.remove(&relation.id);
            if needed.is_empty() {
                ready.insert((dependent.oid, dependent.id), dependent);
            }
        }
    }
    ordered
}

/// Lists the exported relations that must be created before this one.
fn prerequisites(relation: &Object, exported: &HashMap<ObjectId, &Object>) -> BTreeSet<ObjectId> {
    let mut ids = BTreeSet::new();
    for (id, _) in relation.dependencies() {
        let Some(needed) = exported.get(&id) else {
            continue;
        };
        // Foreign keys are added last, so a table waits for no other table.
        let are_tables = relation.definition().is_some() && needed.definition().is_some();
        if id != relation.id && !are_tables {
            ids.insert(id);
        }
    }
    ids
}
