//! Puts generated queries to PostgreSQL and to covey, and cuts each difference down to a small
//! case.
//!
//! Nothing is excused: the two must give the same rows, in the same order of their sort keys, or
//! the same SQLSTATE.

mod answer;
mod designs;
mod grammar;
mod pair;
mod query;
mod tables;

use anyhow::Result;
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tokio_postgres::Config;

use self::answer::{Answer, answer};
use self::pair::{Difference, Pair, set_up_postgresql};
use self::query::Part;
use self::tables::Statement;
use crate::Target;

const EXPLAINED_ONE_IN: usize = 5;

/// The results so far. Each count is of runs: one query on one target.
#[derive(Debug, Default)]
pub struct Comparison {
    pub same_rows: usize,
    /// The runs among `same_rows` whose order was checked too.
    pub same_order: usize,
    pub same_error: usize,
    pub plans: Plans,
    /// Each difference that was found, as the text of an `.slt` file.
    pub differences: Vec<String>,
}

/// What the plans that were looked at do, which shows that the queries reach those parts of the
/// planner.
#[derive(Debug, Default)]
pub struct Plans {
    pub seen: usize,
    pub reading_derived_projection: usize,
    pub aggregating_below_join: usize,
    pub distributed_unforced: usize,
}

/// What one seed makes.
struct Case {
    seed: u64,
    set_up: Vec<Statement>,
    queries: Vec<Part>,
    /// PostgreSQL's answer to each query.
    expected: Vec<Answer>,
}

impl Comparison {
    /// Makes tables and views anew on every server, from the seed, and asks each of them the same
    /// queries.
    pub async fn run(
        &mut self,
        postgresql: &Config,
        targets: &[Target],
        seed: u64,
        query_count: usize,
    ) -> Result<()> {
        let mut rng = StdRng::seed_from_u64(seed);
        let set_up = tables::set_up(&mut rng);
        let queries: Vec<_> = (0..query_count).map(|_| Part::query(&mut rng)).collect();
        let postgresql = crate::connect(postgresql).await?;
        postgresql.batch_execute("SET jit = off").await?;
        set_up_postgresql(&postgresql, &set_up).await?;
        let mut expected = Vec::new();
        for query in &queries {
            expected.push(answer(&postgresql, &query.to_string()).await?);
        }
        let case = Case {
            seed,
            set_up,
            queries,
            expected,
        };

        for target in targets {
            let server = &target.servers[seed as usize % target.servers.len()];
            let mut pair = Pair::connect(&postgresql, server, target.is_forced).await?;
            self.run_on(&mut pair, target, &case).await?;
        }
        Ok(())
    }

    async fn run_on(&mut self, pair: &mut Pair<'_>, target: &Target, case: &Case) -> Result<()> {
        pair.set_up_covey(&case.set_up).await?;
        for query in case.queries.iter().step_by(EXPLAINED_ONE_IN) {
            let plan = pair.explain(query).await?;
            self.plans.add(&plan.to_string(), target.is_forced);
        }
        for (query, expected) in case.queries.iter().zip(&case.expected) {
            let found = pair.ask_covey(query).await?;
            let sort_keys = query.sort_keys();
            if !found.agrees_with(expected, &sort_keys) {
                let difference = Difference {
                    query: query.clone(),
                    expected: pair.ask_postgresql(query).await?,
                    found,
                };
                self.add_difference(pair, target, case, difference).await?;
            } else if found.sqlstate().is_some() {
                self.same_error += 1;
            } else {
                self.same_rows += 1;
                if !sort_keys.is_empty() {
                    self.same_order += 1;
                }
            }
        }
        Ok(())
    }

    /// Cuts a difference down, and records it as an `.slt` file.
    async fn add_difference(
        &mut self,
        pair: &mut Pair<'_>,
        target: &Target,
        case: &Case,
        difference: Difference,
    ) -> Result<()> {
        let mut difference = pair.reduce_query(difference).await?;
        let mut text = format!(
            "# Seed {}, {} nodes, forced: {}\n",
            case.seed,
            target.servers.len(),
            target.is_forced
        );
        // Cutting down the tables takes long, so it is done only for a run's first difference.
        if self.differences.is_empty() {
            for statement in pair.reduce_set_up(&case.set_up, &mut difference).await? {
                text += &format!("statement ok\n{}\n\n", statement.for_covey());
            }
            pair.set_up(&case.set_up).await?;
        }
        let found = difference.found.to_string().replace('\n', "\n# ");
        let query = pair.covey_text(&difference.query);
        let expected = difference.expected;
        text += &format!("# covey gave:\n# {found}\nquery T\n{query}\n----\n{expected}\n");
        self.differences.push(text);
        Ok(())
    }
}

impl Plans {
    fn add(&mut self, plan: &str, is_forced: bool) {
        self.seen += 1;
        if plan.contains("_derived") {
            self.reading_derived_projection += 1;
        }
        if has_aggregate_below_join(plan) {
            self.aggregating_below_join += 1;
        }
        if !is_forced && plan.contains("Gather from") {
            self.distributed_unforced += 1;
        }
    }
}

fn has_aggregate_below_join(plan: &str) -> bool {
    let depth = |line: &str| line.len() - line.trim_start().len();
    let lines = plan.lines().collect_vec();
    for join in lines.iter().positions(|line| line.contains("Join on")) {
        let mut below = lines[join + 1..]
            .iter()
            .take_while(|line| depth(line) > depth(lines[join]));
        if below.any(|line| line.contains("Aggregate by")) {
            return true;
        }
    }
    false
}

/// One of the choices, each as likely as any other.
fn pick<T: Copy>(rng: &mut StdRng, choices: &[T]) -> T {
    choices[rng.random_range(..choices.len())]
}
