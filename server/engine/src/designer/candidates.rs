//! The projections that are worth costing, and their sizes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use covey_planner::bind::{Among, Binder, Imagined, Parameters, is_temporary};
use covey_planner::optimize::Survey;
use covey_sql::error::{Error, Result};
use covey_sql::names::quoted_if_needed;
use covey_sql::syntax::{Define, Kind, name_parts, parse};
use covey_sql::types::has_own_key;
use covey_storage::catalog::{Derived, Shape, Table};
use covey_storage::container::encoded_bytes;
use covey_storage::ids::{ColumnId, ObjectId};
use futures::TryStreamExt;
use itertools::Itertools;
use sqlparser::ast;

use super::workload::Asked;
use crate::pg_catalog::{Class, Viewpoint, over_row};
use crate::run::Runner;

/// A smaller table is read in no time however it lies.
const LEAST_ROWS: u64 = 1000;
/// A copy of it on every node costs little.
const UNSEGMENTED_ROWS: u64 = 100_000;
const MAX_CANDIDATES: usize = 300;
const SAMPLED_ROWS: f64 = 65_536.0;
/// With fewer, a projection of the rows is as quick, serves more queries, and is cheaper to keep.
const LEAST_ROWS_IN_GROUP: f64 = 2.0;
const COUNT: &str = "count(*)";

/// The clauses of a projection, as SQL.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Sketch {
    table: ObjectId,
    is_grouped: bool,
    order_by: Vec<ColumnId>,
    /// `None` if it is unsegmented.
    segmented_by: Option<Vec<ColumnId>>,
    columns: BTreeSet<ColumnId>,
    aggregates: BTreeSet<String>,
}

pub(super) struct Candidate {
    pub(super) table: Arc<Table>,
    pub(super) imagined: Imagined,
    pub(super) size_bytes: u64,
}

impl Sketch {
    fn imagine(&self, viewpoint: &Viewpoint, table: &Table) -> Result<Imagined> {
        let name = |id: &ColumnId| {
            table
                .definition
                .columns
                .iter()
                .find(|own| own.id == *id)
                .map(|own| quoted_if_needed(&own.name))
        };
        let clause = |start: &str, ids: &mut dyn Iterator<Item = &ColumnId>, end: &str| {
            Some(ids.filter_map(name).join(", "))
                .filter(|list| !list.is_empty())
                .map(|list| format!("{start}{list}{end}"))
                .unwrap_or_default()
        };
        let text = format!(
            "CREATE PROJECTION p AS SELECT {} FROM t{}{}{}",
            self.columns
                .iter()
                .filter_map(name)
                .chain(self.aggregates.iter().cloned())
                .join(", "),
            clause(
                " GROUP BY ",
                &mut self.columns.iter().filter(|_| self.is_grouped),
                ""
            ),
            clause(" ORDER BY ", &mut self.order_by.iter(), ""),
            self.segmented_by
                .as_ref()
                .map_or(" UNSEGMENTED".into(), |keys| clause(
                    " SEGMENTED BY HASH(",
                    &mut keys.iter(),
                    ")"
                )),
        );
        let statements = parse(&text)?;
        let Some(Kind::Define(Define::CreateProjection(create))) =
            statements.first().map(|first| &*first.kind)
        else {
            return Err(Error::unsupported("such a projection"));
        };
        let id = viewpoint.engine.storage.ids.object();
        let derived = Binder::new(viewpoint.context(), Parameters::Given(&[])).new_projection(
            create,
            &table.definition,
            id,
        )?;
        Ok(Imagined {
            anchor: table.id,
            derived,
            row_count: table.row_count() as f64,
        })
    }

    fn joined(&self, other: &Self) -> Self {
        Self {
            columns: &self.columns | &other.columns,
            aggregates: &self.aggregates | &other.aggregates,
            ..self.clone()
        }
    }
}

/// The calls in a query that a projection might keep. An average is kept as a sum.
fn aggregates_in(query: &ast::Query) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    let _: ControlFlow<()> = ast::visit_expressions(query, |part| {
        if let ast::Expr::Function(call @ ast::Function { over: None, .. }) = part
            && let Some(name @ ("sum" | "avg" | "count" | "min" | "max")) =
                name_parts(&call.name).last().map(String::as_str)
        {
            let name = ast::Ident::new(name.replace("avg", "sum")).into();
            found.insert(
                ast::Function {
                    name,
                    ..call.clone()
                }
                .to_string(),
            );
        }
        ControlFlow::Continue(())
    });
    found
}

