//! Picks among the candidates. The aim is the least geometric mean of the queries' costs, so that each counts alike.

use std::collections::{BTreeSet, HashMap};

use covey_planner::optimize::Survey;
use covey_sql::error::{Error, Result};
use covey_storage::catalog::Shape;
use covey_storage::ids::ObjectId;
use itertools::Itertools;

use super::candidates::Candidate;
use super::workload::Asked;
use super::{NEW_PROJECTION, Proposal};
use crate::naming::made_name;
use crate::pg_catalog::Viewpoint;

/// A share of every query's time that no design saves, and a least cost for the smallest.
const FIXED_SHARE: f64 = 0.02;
const FIXED_COST: f64 = 10_000.0;
/// A projection slows every write, so some query must gain at least this by it.
const LEAST_GAIN: f64 = 1.15;
/// For the same reason each counts as this much larger, as a share of the budget.
const OVERHEAD_SHARE: f64 = 0.01;
const MAX_NEW_FOR_TABLE: usize = 12;

/// One read of a table: what it costs now, and with each candidate that can serve it.
struct Read {
    cost: f64,
    options: HashMap<ObjectId, f64>,
}

struct Costed<'a> {
    query: &'a Asked,
    fixed: f64,
    reads: Vec<Read>,
}

impl Costed<'_> {
    fn cost(&self, chosen: &[&Candidate]) -> f64 {
        let least = |read: &Read| {
            chosen
                .iter()
                .filter_map(|own| read.options.get(&own.imagined.derived.id))
                .fold(read.cost, |a, &b| a.min(b))
        };
        self.fixed + self.reads.iter().map(least).sum::<f64>()
    }
}

pub(super) struct Selection<'a> {
    queries: Vec<Costed<'a>>,
    candidates: &'a [Candidate],
}

impl<'a> Selection<'a> {
    pub(super) fn new(
        workload: &'a [Asked],
        surveys: &[Vec<Survey>],
        candidates: &'a [Candidate],
    ) -> Self {
        let imagined: BTreeSet<_> = candidates
            .iter()
            .map(|candidate| candidate.imagined.derived.id)
            .collect();
        let read = |survey: &Survey| {
            let (options, real): (HashMap<_, _>, HashMap<_, _>) = survey
                .options
                .iter()
                .map(|option| (option.projection, option.cost))
                .partition(|(id, _)| imagined.contains(id));
            Read {
                cost: real.into_values().fold(survey.own_cost, f64::min),
                options,
            }
        };
        let costed = |(query, surveys): (&'a Asked, &Vec<Survey>)| Costed {
            query,
            fixed: FIXED_COST
                + FIXED_SHARE * surveys.iter().map(|survey| survey.own_cost).sum::<f64>(),
            reads: surveys.iter().map(read).collect(),
        };
        Self {
            queries: workload.iter().zip(surveys).map(costed).collect(),
            candidates,
        }
    }

    /// The queries that are quicker with the candidate than with the others alone, and by how many times.
    fn gains(&self, candidate: &Candidate, others: &[&Candidate]) -> Vec<(&'a Asked, f64)> {
        let (id, with) = (
            candidate.imagined.derived.id,
            [others, &[candidate]].concat(),
        );
        let served = self.queries.iter().filter(|costed| {
            costed
                .reads
                .iter()
                .any(|read| read.options.contains_key(&id))
        });
        served
            .map(|costed| (costed.query, costed.cost(others) / costed.cost(&with)))
            .filter(|(_, gain)| *gain > 1.01)
            .collect()
    }

