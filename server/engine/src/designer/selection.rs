//! Picks among the candidates. The aim is the minimum geometric mean of the queries' costs, so that
//! each query counts alike.

use std::collections::{BTreeSet, HashMap};

use covey_planner::optimize::Survey;
use covey_sql::error::{Error, Result};
use covey_storage::catalog::{Catalog, Shape};
use covey_storage::ids::ObjectId;
use itertools::Itertools;

use super::candidates::Candidate;
use super::proposal::{NEW_PROJECTION, Proposal};
use super::workload::WorkloadQuery;
use crate::introspection::pg_catalog::{Class, Viewpoint};
use crate::naming::unused_name;

/// No design saves this share of a query's time.
const FIXED_SHARE: f64 = 0.02;
/// Even the smallest query has this cost.
const FIXED_COST: f64 = 10_000.0;
/// A query that gains less than this from a projection does not count as helped.
const MIN_NOTICED_GAIN: f64 = 1.01;
/// A projection slows every write, so some query must gain at least this by it.
const MIN_GAIN: f64 = 1.15;
/// For the same reason, each projection counts as larger by this share of the budget.
const OVERHEAD_SHARE: f64 = 0.01;
const MAX_NEW_FOR_TABLE: usize = 12;

/// One read of a table.
struct Read {
    /// The cost with the best of the existing projections.
    current_cost: f64,
    /// The cost with each candidate that can serve the read.
    candidate_costs: HashMap<ObjectId, f64>,
}

impl Read {
    fn new(survey: &Survey, candidate_ids: &BTreeSet<ObjectId>) -> Self {
        let mut read = Self {
            current_cost: survey.own_cost,
            candidate_costs: HashMap::new(),
        };
        for option in &survey.options {
            if candidate_ids.contains(&option.projection) {
                read.candidate_costs.insert(option.projection, option.cost);
            } else {
                read.current_cost = read.current_cost.min(option.cost);
            }
        }
        read
    }

    fn cost_with(&self, design: &[&Candidate]) -> f64 {
        design
            .iter()
            .filter_map(|candidate| self.candidate_costs.get(&candidate.id()).copied())
            .fold(self.current_cost, f64::min)
    }
}

struct CostedQuery<'a> {
    query: &'a WorkloadQuery,
    fixed_cost: f64,
    reads: Vec<Read>,
}

impl CostedQuery<'_> {
    fn cost_with(&self, design: &[&Candidate]) -> f64 {
        let read_cost: f64 = self.reads.iter().map(|read| read.cost_with(design)).sum();
        self.fixed_cost + read_cost
    }

    fn can_use(&self, candidate: &Candidate) -> bool {
        let mut reads = self.reads.iter();
        reads.any(|read| read.candidate_costs.contains_key(&candidate.id()))
    }
}

/// A query that a candidate helps.
struct Gain<'a> {
    query: &'a WorkloadQuery,
    /// How many times quicker the query becomes.
    factor: f64,
}

fn is_worth_keeping(gains: &[Gain]) -> bool {
    gains.iter().any(|gain| gain.factor >= MIN_GAIN)
}

pub(super) struct Selection<'a> {
    queries: Vec<CostedQuery<'a>>,
    candidates: &'a [Candidate],
}

impl<'a> Selection<'a> {
    /// `surveys` has the reads of each query of the workload.
    pub(super) fn new(
        workload: &'a [WorkloadQuery],
        surveys: &[Vec<Survey>],
        candidates: &'a [Candidate],
    ) -> Self {
        let candidate_ids = candidates.iter().map(Candidate::id).collect();
        let mut queries = Vec::new();
        for (query, surveys) in workload.iter().zip(surveys) {
            let table_cost: f64 = surveys.iter().map(|survey| survey.own_cost).sum();
            let reads = surveys.iter().map(|read| Read::new(read, &candidate_ids));
            queries.push(CostedQuery {
                query,
                fixed_cost: FIXED_COST + FIXED_SHARE * table_cost,
                reads: reads.collect(),
            });
        }
        Self {
            queries,
            candidates,
        }
    }

    /// Picks the candidates that fit a budget, and describes each.
    pub(super) fn proposals(
        &self,
        budget_bytes: Option<u64>,
        viewpoint: &Viewpoint,
    ) -> Result<Vec<Proposal>> {
        let budget_bytes = budget_bytes.unwrap_or_else(|| self.default_budget(&viewpoint.catalog));
        let design = self.pick(budget_bytes);
        let mut names = BTreeSet::new();
        let mut proposals = Vec::new();
        for (index, candidate) in design.iter().enumerate() {
            let gains = self.gains_within(&design, index);
            proposals.push(describe(viewpoint, candidate, &gains, &mut names)?);
        }
        Ok(proposals)
    }

    /// Gives the bytes of the workload's tables, less what their other projections already take.
    fn default_budget(&self, catalog: &Catalog) -> u64 {
        let ids = self.queries.iter().flat_map(|costed| &costed.query.tables);
        let mut table_bytes = 0_u64;
        let mut derived_bytes = 0;
        for table in ids.unique().filter_map(|&id| catalog.table(id)) {
            table_bytes += table.size_bytes();
            for (_, rows) in catalog.derived(table) {
                derived_bytes += rows.size_bytes();
            }
        }
        table_bytes.saturating_sub(derived_bytes)
    }