/// Two projections that hold all that the query could want of the table: one of rows, and one of groups.
fn universal(viewpoint: &Viewpoint, table: &Table, query: &Asked) -> Vec<Imagined> {
    let (columns, bare) = (
        &table.definition.columns,
        Sketch {
            table: table.id,
            ..Sketch::default()
        },
    );
    // A query may sum a column under another name.
    let sums = columns
        .iter()
        .filter(|column| column.sql_type.is_number())
        .map(|column| format!("sum({})", quoted_if_needed(&column.name)));
    let is_kept = |call: &String| {
        Sketch {
            aggregates: [call.clone()].into(),
            ..bare.clone()
        }
        .imagine(viewpoint, table)
        .is_ok()
    };
    let groups = Sketch {
        is_grouped: true,
        columns: columns
            .iter()
            .filter(|column| !has_own_key(column.sql_type))
            .map(|column| column.id)
            .collect(),
        aggregates: aggregates_in(&query.parsed)
            .into_iter()
            .chain(sums)
            .chain([COUNT.into()])
            .filter(is_kept)
            .collect(),
        ..bare.clone()
    };
    let rows = Sketch {
        columns: columns.iter().map(|column| column.id).collect(),
        ..bare
    };
    [rows, groups]
        .iter()
        .filter_map(|sketch| sketch.imagine(viewpoint, table).ok())
        .collect()
}

/// Layouts that would suit one read of a table, which would use these columns of a universal projection.
fn sketches(
    viewpoint: &Viewpoint,
    survey: &Survey,
    universal: &Derived,
    used: &[ColumnId],
    task_count: usize,
) -> Vec<Sketch> {
    let Survey {
        table,
        filtered,
        keys,
        ..
    } = survey;
    let aggregate = |id: &ColumnId| {
        let formula = &universal.computed.get(id)?.formula;
        over_row(formula, viewpoint.catalog.objects().get(table.id)?).ok()
    };
    let columns: BTreeSet<_> = used
        .iter()
        .copied()
        .filter(|id| !universal.computed.contains_key(id))
        .collect();
    let most_distinct = columns
        .iter()
        .copied()
        .max_by(|&a, &b| table.distinct_count(a).total_cmp(&table.distinct_count(b)));
    let is_varied = |ids: &&Vec<ColumnId>| {
        ids.iter()
            .map(|&id| table.distinct_count(id))
            .product::<f64>()
            >= LEAST_ROWS as f64
    };
    let base = Sketch {
        table: table.id,
        aggregates: used.iter().filter_map(aggregate).collect(),
        columns,
        ..Sketch::default()
    };
    let own_keys = table.definition.superprojection.segmented_by.clone();
    if universal.shape == Shape::Groups {
        let segmented_by = Some(keys).filter(is_varied).cloned().or(most_distinct
            .map(|id| vec![id])
            .filter(|ids| is_varied(&ids)));
        let order_by = filtered
            .iter()
            .take(1)
            .chain(keys)
            .chain(&base.columns)
            .copied()
            .unique()
            .collect();
        let aggregates = base
            .aggregates
            .iter()
            .cloned()
            .chain([COUNT.into()])
            .collect();
        return vec![Sketch {
            is_grouped: true,
            order_by,
            segmented_by,
            aggregates,
            ..base
        }];
    }
    let laid_out = |order_by: Vec<ColumnId>, segmented_by: Option<Vec<ColumnId>>| {
        // Rows that tie keep the table's order, in which its other columns compress best.
        let rest = table
            .definition
            .superprojection
            .order_by
            .iter()
            .filter(|id| base.columns.contains(id));
        let order_by = order_by.iter().chain(rest).copied().unique().collect();
        Sketch {
            order_by,
            columns: base
                .columns
                .iter()
                .chain(segmented_by.iter().flatten())
                .copied()
                .collect(),
            segmented_by,
            ..base.clone()
        }
    };
    let mut found = filtered
        .iter()
        .take(2)
        .map(|&id| laid_out(vec![id], own_keys.clone()))
        .collect_vec();
    if is_varied(&keys) {
        found.push(laid_out(keys.clone(), Some(keys.clone())));
        found.extend(
            filtered
                .first()
                .map(|&id| laid_out(vec![id], Some(keys.clone()))),
        );
    }
    if task_count > 1 && !keys.is_empty() && table.row_count() <= UNSEGMENTED_ROWS {
        found.push(laid_out(keys.clone(), None));
    }
    found
}

