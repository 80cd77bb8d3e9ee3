//! Finds the projections that are worth costing for a workload.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use covey_planner::bind::{Binder, HypotheticalProjection, Parameters, is_temporary};
use covey_sql::ast::{self, Define, Kind};
use covey_sql::error::{Error, Result};
use covey_sql::names::quoted_if_needed;
use covey_sql::parser::parse;
use covey_sql::text::with_function;
use covey_sql::types::needs_sort_key;
use covey_storage::catalog::Table;
use covey_storage::ids::{ColumnId, ObjectId};
use itertools::Itertools;

use super::layouts::{self, COUNT, Sketch};
use super::workload::WorkloadQuery;
use crate::introspection::pg_catalog::Viewpoint;

/// A table with fewer rows is read in no time, whatever its layout.
const MIN_TABLE_ROWS: u64 = 1000;
const MAX_CANDIDATES: usize = 300;

pub(super) struct Candidate {
    pub(super) table: Arc<Table>,
    pub(super) hypothetical: HypotheticalProjection,
    /// This is 0 until the candidate has been measured.
    pub(super) size_bytes: u64,
}

impl Candidate {
    pub(super) fn id(&self) -> ObjectId {
        self.hypothetical.derived.id
    }
}

/// Each sketch's worth: the share of a query's cost that it might save, summed over the queries.
type Worths = BTreeMap<Sketch, f64>;

/// What sketches must have in common for one projection to serve them all.
#[derive(PartialEq, Eq, Hash)]
struct Family {
    table: ObjectId,
    is_grouped: bool,
    /// The keys of the groups, or else the first sort key.
    keys: Vec<ColumnId>,
    segmented_by: Option<Vec<ColumnId>>,
}

fn column_names<'c>(table: &Table, ids: impl IntoIterator<Item = &'c ColumnId>) -> Vec<String> {
    let ids = ids.into_iter().copied().collect_vec();
    let positions = table.definition.positions(&ids).into_iter();
    positions
        .map(|position| quoted_if_needed(&table.definition.columns[position].name))
        .collect()
}

impl Sketch {
    /// Writes the sketch as a statement. Its names for the projection and the table are not used.
    fn to_sql(&self, table: &Table) -> String {
        let columns = column_names(table, &self.columns);
        let select_list = columns.iter().chain(&self.aggregates).join(", ");
        let mut text = format!("CREATE PROJECTION p AS SELECT {select_list} FROM t");
        if self.is_grouped && !columns.is_empty() {
            text += &format!(" GROUP BY {}", columns.join(", "));
        }
        let order_by = column_names(table, &self.order_by);
        if !order_by.is_empty() {
            text += &format!(" ORDER BY {}", order_by.join(", "));
        }
        let Some(keys) = &self.segmented_by else {
            return text + " UNSEGMENTED";
        };
        let keys = column_names(table, keys);
        if !keys.is_empty() {
            text += &format!(" SEGMENTED BY HASH({})", keys.join(", "));
        }
        text
    }

    /// Binds the sketch, as a projection that does not exist.
    fn imagine(&self, viewpoint: &Viewpoint, table: &Table) -> Result<HypotheticalProjection> {
        let text = self.to_sql(table);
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
        Ok(HypotheticalProjection {
            anchor: table.id,
            derived,
            row_count: table.row_count() as f64,
        })
    }

    fn family(&self) -> Family {
        let mut family = Family {
            table: self.table,
            is_grouped: self.is_grouped,
            keys: self.columns.iter().copied().collect(),
            segmented_by: None,
        };
        if !self.is_grouped {
            family.keys = self.order_by.iter().take(1).copied().collect();
            family.segmented_by = self.segmented_by.clone();
        }
        family
    }
}

/// Lists the calls in a query that a projection might keep. An average is kept as a sum.
fn aggregates_in(query: &WorkloadQuery) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for part in ast::Node::Query(&query.parsed).expressions() {
        let ast::Expr::Call(call) = part else {
            continue;
        };
        let function = match call.name.last() {
            _ if call.over.is_some() => continue,
            "avg" => "sum",
            name @ ("sum" | "count" | "min" | "max") => name,
            _ => continue,
        };
        if let Ok(text) = with_function(&query.text[call.name.span.start..call.end], function) {
            found.insert(text);
        }
    }
    found
}

