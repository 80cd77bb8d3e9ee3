//! Builds aggregates, whether they are grouped or go over a window. Each is made of parts that
//! skip a row whose first argument is NULL.

mod collecting;
mod declarations;
mod grouped;
mod hypothetical;
mod min_max;
mod numbers;
mod parts;

use covey_sql::error::{Result, bail};
use covey_sql::types::SqlType;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Expr, lit};

use self::collecting::COLLECTING;
use self::declarations::Body;
pub(super) use self::declarations::{is_aggregate, of_any_type, result_type, signatures};
pub(super) use self::grouped::check_count_has_star;
use self::min_max::{has_min_max, min_or_max, needs_sort_key};
use self::parts::Parts;
use super::no_such_call;
use crate::bind::Binder;
use crate::bind::expr::Typed;
use crate::bind::expr::coerce::only_if;

/// What a call says of the rows that it takes.
#[derive(Default)]
pub(in crate::bind) struct Rows {
    pub(in crate::bind) args: Vec<Typed>,
    /// The condition of `FILTER`.
    pub(in crate::bind) condition: Option<Expr>,
    /// Each sort key comes with whether it is ascending, and whether it has NULLs first.
    pub(in crate::bind) order: Vec<(Typed, (bool, bool))>,
    pub(in crate::bind) is_distinct: bool,
    /// A call with `WITHIN GROUP` has direct arguments, which are computed once for each group.
    pub(in crate::bind) direct: Option<Vec<Typed>>,
}

/// Says whether an aggregate is computed for each group, or for each row's frame.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Usage {
    Grouped,
    OverWindow,
}

/// Checks that a call has `WITHIN GROUP` if its aggregate needs that, and not otherwise.
fn check_within_group(name: &str, rows: &Rows) -> Result<()> {
    let is_ordered_set = name == "mode" || name.starts_with("percentile_");
    if is_ordered_set && rows.direct.is_none() {
        bail!(
            WRONG_OBJECT_TYPE,
            "WITHIN GROUP is required for aggregate {name}"
        );
    }
    if !is_ordered_set && rows.direct.is_some() {
        bail!(
            WRONG_OBJECT_TYPE,
            "WITHIN GROUP is not allowed for aggregate {name}"
        );
    }
    Ok(())
}

impl Binder<'_> {
    /// Builds an aggregate's value. `add` puts each part into the query, with the type of its
    /// result, and gives the column that will hold the part's value.
    pub(super) fn build_aggregate(
        &mut self,
        name: &str,
        mut rows: Rows,
        usage: Usage,
        mut add: impl FnMut(&mut Self, AggregateFunction, SqlType) -> Expr,
    ) -> Result<Typed> {
        self.share_sort_keys(&mut rows);
        check_within_group(name, &rows)?;
        if COLLECTING.contains(&name) {
            return self.collecting_aggregate(name, rows, add);
        }
        // A part over a window cannot sort its rows, so such an extreme is the percentile at 0.
        if usage == Usage::OverWindow
            && matches!(name, "min" | "max")
            && let [value] = &mut rows.args[..]
            && needs_sort_key(value.sql_type)
        {
            *value = self.evaluated_once(value.clone());
            let is_ascending = name == "min";
            let has_nulls_first = false;
            rows.order = vec![(value.clone(), (is_ascending, has_nulls_first))];
            rows.direct = Some(vec![Typed::integer(0)]);
            return self.collecting_aggregate("percentile_disc", rows, add);
        }
        let (body, args) = self.resolve_aggregate(name, rows.args)?;
        let args = self.filtered_arguments(args, rows.condition);
        let mut parts = Parts {
            name,
            is_distinct: rows.is_distinct,
            add_to_query: &mut |part, result| add(self, part, result),
        };
        body(&mut parts, args)
    }

    /// A sort key may repeat an argument, and must then have the same value, even a random one.
    fn share_sort_keys(&mut self, rows: &mut Rows) {
        for (key, _) in &mut rows.order {
            if let Some(arg) = rows.args.iter_mut().find(|arg| arg.expr == key.expr) {
                *arg = self.evaluated_once(arg.clone());
                *key = arg.clone();
            }
        }
    }

    /// Picks the body for a call, and casts the arguments for it.
    fn resolve_aggregate(&mut self, name: &str, args: Vec<Typed>) -> Result<(Body, Vec<Typed>)> {
        match (name, &args[..]) {
            ("count", []) => {
                let never_null = Typed::new(lit(1_i64), SqlType::BigInt);
                Ok((numbers::count, vec![never_null]))
            }
            ("count", [_]) => Ok((numbers::count, args)),
            ("min" | "max", [value]) if has_min_max(value.sql_type) => Ok((min_or_max, args)),
            ("count" | "min" | "max", _) => Err(no_such_call(name, &args)),
            _ => {
                let (body, args) = self.resolve(signatures(), name, args)?;
                Ok((*body, args))
            }
        }
    }

    /// Makes the arguments NULL in the rows that `FILTER` leaves out, which so raise no error.
    fn filtered_arguments(&mut self, args: Vec<Typed>, condition: Option<Expr>) -> Vec<Typed> {
        let condition = Typed::boolean(condition.unwrap_or(lit(true)));
        let condition = self.evaluated_once(condition).expr;
        args.into_iter()
            .map(|arg| self.evaluated_once(only_if(condition.clone(), arg)))
            .collect()
    }
}
