//! Puts generated queries to PostgreSQL and to covey, and cuts each difference down to a small case.

mod answer;
mod designs;
mod grammar;
mod query;
mod tables;

use answer::{Answer, Rows, answer};
use anyhow::{Context, Result};
use itertools::Itertools;
use query::Part;
use rand::SeedableRng;
use rand::rngs::StdRng;
use tables::{MARK_EPOCH, Statement, TABLES};
use tokio_postgres::{Client, Config};

use crate::Target;

const EXPLAINED_ONE_IN: usize = 10;

#[derive(Debug, Default)]
pub struct Comparison {
    pub agreed: usize,
    /// PostgreSQL gave an error.
    pub unjudged: usize,
    /// covey said that it lacks a feature, or met a value out of range, as another plan may.
    pub refused: usize,
    /// Of the queries whose plans were looked at, those that read another projection than the superprojection.
    pub derived: usize,
    /// Each is the text of an `.slt` file.
    pub differences: Vec<String>,
}

enum Verdict {
    Agreed,
    Unjudged,
    Refused,
    Differs { expected: Rows, found: Answer },
}

struct Pair<'a> {
    postgresql: &'a Client,
    covey: Client,
    /// What comes before covey's queries.
    moment: String,
}

/// Makes the tables `t1`, `t2` and `t3` anew on every server, from the seed, and asks each of them the same queries.
pub async fn compare(postgresql: &Config, targets: &[Target], seed: u64, query_count: usize) -> Result<Comparison> {
    let (mut rng, mut comparison) = (StdRng::seed_from_u64(seed), Comparison::default());
    let set_up = tables::set_up(&mut rng);
    let queries: Vec<_> = (0..query_count).map(|_| Part::query(&mut rng)).collect();
    let postgresql = crate::connect(postgresql).await?;
    postgresql.batch_execute("SET jit = off").await?;
    for target in targets {
        let covey = crate::connect(&target.servers[seed as usize % target.servers.len()]).await?;
        covey.batch_execute(&format!("SET covey.force_distributed = {}", target.is_forced)).await?;
        let mut pair = Pair { postgresql: &postgresql, covey, moment: String::new() };
        pair.set_up(&set_up).await?;
        for query in queries.iter().step_by(EXPLAINED_ONE_IN) {
            let plan = answer(&pair.covey, &format!("EXPLAIN {}{query}", pair.moment)).await?;
            comparison.derived += usize::from(plan.is_ok_and(|plan| plan.to_string().contains("_derived")));
        }
        for query in &queries {
            match pair.judge(query).await? {
                Verdict::Agreed => comparison.agreed += 1,
                Verdict::Unjudged => comparison.unjudged += 1,
                Verdict::Refused => comparison.refused += 1,
                Verdict::Differs { expected, found } => {
                    comparison.differences.push(pair.reduce(set_up.clone(), query.clone(), expected, found).await?);
                    pair.set_up(&set_up).await?;
                }
            }
        }
    }
    Ok(comparison)
}

impl Pair<'_> {
    async fn set_up(&mut self, statements: &[Statement]) -> Result<()> {
        let clear = format!("DROP TABLE IF EXISTS {}; RESET TimeZone", TABLES.join(", "));
        self.postgresql.batch_execute(&clear).await?;
        self.covey.batch_execute(&clear).await?;
        self.moment.clear();
        for Statement { standard, extension } in statements {
            if extension == MARK_EPOCH {
                self.moment = format!("AT EPOCH {} ", self.covey.query_one(MARK_EPOCH, &[]).await?.get::<_, i64>(0));
            }
            self.postgresql.batch_execute(standard).await?;
            let text = format!("{standard} {extension}");
            self.covey.batch_execute(&text).await.context(text)?;
        }
        Ok(())
    }

    async fn judge(&self, query: &Part) -> Result<Verdict> {
        let query = query.to_string();
        let Ok(expected) = answer(self.postgresql, &query).await? else { return Ok(Verdict::Unjudged) };
        Ok(match answer(&self.covey, &format!("{}{query}", self.moment)).await? {
            Ok(rows) if rows.agree_with(&expected) => Verdict::Agreed,
            Err(error) if error.starts_with("22") || error.starts_with("0A") => Verdict::Refused,
            found => Verdict::Differs { expected, found },
        })
    }

    async fn reduce(
        &mut self,
        mut set_up: Vec<Statement>,
        mut query: Part,
        mut expected: Rows,
        mut found: Answer,
    ) -> Result<String> {
        let mut candidates = query.smaller().into_iter();
        while let Some(smaller) = candidates.next() {
            if let Verdict::Differs { expected: right, found: wrong } = self.judge(&smaller).await? {
                (candidates, query, expected, found) = (smaller.smaller().into_iter(), smaller, right, wrong);
            }
        }
        for length in [32, 8, 2, 1] {
            for start in (0..set_up.len()).step_by(length).rev() {
                let is_kept = |place: usize| {
                    !(start..start + length).contains(&place)
                        || set_up[place].standard.starts_with("CREATE")
                        || set_up[place].extension == MARK_EPOCH
                };
                let fewer = (0..set_up.len()).filter(|&place| is_kept(place)).map(|place| set_up[place].clone());
                let fewer = fewer.collect_vec();
                self.set_up(&fewer).await?;
                if let Verdict::Differs { expected: right, found: wrong } = self.judge(&query).await? {
                    (set_up, expected, found) = (fewer, right, wrong);
                }
            }
        }
        let mut statements =
            set_up.iter().map(|each| format!("statement ok\n{} {}\n\n", each.standard, each.extension));
        let (statements, types) = (statements.join(""), &expected.types);
        Ok(format!(
            "{statements}# covey gave {found:?}\n# {types:?}\nquery T rowsort\n{}{query}\n----\n{expected}\n",
            self.moment
        ))
    }
}