    fn pick(&self, budget_bytes: u64) -> Vec<&'a Candidate> {
        let (mut chosen, mut dropped) = (Vec::<&Candidate>::new(), BTreeSet::new());
        let is_needed = |gains: &[(&Asked, f64)]| gains.iter().any(|(_, gain)| *gain >= LEAST_GAIN);
        loop {
            let left_bytes = budget_bytes - chosen.iter().map(|own| own.size_bytes).sum::<u64>();
            let fits = |candidate: &&Candidate| {
                candidate.size_bytes <= left_bytes
                    && !dropped.contains(&candidate.imagined.derived.id)
                    && chosen
                        .iter()
                        .filter(|own| own.table.id == candidate.table.id)
                        .count()
                        < MAX_NEW_FOR_TABLE
            };
            let worth = |candidate: &'a Candidate| {
                let gains =
                    Some(self.gains(candidate, &chosen)).filter(|gains| is_needed(gains))?;
                let total: f64 = gains
                    .iter()
                    .map(|(query, gain)| query.weight * gain.ln())
                    .sum();
                Some((
                    total / (candidate.size_bytes as f64 + OVERHEAD_SHARE * budget_bytes as f64),
                    candidate,
                ))
            };
            let Some((_, best)) = self
                .candidates
                .iter()
                .filter(fits)
                .filter_map(worth)
                .max_by(|a, b| a.0.total_cmp(&b.0))
            else {
                return chosen;
            };
            chosen.push(best);
            // A wider one may have left an earlier one with nothing to do.
            for place in (0..chosen.len() - 1).rev() {
                if !is_needed(&self.gains(
                    chosen[place],
                    &[&chosen[..place], &chosen[place + 1..]].concat(),
                )) {
                    dropped.insert(chosen.remove(place).imagined.derived.id);
                }
            }
        }
    }

    pub(super) fn within(
        &self,
        budget_bytes: Option<u64>,
        viewpoint: &Viewpoint,
    ) -> Result<Vec<Proposal>> {
        let catalog = &viewpoint.catalog;
        let tables = self
            .queries
            .iter()
            .flat_map(|costed| &costed.query.tables)
            .unique()
            .filter_map(|&id| catalog.table(id));
        let (own, derived) = tables.fold((0, 0), |(own, derived), table| {
            (
                own + table.size_bytes(),
                derived
                    + catalog
                        .derived(table)
                        .map(|(_, rows)| rows.size_bytes())
                        .sum::<u64>(),
            )
        });
        let (chosen, mut names) = (
            self.pick(budget_bytes.unwrap_or(own.saturating_sub(derived))),
            BTreeSet::new(),
        );
        let mut proposals = Vec::new();
        for (place, candidate) in chosen.iter().enumerate() {
            let (table, mut derived) = (&candidate.table, candidate.imagined.derived.clone());
            let object = catalog
                .objects()
                .get(table.id)
                .ok_or_else(|| Error::bug("a table has no object"))?;
            let first_key = table
                .definition
                .positions(&derived.projection.order_by)
                .first()
                .map(|&own| &table.definition.columns[own].name);
            let (suffix, reason) = match (derived.shape == Shape::Groups, first_key) {
                (true, _) => (
                    "totals",
                    format!(
                        "keeps about {:.0} groups of {} rows",
                        candidate.imagined.row_count,
                        table.row_count()
                    ),
                ),
                (false, key) => (
                    "sorted",
                    format!(
                        "keeps {} columns, sorted on {}",
                        derived.columns.len(),
                        key.map_or("none", |own| own)
                    ),
                ),
            };
            derived.projection.name = made_name(
                &[Some(&table.name), first_key]
                    .into_iter()
                    .flatten()
                    .join("_"),
                suffix,
                |name| {
                    names.contains(name)
                        || catalog.objects().named(object.parent, name).is_some()
                        || viewpoint
                            .context()
                            .projection_owner(object.parent, name)
                            .is_some()
                },
            );
            names.insert(derived.projection.name.clone());
            let gains = self.gains(
                candidate,
                &[&chosen[..place], &chosen[place + 1..]].concat(),
            );
            proposals.push(Proposal {
                kind: NEW_PROJECTION,
                table: table.id,
                table_name: candidate.table_name(viewpoint),
                ddl: Some(viewpoint.projection_definition(object, &table.definition, &derived)?),
                gain: Some(
                    (gains.iter().map(|(_, gain)| gain.ln()).sum::<f64>()
                        / gains.len().max(1) as f64)
                        .exp(),
                ),
                queries: gains
                    .into_iter()
                    .map(|(query, _)| query.text.clone())
                    .collect(),
                size_bytes: Some(candidate.size_bytes),
                reason,
            });
        }
        Ok(proposals)
    }
}
