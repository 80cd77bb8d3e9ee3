//! `export_objects()`: a script that makes schemas, sequences, tables, projections and views again, with no rows.

use covey_sql::error::Result;
use covey_sql::names::quoted_if_needed;
use covey_sql::syntax::{name_parts, parse_names};
use covey_storage::catalog::{
    Column, Derived, Identity, Object, ObjectKind, Projection, Rule, Sequence, Shape,
    TableDefinition,
};
use covey_storage::ids::ColumnId;
use itertools::Itertools;

use super::definitions::{enclosed, over_row};
use super::{Class, Viewpoint};
use crate::naming::automatic_name;

fn sequence_options(
    Sequence {
        start,
        increment,
        least,
        greatest,
        cycles,
        ..
    }: &Sequence,
) -> String {
    let cycle = if *cycles { " CYCLE" } else { "" };
    format!(
        "START WITH {start} INCREMENT BY {increment} MINVALUE {least} MAXVALUE {greatest}{cycle}"
    )
}

/// `value` gives a column's text.
fn layout(projection: &Projection, value: impl Fn(&ColumnId) -> Option<String>) -> String {
    let order = projection.order_by.iter().filter_map(&value).join(", ");
    let order = if order.is_empty() {
        order
    } else {
        format!("\n    ORDER BY {order}")
    };
    match projection
        .segmented_by
        .as_ref()
        .map(|keys| keys.iter().map(&value).collect::<Option<Vec<_>>>())
    {
        Some(Some(keys)) => format!(
            "{order}\n    SEGMENTED BY HASH({}) ALL NODES",
            keys.join(", ")
        ),
        Some(None) => order,
        None => format!("{order}\n    UNSEGMENTED ALL NODES"),
    }
}

impl Viewpoint {
    /// `scope` lists schemas, relations and projections. With none, it is all that the user can see.
    pub(crate) fn export(&self, scope: &str) -> Result<String> {
        let (objects, mut chosen, mut script) = (self.catalog.objects(), Vec::new(), Vec::new());
        let is_lasting =
            |schema: &&Object| schema.kind == ObjectKind::Schema { temporary_on: None };
        let mut schemas = self
            .children(self.home.database)
            .filter(is_lasting)
            .filter(|_| scope.trim().is_empty())
            .collect_vec();
        for name in if scope.trim().is_empty() {
            Vec::new()
        } else {
            parse_names(scope)?
        } {
            match (self.context().relation(&name), &name_parts(&name)[..]) {
                (Err(_), [only]) if let Ok(schema) = self.context().schema(only) => {
                    schemas.push(schema)
                }
                (Err(_), _)
                    if let Some((table, name)) = self.context().find_projection(&name)? =>
                {
                    self.rights
                        .sees(table.id)
                        .then_some(())
                        .ok_or_else(|| self.rights.refusal(table.id))?;
                    let own = objects
                        .get(table.id)
                        .map(|table| self.projections(table, |own| own.name == name));
                    script.extend(own.transpose()?.into_iter().flatten());
                }
                (relation, _) => {
                    let id = relation?.into_own()?.id;
                    self.rights
                        .sees(id)
                        .then_some(())
                        .ok_or_else(|| self.rights.refusal(id))?;
                    chosen.extend(
                        objects
                            .sequences_of(id)
                            .map(|(_, sequence)| sequence)
                            .chain(objects.get(id))
                            .map(AsRef::as_ref),
                    );
                }
            }
        }
        for schema in schemas {
            script.extend(
                (schema.name != "public")
                    .then(|| format!("CREATE SCHEMA {}", quoted_if_needed(&schema.name))),
            );
            chosen.extend(
                self.children(schema.id)
                    .filter(|relation| self.rights.sees(relation.id)),
            );
        }
        let (mut chosen, mut last) = (
            chosen
                .into_iter()
                .unique_by(|object| object.id)
                .sorted_by_key(|object| object.oid)
                .collect_vec(),
            Vec::new(),
        );
        // Foreign keys are added last, so tables wait for no other table.
        while let Some(place) = chosen.iter().position(|object| {
            let is_waiting = |other: &&Object| {
                other.id != object.id
                    && (object.definition().is_none() || other.definition().is_none())
            };
            object.dependencies().iter().all(|(id, _)| {
                chosen
                    .iter()
                    .filter(|other| is_waiting(other))
                    .all(|other| other.id != *id)
            })
        }) {
            self.export_relation(chosen.remove(place), &mut script, &mut last)?;
        }
        Ok(script
            .into_iter()
            .chain(last)
            .map(|statement| statement + ";\n")
            .join("\n"))
    }