    fn pick(&self, budget_bytes: u64) -> Vec<&'a Candidate> {
        let mut design = Vec::new();
        let mut dropped = BTreeSet::new();
        while let Some(best) = self.best_addition(&design, &dropped, budget_bytes) {
            design.push(best);
            // A wider projection may have left an earlier one with nothing to do.
            for index in (0..design.len() - 1).rev() {
                if !is_worth_keeping(&self.gains_within(&design, index)) {
                    dropped.insert(design.remove(index).id());
                }
            }
        }
        design
    }

    /// Finds the candidate that still fits, and that gains the most for its size.
    fn best_addition(
        &self,
        design: &[&Candidate],
        dropped: &BTreeSet<ObjectId>,
        budget_bytes: u64,
    ) -> Option<&'a Candidate> {
        let spent_bytes: u64 = design.iter().map(|chosen| chosen.size_bytes).sum();
        let mut scored = Vec::new();
        for candidate in self.candidates {
            let is_on_same_table = |chosen: &&&Candidate| chosen.table.id == candidate.table.id;
            if candidate.size_bytes > budget_bytes - spent_bytes
                || dropped.contains(&candidate.id())
                || design.iter().filter(is_on_same_table).count() >= MAX_NEW_FOR_TABLE
            {
                continue;
            }
            let gains = self.gains(candidate, design);
            if is_worth_keeping(&gains) {
                let weighted = gains
                    .iter()
                    .map(|gain| gain.query.weight * gain.factor.ln());
                let bytes = candidate.size_bytes as f64 + OVERHEAD_SHARE * budget_bytes as f64;
                scored.push((candidate, weighted.sum::<f64>() / bytes));
            }
        }
        let scored = scored.into_iter();
        let (best, _) = scored.max_by(|(_, left), (_, right)| left.total_cmp(right))?;
        Some(best)
    }

    /// Lists the queries that are quicker with a candidate than with the others alone.
    fn gains(&self, candidate: &Candidate, others: &[&Candidate]) -> Vec<Gain<'a>> {
        let mut with_candidate = others.to_vec();
        with_candidate.push(candidate);
        let mut gains = Vec::new();
        for costed in &self.queries {
            if !costed.can_use(candidate) {
                continue;
            }
            let factor = costed.cost_with(others) / costed.cost_with(&with_candidate);
            if factor > MIN_NOTICED_GAIN {
                let query = costed.query;
                gains.push(Gain { query, factor });
            }
        }
        gains
    }

    /// Lists what one member of a design adds to the rest of it.
    fn gains_within(&self, design: &[&Candidate], index: usize) -> Vec<Gain<'a>> {
        let mut others = design.to_vec();
        let candidate = others.remove(index);
        self.gains(candidate, &others)
    }
}

/// Makes the proposal for a chosen candidate, under a name that it adds to `proposed_names`.
fn describe(
    viewpoint: &Viewpoint,
    candidate: &Candidate,
    gains: &[Gain],
    proposed_names: &mut BTreeSet<String>,
) -> Result<Proposal> {
    let table = &candidate.table;
    let objects = viewpoint.catalog.objects();
    let object = objects.get(table.id);
    let object = object.ok_or_else(|| Error::bug("a table has no object"))?;
    let mut derived = candidate.hypothetical.derived.clone();
    let is_grouped = derived.shape == Shape::Groups;
    let sort_positions = table.definition.positions(&derived.projection.order_by);
    let first_key = sort_positions
        .first()
        .map(|&position| table.definition.columns[position].name.as_str());

    let stem = match first_key {
        Some(key) => format!("{}_{key}", table.name),
        None => table.name.clone(),
    };
    let is_taken = |name: &str| {
        let owner = viewpoint.context().projection_owner(object.parent, name);
        proposed_names.contains(name)
            || owner.is_some()
            || objects.named(object.parent, name).is_some()
    };
    let suffix = if is_grouped { "totals" } else { "sorted" };
    derived.projection.name = unused_name(&stem, suffix, is_taken);
    proposed_names.insert(derived.projection.name.clone());

    let reason = if is_grouped {
        let group_count = candidate.hypothetical.row_count;
        let row_count = table.row_count();
        format!("keeps about {group_count:.0} groups of {row_count} rows")
    } else {
        let column_count = derived.columns.len();
        let key = first_key.unwrap_or("none");
        format!("keeps {column_count} columns, sorted on {key}")
    };
    let log_sum: f64 = gains.iter().map(|gain| gain.factor.ln()).sum();
    Ok(Proposal {
        kind: NEW_PROJECTION,
        table: table.id,
        table_name: Some(viewpoint.full_name(Class::Stored(object))),
        ddl: Some(viewpoint.projection_definition(object, &table.definition, &derived)?),
        queries: gains.iter().map(|gain| gain.query.text.clone()).collect(),
        gain: Some((log_sum / gains.len().max(1) as f64).exp()),
        size_bytes: Some(candidate.size_bytes),
        reason,
    })
}