pub(super) async fn for_workload(
    viewpoint: &Viewpoint,
    workload: &[Asked],
    task_count: usize,
) -> Result<Vec<Candidate>> {
    let (catalog, mut worth) = (&viewpoint.catalog, BTreeMap::<Sketch, f64>::new());
    let is_lasting = |table: &&Arc<Table>| {
        catalog
            .objects()
            .get(table.id)
            .is_some_and(|own| !is_temporary(catalog, own))
    };
    for query in workload {
        let tables = query
            .tables
            .iter()
            .filter_map(|&id| catalog.table(id))
            .filter(is_lasting);
        let imagined = tables
            .filter(|table| table.row_count() >= LEAST_ROWS)
            .flat_map(|table| universal(viewpoint, table, query))
            .collect_vec();
        let surveys = query
            .survey(viewpoint, &imagined, task_count)
            .unwrap_or_default();
        let total: f64 = surveys.iter().map(|survey| survey.own_cost).sum();
        for (survey, option) in surveys
            .iter()
            .flat_map(|survey| survey.options.iter().map(move |option| (survey, option)))
        {
            let used = &option.used_columns;
            let universal = imagined
                .iter()
                .find(|each| each.derived.id == option.projection);
            for sketch in universal
                .into_iter()
                .flat_map(|own| sketches(viewpoint, survey, &own.derived, used, task_count))
            {
                *worth.entry(sketch).or_default() += query.weight * survey.own_cost / total;
            }
        }
        tokio::task::yield_now().await;
    }
    // One projection may serve several queries: with all their columns, or with all their aggregates for the same keys.
    let kin = |sketch: &Sketch| {
        let keys = if sketch.is_grouped {
            Vec::from_iter(sketch.columns.clone())
        } else {
            sketch.order_by.iter().take(1).copied().collect()
        };
        (
            sketch.table,
            sketch.is_grouped,
            keys,
            sketch.segmented_by.clone().filter(|_| !sketch.is_grouped),
        )
    };
    for family in worth
        .clone()
        .into_iter()
        .into_group_map_by(|(sketch, _)| kin(sketch))
        .into_values()
    {
        let mut members = family.into_iter().sorted_by(|a, b| b.1.total_cmp(&a.1));
        let mut together = members.next().unwrap_or_default();
        for (sketch, own_worth) in members {
            together = (together.0.joined(&sketch), together.1 + own_worth);
            worth.insert(together.0.clone(), together.1);
        }
    }
    let candidate = |(sketch, _): (Sketch, f64)| {
        let table = catalog.table(sketch.table)?.clone();
        Some(Candidate {
            imagined: sketch.imagine(viewpoint, &table).ok()?,
            table,
            size_bytes: 0,
        })
    };
    Ok(worth
        .into_iter()
        .sorted_by(|a, b| b.1.total_cmp(&a.1))
        .filter_map(candidate)
        .take(MAX_CANDIDATES)
        .collect())
}

impl Candidate {
    /// With its rows and size, from a sample that is encoded as its containers would be. `None` if it is of no use.
    pub(super) async fn measured(
        mut self,
        runner: &Runner,
        viewpoint: &Viewpoint,
    ) -> Result<Option<Self>> {
        let (table, derived) = (&self.table, &self.imagined.derived);
        let (table_rows, keys) = (table.row_count() as f64, derived.group_keys());
        let distinct_counts = || {
            keys.iter()
                .flatten()
                .map(|&id| table.distinct_count(id).max(1.0))
        };
        let most_groups = table_rows / LEAST_ROWS_IN_GROUP;
        if distinct_counts().any(|count| count > most_groups) {
            return Ok(None);
        }
        let most_rows = if keys.is_some() {
            distinct_counts().product::<f64>().min(table_rows)
        } else {
            table_rows
        };
        let share = (SAMPLED_ROWS / most_rows).min(1.0);
        let query = Binder::new(viewpoint.context(), Parameters::Given(&[])).derived_rows(
            table,
            derived,
            Among::Sample(share),
        )?;
        let sample: Vec<_> = match runner.rows(query).await?.try_collect().await {
            // An expression that fails for some row could not be kept.
            Err(error) if error.state.code().starts_with("22") => return Ok(None),
            sample => sample?,
        };
        let sampled_rows: usize = sample.iter().map(|rows| rows.num_rows()).sum();
        self.imagined.row_count = if keys.is_some() {
            (sampled_rows.max(1) as f64 / share).min(most_rows)
        } else {
            table_rows
        };
        if keys.is_some() && self.imagined.row_count > most_groups {
            return Ok(None);
        } else if sampled_rows > 0 {
            let bytes = encoded_bytes(derived.definition(&table.definition), sample).await?;
            self.size_bytes = (bytes as f64 * self.imagined.row_count / sampled_rows as f64) as u64;
        }
        Ok(Some(self))
    }

    pub(super) fn table_name(&self, viewpoint: &Viewpoint) -> Option<String> {
        viewpoint
            .catalog
            .objects()
            .get(self.table.id)
            .map(|object| viewpoint.full_name(Class::Own(object)))
    }
}