    fn export_relation(
        &self,
        object: &Object,
        script: &mut Vec<String>,
        last: &mut Vec<String>,
    ) -> Result<()> {
        let name = self.full_name(Class::Own(object));
        match &object.kind {
            ObjectKind::View(view) => script.push(format!(
                "CREATE VIEW {name} AS{}",
                self.view_definition(view)?
                    .strip_suffix(';')
                    .unwrap_or_default()
            )),
            ObjectKind::Sequence(sequence) => {
                let owner = sequence.owner.and_then(|(table, column)| {
                    let table = self.catalog.objects().get(table)?;
                    Some((
                        table,
                        table
                            .definition()?
                            .columns
                            .iter()
                            .find(|own| own.id == column)?,
                    ))
                });
                if owner.is_none_or(|(_, column)| column.identity.is_none()) {
                    script.push(format!(
                        "CREATE SEQUENCE {name} AS {} {}",
                        sequence.sql_type,
                        sequence_options(sequence)
                    ));
                    last.extend(owner.map(|(table, column)| {
                        format!(
                            "ALTER SEQUENCE {name} OWNED BY {}.{}",
                            self.full_name(Class::Own(table)),
                            quoted_if_needed(&column.name)
                        )
                    }));
                }
            }
            ObjectKind::Table(table) => {
                let mut elements: Vec<_> = table
                    .columns
                    .iter()
                    .map(|column| self.column(object, table, column))
                    .try_collect()?;
                for constraint in &table.constraints {
                    let own = quoted_if_needed(&constraint.name);
                    match (
                        self.constraint_definition(object, &constraint.rule, true)?,
                        &constraint.rule,
                    ) {
                        (Some(text), Rule::ForeignKey { .. }) => {
                            last.push(format!("ALTER TABLE {name} ADD CONSTRAINT {own} {text}"))
                        }
                        (Some(text), _) => elements.push(format!("CONSTRAINT {own} {text}")),
                        (None, _) => {
                            last.insert(0, self.index_definition(object, constraint, 0, false)?)
                        }
                    }
                }
                let partitions = table
                    .partition_by
                    .as_ref()
                    .map(|by| over_row(by, object))
                    .transpose()?;
                let partitions = partitions
                    .map(|text| format!("\n    PARTITION BY {}", enclosed(text)))
                    .unwrap_or_default();
                let is_plain = table.superprojection.name == automatic_name(&object.name)
                    && table.superprojection.column_names.is_empty();
                let column = |id: &ColumnId| {
                    Some(quoted_if_needed(
                        &table.columns.iter().find(|own| own.id == *id)?.name,
                    ))
                };
                let layout = if is_plain {
                    layout(&table.superprojection, column)
                } else {
                    String::new()
                };
                script.push(format!(
                    "CREATE TABLE {name} (\n    {}\n){layout}{partitions}",
                    elements.join(",\n    ")
                ));
                script.extend(
                    self.projections(object, |own| !is_plain || *own != table.superprojection)?,
                );
            }
            ObjectKind::Database
            | ObjectKind::Schema { .. }
            | ObjectKind::Role(_)
            | ObjectKind::Pool(_) => {}
        }
        Ok(())
    }

