//! Puts generated queries to PostgreSQL and to covey, and cuts each difference down to a small case.
//!
//! Nothing is excused: the two must give the same rows, in the same order of their sort keys, or the same SQLSTATE.

mod answer;
mod designs;
mod grammar;
mod query;
mod tables;

use answer::{Answer, answer};
use anyhow::{Context, Result};
use itertools::Itertools;
use query::Part;
use rand::SeedableRng;
use rand::rngs::StdRng;
use tables::{CLEAR, MARK_EPOCH, Statement};
use tokio_postgres::{Client, Config};

use crate::Target;

const EXPLAINED_ONE_IN: usize = 5;

/// Each count is of runs: one query on one target.
#[derive(Debug, Default)]
pub struct Comparison {
    pub same_rows: usize,
    /// Of those, the runs whose order was checked too.
    pub same_order: usize,
    pub same_error: usize,
    pub plans: Plans,
    /// Each is the text of an `.slt` file.
    pub differences: Vec<String>,
}

/// What the plans that were looked at do, which shows that the queries reach those parts of the planner.
#[derive(Debug, Default)]
pub struct Plans {
    pub seen: usize,
    pub reading_derived_projection: usize,
    pub aggregating_below_join: usize,
    pub distributed_unforced: usize,
}

/// Where the two servers' answers differ.
struct Difference {
    query: Part,
    expected: Answer,
    found: Answer,
}

struct Pair<'a> {
    postgresql: &'a Client,
    covey: Client,
    /// What comes before covey's queries.
    moment: String,
}

impl Comparison {
    /// Makes tables and views anew on every server, from the seed, and asks each of them the same queries.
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
        let mut answers = Vec::new();
        for query in &queries {
            answers.push(answer(&postgresql, &query.to_string()).await?);
        }

        for target in targets {
            let covey =
                crate::connect(&target.servers[seed as usize % target.servers.len()]).await?;
            covey
                .batch_execute(&format!(
                    "SET covey.force_distributed = {}",
                    target.is_forced
                ))
                .await?;
            // A query that hangs is then one more difference.
            covey.batch_execute("SET statement_timeout = '60s'").await?;
            let mut pair = Pair {
                postgresql: &postgresql,
                covey,
                moment: String::new(),
            };
            pair.set_up_covey(&set_up).await?;
            for query in queries.iter().step_by(EXPLAINED_ONE_IN) {
                let plan = answer(&pair.covey, &format!("EXPLAIN {}{query}", pair.moment)).await?;
                self.plans.add(&plan.to_string(), target.is_forced);
            }
            for (query, expected) in queries.iter().zip(&answers) {
                let found = pair.ask_covey(query).await?;
                let sort_keys = query.sort_keys();
                if !found.agrees_with(expected, &sort_keys) {
                    let expected = answer(&postgresql, &query.to_string()).await?;
                    let mut difference = pair
                        .reduce_query(Difference {
                            query: query.clone(),
                            expected,
                            found,
                        })
                        .await?;
                    let mut case = format!(
                        "# Seed {seed}, {} nodes, forced: {}\n",
                        target.servers.len(),
                        target.is_forced
                    );
                    // Cutting down the tables takes long, so it is done only for a run's first difference.
                    if self.differences.is_empty() {
                        for Statement {
                            standard,
                            extension,
                        } in pair.reduce_set_up(&set_up, &mut difference).await?
                        {
                            case += &format!("statement ok\n{standard} {extension}\n\n");
                        }
                        pair.set_up(&set_up).await?;
                    }
                    let Difference {
                        query,
                        expected,
                        found,
                    } = difference;
                    let found = found.to_string().replace('\n', "\n# ");
                    case += &format!(
                        "# covey gave:\n# {found}\nquery T\n{}{query}\n----\n{expected}\n",
                        pair.moment
                    );
                    self.differences.push(case);
                } else if found.sqlstate().is_some() {
                    self.same_error += 1;
                } else {
                    self.same_rows += 1;
                    self.same_order += usize::from(!sort_keys.is_empty());
                }
            }
        }
        Ok(())
    }
}

