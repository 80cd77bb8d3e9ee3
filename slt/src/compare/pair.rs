//! PostgreSQL and covey side by side, on which a difference is cut down until it is small.

use std::ops::Range;

use anyhow::{Context, Result};
use tokio_postgres::{Client, Config};

use super::answer::{Answer, answer};
use super::query::Part;
use super::tables::{CLEAR, MARK_EPOCH, Statement};

/// A query to which the two servers' answers differ.
pub(super) struct Difference {
    pub(super) query: Part,
    pub(super) expected: Answer,
    pub(super) found: Answer,
}

pub(super) struct Pair<'a> {
    postgresql: &'a Client,
    covey: Client,
    /// The `AT EPOCH` clause that comes before covey's queries, if the set-up has marked an epoch.
    at_epoch: String,
}

pub(super) async fn set_up_postgresql(postgresql: &Client, statements: &[Statement]) -> Result<()> {
    postgresql.batch_execute(CLEAR).await?;
    for Statement { standard, .. } in statements {
        postgresql
            .batch_execute(standard)
            .await
            .with_context(|| standard.clone())?;
    }
    Ok(())
}

impl<'a> Pair<'a> {
    pub(super) async fn connect(
        postgresql: &'a Client,
        covey: &Config,
        is_forced: bool,
    ) -> Result<Self> {
        let covey = crate::connect(covey).await?;
        let set_forced = format!("SET covey.force_distributed = {is_forced}");
        covey.batch_execute(&set_forced).await?;
        // A query that hangs is then one more difference.
        covey.batch_execute("SET statement_timeout = '60s'").await?;
        Ok(Self {
            postgresql,
            covey,
            at_epoch: String::new(),
        })
    }

    pub(super) async fn set_up(&mut self, statements: &[Statement]) -> Result<()> {
        set_up_postgresql(self.postgresql, statements).await?;
        self.set_up_covey(statements).await
    }

    pub(super) async fn set_up_covey(&mut self, statements: &[Statement]) -> Result<()> {
        self.covey.batch_execute(CLEAR).await?;
        self.at_epoch.clear();
        for statement in statements {
            if statement.extension == MARK_EPOCH {
                let epoch: i64 = self.covey.query_one(MARK_EPOCH, &[]).await?.get(0);
                self.at_epoch = format!("AT EPOCH {epoch} ");
            }
            let text = statement.for_covey();
            self.covey.batch_execute(&text).await.context(text)?;
        }
        Ok(())
    }

    /// A query as it is put to covey.
    pub(super) fn covey_text(&self, query: &Part) -> String {
        format!("{}{query}", self.at_epoch)
    }

    pub(super) async fn ask_covey(&self, query: &Part) -> Result<Answer> {
        answer(&self.covey, &self.covey_text(query)).await
    }

    pub(super) async fn ask_postgresql(&self, query: &Part) -> Result<Answer> {
        answer(self.postgresql, &query.to_string()).await
    }

    pub(super) async fn explain(&self, query: &Part) -> Result<Answer> {
        answer(&self.covey, &format!("EXPLAIN {}", self.covey_text(query))).await
    }

    /// The difference for `query`, if the servers differ in the way that they did `before`. Other
    /// ways do not count, since a cut may make a query invalid.
    async fn difference_like(
        &self,
        before: &Difference,
        query: &Part,
    ) -> Result<Option<Difference>> {
        let expected = self.ask_postgresql(query).await?;
        if expected.sqlstate() != before.expected.sqlstate() {
            return Ok(None);
        }
        let found = self.ask_covey(query).await?;
        if found.sqlstate() != before.found.sqlstate()
            || found.agrees_with(&expected, &query.sort_keys())
        {
            return Ok(None);
        }
        Ok(Some(Difference {
            query: query.clone(),
            expected,
            found,
        }))
    }

    /// Cuts a query down for as long as the servers still differ.
    pub(super) async fn reduce_query(&self, mut difference: Difference) -> Result<Difference> {
        let mut candidates = difference.query.smaller().into_iter();
        while let Some(smaller) = candidates.next() {
            if let Some(found) = self.difference_like(&difference, &smaller).await? {
                candidates = smaller.smaller().into_iter();
                difference = found;
            }
        }
        Ok(difference)
    }

    /// Leaves ever shorter runs of statements out of a set-up, for as long as the servers still
    /// differ.
    pub(super) async fn reduce_set_up(
        &mut self,
        set_up: &[Statement],
        difference: &mut Difference,
    ) -> Result<Vec<Statement>> {
        let mut set_up = set_up.to_vec();
        for length in [32, 8, 2, 1] {
            for start in (0..set_up.len()).step_by(length).rev() {
                let fewer = without(&set_up, start..start + length);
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

/// A set-up without a run of its statements, but for those that are essential.
fn without(set_up: &[Statement], left_out: Range<usize>) -> Vec<Statement> {
    let mut kept = Vec::new();
    for (index, statement) in set_up.iter().enumerate() {
        if !left_out.contains(&index) || statement.is_essential() {
            kept.push(statement.clone());
        }
    }
    kept
}