    fn column(&self, object: &Object, table: &TableDefinition, column: &Column) -> Result<String> {
        let mut parts = vec![quoted_if_needed(&column.name), column.sql_type.to_string()];
        parts.extend(column.not_null.then(|| "NOT NULL".into()));
        parts.extend(
            self.default_definition(column)?
                .map(|default| format!("DEFAULT {default}")),
        );
        if let Some((identity, sequence)) = column
            .identity
            .zip(self.catalog.objects().sequence_of(object.id, column.id))
            && let ObjectKind::Sequence(sequence) = &sequence.kind
        {
            let when = if identity == Identity::Always {
                "ALWAYS"
            } else {
                "BY DEFAULT"
            };
            parts.push(format!(
                "GENERATED {when} AS IDENTITY ({})",
                sequence_options(sequence)
            ));
        }
        parts.extend(
            table
                .superprojection
                .encodings
                .get(&column.id)
                .map(|encoding| format!("ENCODING {encoding}")),
        );
        Ok(parts.join(" "))
    }

    fn projections(
        &self,
        object: &Object,
        is_wanted: impl Fn(&Projection) -> bool,
    ) -> Result<Vec<String>> {
        let Some(table) = object.definition() else {
            return Ok(Vec::new());
        };
        let whole = Derived {
            id: object.id,
            projection: table.superprojection.clone(),
            columns: table.columns.iter().map(|column| column.id).collect(),
            computed: Default::default(),
            shape: Shape::Rows,
        };
        let all = [&whole]
            .into_iter()
            .chain(&table.derived)
            .filter(|derived| is_wanted(&derived.projection));
        all.map(|derived| self.projection_definition(object, table, derived))
            .collect()
    }

    pub(crate) fn projection_definition(
        &self,
        object: &Object,
        table: &TableDefinition,
        derived: &Derived,
    ) -> Result<String> {
        let (projection, mut values, mut labels) = (&derived.projection, Vec::new(), Vec::new());
        for column in derived
            .definition(table)
            .columns
            .iter()
            .filter(|column| !derived.is_hidden(column.id))
        {
            let own = table
                .columns
                .iter()
                .find(|own| own.id == column.id)
                .map(|own| quoted_if_needed(&own.name));
            let computed = derived
                .computed
                .get(&column.id)
                .map(|own| over_row(&own.formula, object));
            values.push((column.id, computed.transpose()?.or(own).unwrap_or_default()));
            // Two aggregates may have one name, which a list of columns may not.
            let is_taken = labels.iter().any(|(name, _)| *name == column.name);
            let name = if is_taken {
                format!("{}_{}", column.name, labels.len())
            } else {
                column.name.clone()
            };
            labels.push((
                name,
                projection
                    .encodings
                    .get(&column.id)
                    .map(|own| format!(" ENCODING {own}"))
                    .unwrap_or_default(),
            ));
        }
        let value = |id: &ColumnId| Some(values.iter().find(|(own, _)| own == id)?.1.clone());
        let keys = derived
            .group_keys()
            .iter()
            .flatten()
            .filter_map(value)
            .join(", ");
        let shape = match &derived.shape {
            Shape::Groups if !keys.is_empty() => format!("\n    GROUP BY {keys}"),
            Shape::Rows | Shape::Groups => String::new(),
            Shape::FirstRows { count, order, .. } => {
                let key = |&(id, ascends, nulls_first): &(ColumnId, bool, bool)| {
                    let direction = [[" DESC NULLS LAST", " DESC"], ["", " NULLS FIRST"]]
                        [usize::from(ascends)][usize::from(nulls_first)];
                    Some(value(&id)? + direction)
                };
                let keys = if keys.is_empty() {
                    keys
                } else {
                    format!("PARTITION BY {keys} ")
                };
                format!(
                    "\n    LIMIT {count} OVER ({keys}ORDER BY {})",
                    order.iter().filter_map(key).join(", ")
                )
            }
        };
        // The hint lets it take the place of the one that a new table gets.
        let hint = if derived.id == object.id {
            " /*+createtype(P)*/"
        } else {
            ""
        };
        Ok(format!(
            "CREATE PROJECTION {}.{}{hint} ({}) AS\n    SELECT {}\n    FROM {}{shape}{}",
            quoted_if_needed(self.schema_of(Class::Own(object)).name),
            quoted_if_needed(&projection.name),
            labels
                .iter()
                .map(|(name, encoding)| quoted_if_needed(name) + encoding)
                .join(", "),
            values.iter().map(|(_, text)| text).join(", "),
            self.full_name(Class::Own(object)),
            layout(projection, value),
        ))
    }
}
