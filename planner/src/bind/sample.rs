//! Binds `TABLESAMPLE`. Both methods pick each row by itself, by a hash of its id and the seed.

use std::sync::Arc;

use covey_exec::functions::hash::HASH;
use covey_sql::ast::{self, Sample};
use covey_sql::error::{Error, Result, bail};
use covey_sql::types::SqlType;
use covey_storage::catalog::Table;
use datafusion::logical_expr::{Expr, lit};
use datafusion::scalar::ScalarValue;

use super::expr::Typed;
use super::scan::Nullability;
use super::{Binder, Bound};
use crate::plan::build;

/// Makes a predicate that holds for this fraction of all hashes, which have 32 bits.
pub(super) fn hash_in_fraction(hash: Expr, fraction: f64) -> Expr {
    hash.lt(lit((fraction * 2_f64.powi(32)) as i64))
}

fn seed_of(sample: &Sample) -> Result<String> {
    match &sample.seed {
        None => Ok(rand::random::<u64>().to_string()),
        Some(ast::Expr::Number(digits)) => Ok(digits.clone()),
        Some(_) => Err(Error::unsupported(
            "REPEATABLE with a seed that is not a number",
        )),
    }
}

impl Binder<'_> {
    pub(super) fn sampled_rows(&mut self, table: &Arc<Table>, sample: &Sample) -> Result<Bound> {
        let percentage = self.sample_percentage(sample)?;
        let seed = seed_of(sample)?;
        let (Bound { plan, columns }, locators) =
            self.located_rows(table, Nullability::Declared)?;
        let hashed = [locators.row_id.typed(), Typed::text(seed)];
        let hash = Typed::call(&HASH, hashed, SqlType::BigInt).expr;
        let plan = build::filter(plan, vec![hash_in_fraction(hash, percentage / 100.0)])?;
        Ok(Bound { plan, columns })
    }

    fn sample_percentage(&mut self, sample: &Sample) -> Result<f64> {
        let is_known_method = matches!(sample.method.last(), "system" | "bernoulli");
        if !is_known_method || sample.args.len() != 1 {
            bail!(
                UNDEFINED_OBJECT,
                "the methods of TABLESAMPLE are BERNOULLI and SYSTEM"
            );
        }
        let argument = self.expr_without_row("TABLESAMPLE", &sample.args[0])?;
        let argument = self.argument_of("TABLESAMPLE", argument, SqlType::Double)?;
        match argument.as_literal() {
            Some(&ScalarValue::Float64(Some(percentage @ 0.0..=100.0))) => Ok(percentage),
            Some(_) if self.is_describing() => Ok(100.0),
            Some(_) => bail!(
                INVALID_TABLESAMPLE_ARGUMENT,
                "sample percentage must be between 0 and 100"
            ),
            None => Err(Error::unsupported(
                "TABLESAMPLE with a percentage that is not a constant",
            )),
        }
    }
}