/// Imagines two projections that hold all that a query could want of a table: one of rows, and one
/// of groups.
fn universal(
    viewpoint: &Viewpoint,
    table: &Table,
    query: &WorkloadQuery,
) -> Vec<HypotheticalProjection> {
    let empty = Sketch {
        table: table.id,
        ..Sketch::default()
    };
    let mut rows = empty.clone();
    let mut groups = Sketch {
        is_grouped: true,
        aggregates: aggregates_in(query),
        ..empty.clone()
    };
    groups.aggregates.insert(COUNT.into());
    for column in &table.definition.columns {
        rows.columns.insert(column.id);
        if column.sql_type.is_variable_numeric() || !needs_sort_key(column.sql_type) {
            groups.columns.insert(column.id);
        }
        // A query may sum a column under another name.
        if column.sql_type.is_number() {
            let name = quoted_if_needed(&column.name);
            groups.aggregates.insert(format!("sum({name})"));
        }
    }
    // A call may be about another table, or be one that no projection can keep.
    groups.aggregates.retain(|call| {
        let mut alone = empty.clone();
        alone.aggregates.insert(call.clone());
        alone.imagine(viewpoint, table).is_ok()
    });
    [rows, groups]
        .iter()
        .filter_map(|sketch| sketch.imagine(viewpoint, table).ok())
        .collect()
}

/// Lists the candidates for a workload, with the most promising first.
pub(super) async fn for_workload(
    viewpoint: &Viewpoint,
    workload: &[WorkloadQuery],
    task_count: usize,
) -> Result<Vec<Candidate>> {
    let mut worths = Worths::new();
    for query in workload {
        add_sketches(viewpoint, query, task_count, &mut worths);
        tokio::task::yield_now().await;
    }
    add_merged_sketches(&mut worths);

    let mut candidates = Vec::new();
    for (sketch, _) in by_worth(worths) {
        if candidates.len() == MAX_CANDIDATES {
            break;
        }
        if let Some(table) = viewpoint.catalog.table(sketch.table)
            && let Ok(hypothetical) = sketch.imagine(viewpoint, table)
        {
            candidates.push(Candidate {
                table: table.clone(),
                hypothetical,
                size_bytes: 0,
            });
        }
    }
    Ok(candidates)
}

/// Adds the sketches that would suit each of a query's reads.
fn add_sketches(
    viewpoint: &Viewpoint,
    query: &WorkloadQuery,
    task_count: usize,
    worths: &mut Worths,
) {
    let catalog = &viewpoint.catalog;
    let mut universals = Vec::new();
    for &id in &query.tables {
        if let Some(table) = catalog.table(id)
            && let Some(object) = catalog.objects().get(id)
            && !is_temporary(catalog, object)
            && table.row_count() >= MIN_TABLE_ROWS
        {
            universals.extend(universal(viewpoint, table, query));
        }
    }
    let surveys = query.survey(viewpoint, &universals, task_count);
    let surveys = surveys.unwrap_or_default();
    let query_cost: f64 = surveys.iter().map(|survey| survey.own_cost).sum();
    for survey in &surveys {
        let worth = query.weight * survey.own_cost / query_cost;
        for option in &survey.options {
            let mut projections = universals.iter().map(|hypothetical| &hypothetical.derived);
            let Some(universal) = projections.find(|derived| derived.id == option.projection)
            else {
                continue;
            };
            let used = &option.used_columns;
            for sketch in layouts::for_read(viewpoint, survey, universal, used, task_count) {
                *worths.entry(sketch).or_default() += worth;
            }
        }
    }
}

/// Adds sketches that serve several queries: with all their columns, or with all their aggregates
/// for the same keys. In each family, the best two are merged, then the best three, and so on.
fn add_merged_sketches(worths: &mut Worths) {
    let families = by_worth(worths.clone()).into_group_map_by(|(sketch, _)| sketch.family());
    for family in families.into_values() {
        let mut members = family.into_iter();
        let Some((mut merged, mut merged_worth)) = members.next() else {
            continue;
        };
        for (sketch, worth) in members {
            merged.columns.extend(sketch.columns);
            merged.aggregates.extend(sketch.aggregates);
            merged_worth += worth;
            worths.insert(merged.clone(), merged_worth);
        }
    }
}

/// Sorts sketches, with the greatest worth first.
fn by_worth(worths: Worths) -> impl Iterator<Item = (Sketch, f64)> {
    let sketches = worths.into_iter();
    sketches.sorted_by(|(_, left), (_, right)| right.total_cmp(left))
}