impl Plans {
    fn add(&mut self, plan: &str, is_forced: bool) {
        let depth = |line: &str| line.len() - line.trim_start().len();
        let lines = plan.lines().collect_vec();
        let has_aggregate_below = |join: usize| {
            let mut below = lines[join + 1..]
                .iter()
                .take_while(|line| depth(line) > depth(lines[join]));
            below.any(|line| line.contains("Aggregate by"))
        };
        let mut joins = lines.iter().positions(|line| line.contains("Join on"));
        self.seen += 1;
        self.reading_derived_projection += usize::from(plan.contains("_derived"));
        self.aggregating_below_join += usize::from(joins.any(has_aggregate_below));
        self.distributed_unforced += usize::from(!is_forced && plan.contains("Gather from"));
    }
}

async fn set_up_postgresql(postgresql: &Client, statements: &[Statement]) -> Result<()> {
    postgresql.batch_execute(CLEAR).await?;
    for Statement { standard, .. } in statements {
        postgresql
            .batch_execute(standard)
            .await
            .with_context(|| standard.clone())?;
    }
    Ok(())
}

impl Pair<'_> {
    async fn set_up(&mut self, statements: &[Statement]) -> Result<()> {
        set_up_postgresql(self.postgresql, statements).await?;
        self.set_up_covey(statements).await
    }

    async fn set_up_covey(&mut self, statements: &[Statement]) -> Result<()> {
        self.covey.batch_execute(CLEAR).await?;
        self.moment.clear();
        for Statement {
            standard,
            extension,
        } in statements
        {
            if extension == MARK_EPOCH {
                self.moment = format!(
                    "AT EPOCH {} ",
                    self.covey
                        .query_one(MARK_EPOCH, &[])
                        .await?
                        .get::<_, i64>(0)
                );
            }
            let text = format!("{standard} {extension}");
            self.covey.batch_execute(&text).await.context(text)?;
        }
        Ok(())
    }

    async fn ask_covey(&self, query: &Part) -> Result<Answer> {
        answer(&self.covey, &format!("{}{query}", self.moment)).await
    }

    /// `None` unless the servers differ in the way that they did before, since a cut may make a query invalid.
    async fn difference_like(
        &self,
        before: &Difference,
        query: &Part,
    ) -> Result<Option<Difference>> {
        let expected = answer(self.postgresql, &query.to_string()).await?;
        if expected.sqlstate() != before.expected.sqlstate() {
            return Ok(None);
        }
        let found = self.ask_covey(query).await?;
        let is_alike = found.sqlstate() == before.found.sqlstate()
            && !found.agrees_with(&expected, &query.sort_keys());
        Ok(is_alike.then(|| Difference {
            query: query.clone(),
            expected,
            found,
        }))
    }

    async fn reduce_query(&self, mut difference: Difference) -> Result<Difference> {
        let mut candidates = difference.query.smaller().into_iter();
        while let Some(smaller) = candidates.next() {
            if let Some(found) = self.difference_like(&difference, &smaller).await? {
                candidates = smaller.smaller().into_iter();
                difference = found;
            }
        }
        Ok(difference)
    }

    async fn reduce_set_up(
        &mut self,
        set_up: &[Statement],
        difference: &mut Difference,
    ) -> Result<Vec<Statement>> {
        let mut set_up = set_up.to_vec();
        for length in [32, 8, 2, 1] {
            for start in (0..set_up.len()).step_by(length).rev() {
                let is_kept = |place: usize| {
                    !(start..start + length).contains(&place)
                        || set_up[place].standard.starts_with("CREATE")
                        || set_up[place].extension == MARK_EPOCH
                };
                let fewer = (0..set_up.len())
                    .filter(|&place| is_kept(place))
                    .map(|place| set_up[place].clone());
                let fewer = fewer.collect_vec();
                if fewer.len() == set_up.len() {
                    continue;
                }
                self.set_up(&fewer).await?;
                if let Some(found) = self.difference_like(difference, &difference.query).await? {
                    set_up = fewer;
                    *difference = found;
                }
            }
        }
        Ok(set_up)
    }
}
